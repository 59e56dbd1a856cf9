//! Tools files and replies that many tests use.

use super::reply::{Reply, call};

/// A tools file with one tool, which notes each city in the file `ran`.
pub const WEATHER: &str = r#"
[tools.weather]
description = "The weather"
command = "printf '%s\\n' {{city}} >> ran; printf 'sunny in %s' {{city}}"
inputs.city = "A city"
"#;

/// A reply that calls the tool of [`WEATHER`] for Lagos.
pub fn lagos() -> Reply {
    call("weather", serde_json::json!({ "city": "Lagos" }))
}

/// A tools file with a tool named `t`, which has an optional `text` and the keys in `more`.
pub fn tool(command: &str, more: &str) -> String {
    format!(
        "[tools.t]\n\
         description = \"A tool\"\n\
         command = '''{command} '''\n\
         inputs.text = {{ default = \"\" }}\n\
         {more}\n"
    )
}
