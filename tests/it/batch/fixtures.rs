//! Projects and rows that the batch tests share.

use serde_json::{Value, json};

use crate::support::{Project, Reply, WEATHER, answer, call};

/// JSON Lines in which each prompt is its row's id too.
pub fn rows(prompts: &[&str]) -> String {
    let mut lines = String::new();
    for prompt in prompts {
        lines += &format!("{}\n", json!({ "id": prompt, "prompt": prompt }));
    }
    lines
}

/// The text of a request's last message.
pub fn last_words(request: &Value) -> &str {
    let messages = request["messages"].as_array().unwrap();
    messages.last().unwrap()["content"].as_str().unwrap()
}

/// Asks for the weather in the prompt, and then repeats it.
pub fn weather_model(request: &Value) -> Reply {
    if request["messages"][1].is_null() {
        call("weather", json!({ "city": last_words(request) }))
    } else {
        answer(last_words(request))
    }
}

/// A project in which every row has a side effect: its prompt is added to the file `ran`.
pub fn with_side_effects() -> Project {
    let project = Project::new(WEATHER, []);
    project.server.responds(weather_model);
    project
}

/// A project without tools, whose model repeats the prompt.
pub fn echoing() -> Project {
    let project = Project::new("", []);
    project
        .server
        .responds(|request| answer(last_words(request)));
    project
}

/// The lines of a file of JSON Lines.
pub fn json_lines(project: &Project, name: &str) -> Vec<Value> {
    let text = project.read(name);
    let lines = text.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Each result's id with its answer or its error's code, sorted.
pub fn summary(results: &[Value]) -> Vec<String> {
    let mut lines = Vec::new();
    for result in results {
        let told = result["answer"].as_str();
        let told = told.or(result["error"]["code"].as_str()).unwrap();
        lines.push(format!("{} {told}", result["id"]));
    }
    lines.sort();
    lines
}
