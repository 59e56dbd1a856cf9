//! Runs the examples in the README and the docs, page by page, against a scripted model.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Project, Reply, answer, call, calls, require, wait_until};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Programs that the examples use and that many machines lack.
const EXTRA_PROGRAMS: [&str; 3] = ["jq", "parallel", "sqlite3"];

pub fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .chain([Path::new(ROOT).join("README.md")])
        .collect()
}

/// Each fenced block's language and text.
pub fn blocks(page: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(page).unwrap();
    let fenced = text
        .split("\n```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'));
    fenced
        .map(|(language, text)| (language.to_owned(), format!("{text}\n")))
        .collect()
}

/// Calls the first tool once, and then repeats what it was told.
fn model(request: &Value) -> Reply {
    let (last, tool) = (
        request["messages"].as_array().unwrap().last().unwrap(),
        &request["tools"][0]["function"],
    );
    let prompt = last["content"].as_str().unwrap();
    match tool["name"].as_str() {
        Some("find_order") => shop_model(request),
        _ if request["messages"][0]
            .to_string()
            .contains("A customer writes") =>
        {
            shop_model(request)
        }
        _ if request["response_format"].is_object() => answer("{\"celsius\": 31}"),
        Some("weather") if prompt.starts_with("weather in") => {
            call("weather", json!({ "city": prompt.rsplit(' ').next() }))
        }
        Some("count_lines") if last["role"] == "user" => {
            call("count_lines", json!({ "file": "tools.toml" }))
        }
        _ => answer(prompt),
    }
}

/// Plays the guide's model: it looks an order up, and refunds it if it is broken.
fn shop_model(request: &Value) -> Reply {
    let messages = request["messages"].as_array().unwrap();
    let question = messages[0]["content"]
        .as_str()
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let order: u32 = question
        .replace(|c: char| !c.is_ascii_digit(), "")
        .parse()
        .unwrap();
    let is_broken = question.contains("broken");
    match messages.len() {
        1 => call("find_order", json!({ "order": order })),
        3 if is_broken => {
            let price = messages[2]["content"]
                .as_str()
                .unwrap()
                .rsplit(',')
                .nth(1)
                .unwrap();
            call("refund", json!({ "order": order, "amount": price }))
        }
        _ => answer(
            &json!({ "action": if is_broken { "refunded" } else { "answered" }, "reply": "Done." })
                .to_string(),
        ),
    }
}

/// The `examples` folder, and stand-ins for what would build the program or leave this machine.
pub fn clone_with_stand_ins() -> Project {
    let project = Project::empty();
    project
        .shell(&format!("cp -R '{ROOT}/examples' ."))
        .exits(0);
    project
        .with_stand_in("curl", "echo 'Lagos: +31°C'")
        .with_stand_in(
            "cargo",
            "[ \"$1\" != run ] || { while [ \"$1\" != -- ]; do shift; done; shift; \
         exec atlas-tools \"$@\"; }",
        )
}

fn check_toml(text: &str, project: &Project) {
    let alone = Project::empty().without_provider();
    let heading = text.lines().next().unwrap();
    if heading == "# add to tools.toml" {
        project.write("tools.toml", project.read("tools.toml") + text);
        project.run("check").exits(0);
        return;
    }
    if let Some(path) = heading.strip_prefix("# examples/") {
        let file = project.read(Path::new("examples").join(path));
        assert!(file.contains(text[heading.len()..].trim_start()), "{text}");
        return;
    }
    if heading == "# config.toml" {
        alone.write_config("config.toml", text);
    } else {
        alone.write("tools.toml", text);
    }
    if heading == "# tools.toml" {
        project.write("tools.toml", text);
    }
    alone.run("check").exits(0);
}

/// The README is for a person, who approves what is asked.
fn run_as_a_person(project: &Project) {
    let mut terminal = project.terminal(
        100,
        "bash -eo pipefail example.sh; code=$?; echo finished; exit $code",
    );
    wait_until("the example", || {
        let screen = terminal.screen();
        if screen.ends_with("[r]eason:") {
            terminal.pause();
            terminal.types("y");
        }
        screen.ends_with("finished")
    });
    terminal.exits(0);
}

#[test]
fn the_examples_that_need_no_extra_program_work() {
    check_examples(|script| !EXTRA_PROGRAMS.iter().any(|name| script.contains(name)));
}

#[test]
#[ignore = "needs jq, parallel and sqlite3"]
fn every_example_works() {
    for program in EXTRA_PROGRAMS {
        require(program);
    }
    check_examples(|_| true);
}

/// Checks every page's TOML and JSON, and runs the scripts that `should_run` selects.
fn check_examples(should_run: fn(&str) -> bool) {
    let mut scripts = 0;
    for page in pages() {
        let project = clone_with_stand_ins();
        project.server.responds(model);
        for (language, text) in blocks(&page) {
            match language.as_str() {
                "toml" => check_toml(&text, &project),
                "json" => assert!(serde_json::from_str::<Value>(&text).is_ok(), "{text}"),
                "sh" if should_run(&text) => {
                    project.write("example.sh", &text);
                    scripts += 1;
                    if page.ends_with("README.md") {
                        run_as_a_person(&project);
                    } else {
                        project.shell("bash -exo pipefail example.sh").exits(0);
                    }
                }
                other => assert!(
                    ["sh", "yaml", "text"].contains(&other),
                    "{}: nothing checks a `{other}` block",
                    page.display()
                ),
            }
        }
        if page.ends_with("guide.md") && project.has("orders.csv") {
            assert_eq!(project.read("refunds.csv"), "1001,30\n1002,240\n1004,400\n");
        }
    }
    assert!(scripts > 12, "{scripts}");
}

#[test]
fn the_readmes_first_command_needs_no_model() {
    let readme = blocks(&Path::new(ROOT).join("README.md"));
    let project = clone_with_stand_ins().without_provider();
    let ran = project
        .shell(&readme.iter().find(|block| block.0 == "sh").unwrap().1)
        .exits(0);
    assert!(
        ran.out.contains("is NBO") && ran.err.starts_with("✓ find_airport city=Nairobi"),
        "{}{}",
        ran.out,
        ran.err
    );
    let shown = &readme.iter().find(|block| block.0 == "text").unwrap().1;
    assert!(
        shown.replace('\n', " ").contains(ran.out.trim()),
        "{}",
        ran.out
    );
    project.run("test -y -t examples/airports.toml").exits(0);
    assert!(project.server.state().seen.is_empty());
}

#[test]
fn the_readmes_job_makes_one_small_refund_of_the_named_order_and_no_other() {
    let readme = blocks(&Path::new(ROOT).join("README.md"));
    let (_, tools) = readme
        .iter()
        .find(|block| block.1.starts_with("# tools.toml"))
        .unwrap();
    let refund = |order: u32, amount: u32| ("refund", json!({ "order": order, "amount": amount }));
    let refunded = |steps: Vec<Reply>| {
        let project = Project::new(tools, steps);
        project.write("refunds.csv", "");
        project
            .shell("atlas-tools ask 'Order 1002 arrived broken'")
            .exits(5);
        project.read("refunds.csv")
    };
    let parts = [refund(1002, 50), refund(1002, 49)];
    assert_eq!(refunded(vec![calls(&[refund(1002, 240)])]), "");
    assert_eq!(refunded(vec![calls(&[refund(1001, 30)])]), "");
    assert_eq!(refunded(vec![calls(&parts)]), "");
    assert_eq!(refunded(parts.chunks(1).map(calls).collect()), "1002,50\n");
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        for link in std::fs::read_to_string(&page)
            .unwrap()
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let text = std::fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text
                .lines()
                .filter_map(|line| line.strip_prefix("## ").or(line.strip_prefix("### ")))
                .map(|words| {
                    words
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace(['`', ','], "")
                });
            assert!(
                target.exists() && (anchor.is_empty() || headings.any(|heading| heading == anchor)),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
#[ignore = "needs jq and sqlite3"]
fn the_everyday_tools_keep_awkward_values_as_data() {
    for program in ["curl", "jq", "python3", "sqlite3"] {
        require(program);
    }
    let tools = include_str!("../../examples/everyday.toml");
    let (name, webhook) = (
        "O'Neil \"; drop table orders; -- $(touch made)\\",
        crate::support::Server::start(),
    );
    webhook.replies([Reply::of("posted")]);
    let project = Project::new(tools, []).with("WEBHOOK_URL", webhook.url());
    project.write(
        "users.json",
        json!([{ "name": name }, { "name": "other" }]).to_string(),
    );
    project.write(
        "shop.sql",
        format!(
            "create table orders(customer); insert into orders values ('{}'), ('other');",
            name.replace('\'', "''")
        ),
    );
    let set_up = "sqlite3 shop.db < shop.sql; git init -q; git add shop.sql
        git config user.name x; git config user.email x@x.test";
    project.shell(set_up).exits(0);
    let told = project.told_of(&[
        ("find_user", json!({ "name": name })),
        ("find_orders", json!({ "name": name })),
        ("commit", json!({ "message": format!("--amend {name}") })),
        ("notify", json!({ "text": name })),
        ("mean", json!({ "numbers": [1, -2, 7] })),
    ]);
    let expected = [
        json!({ "name": name }).to_string(),
        json!([{ "customer": name }]).to_string(),
        format!("--amend {name}"),
        "posted".into(),
        "2".into(),
    ];
    assert_eq!(
        told.iter().map(|told| told.trim_end()).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(webhook.last_request(), json!({ "text": name }));
}

#[test]
fn the_everyday_comparison_fails_on_a_file_that_it_cannot_read() {
    let project = Project::new(include_str!("../../examples/everyday.toml"), []);
    project.write("a b", "3\n1\n2\n");
    project.write("c", "4\n2\n3\n");
    project.write("empty", "");
    project.write("folder/file", "");
    let compare = |files: &str| project.shell(&format!("atlas-tools run compare {files}"));
    compare("old='a b' new=c").prints("1\n\t4\n");
    compare("old=c new=empty").prints("2\n3\n4\n");
    for files in ["old=missing new=c", "old=c new=missing", "old=c new=folder"] {
        assert!(compare(files).exits(2).err.contains("sort: "), "{files}");
    }
}
