//! Sums, locales and edits: what a sheet means beyond its cells.

use super::fixtures::{echoing, json_lines, rows, summary, with_side_effects};

const PAY: &str =
    "[tasks.pay]\nprompt = '{{amount}}'\ninputs.amount = { type = 'number', default = 7 }\n";

#[test]
fn the_last_row_is_totals_if_it_holds_a_sum_that_is_no_chance() {
    for (sheet, is_totals) in [
        ("a;x;10\nb;y;25\n合計;;35", true),
        ("a;x;1.200,50 €\nb;y;-0,25 €\nΣ;;1.200,25 €", true),
        ("a;x;$1,000.10\nb;y;$0.20\nAll;;$1,000.30", true),
        ("a;x;1\nb;x;1\nc;x;1\nd;x;1\ne;x;1\nRazem;x;5", true),
        ("a;x;10\nb;y;25\nc;z;35", false),
        ("a;x;10\nb;y;0\nc;;10", false),
        ("a;;10\nb;y;25\nc;;35", false),
        ("1;x;10\n2;y;25\n3;;4", false),
    ] {
        let project = echoing();
        project.write("in.csv", format!("prompt;city;amount\n{sheet}\n"));
        let ran = project.run("batch in.csv").exits(i32::from(is_totals));
        assert_eq!(ran.out.contains("looks like totals"), is_totals, "{sheet}");
    }
}

#[test]
fn the_first_column_needs_no_name() {
    let project = echoing();
    project.write("in.csv", ",text\n0,first\n1,second\n");
    assert_eq!(
        project
            .run("batch in.csv --prompt {{*}}")
            .exits(0)
            .lines()
            .len(),
        2
    );
}

#[test]
fn a_number_is_never_read_in_the_wrong_locale() {
    let project = echoing();
    project.write("named.toml", PAY);
    for (sheet, expected) in [
        ("id;Amount\na;30,5", "30.5"),
        ("id;amount\na;0,125", "0.125"),
        ("id,amount\na,1.245", "1.245"),
        ("id;amount\na;1.240", "depends on the locale"),
        ("id,amount\na,\"1,240\"", "depends on the locale"),
        ("id,Amount,AMOUNT\na,1,2", "`Amount` or `AMOUNT`"),
        ("id,amount?\na,1", "rename the column"),
    ] {
        project.write("in.csv", sheet);
        let result = project.run("batch in.csv --task pay").json();
        let told = result["answer"]
            .as_str()
            .or(result["error"]["message"].as_str());
        assert!(told.unwrap().contains(expected), "{result}");
    }
}

#[test]
fn a_row_is_known_by_its_input_in_any_letter_case() {
    let project = echoing();
    project.write("named.toml", PAY);
    for sheet in ["Amount\n1\n2\n", "Amount\n2\n1\n"] {
        project.write("in.csv", sheet);
        project.run("batch in.csv --task pay -o out").exits(0);
    }
    assert_eq!(project.server.requests().len(), 2);
}

#[test]
fn a_rerun_compares_the_contents_of_attached_files() {
    let project = echoing();
    project.write("in.csv", "id,scan\n1,a.txt\n");
    for (text, option, requests) in [
        ("ten", "", 1),
        ("ten", "", 1),
        ("six", "", 2),
        ("two", "--keep", 3),
    ] {
        project.write("a.txt", text);
        project
            .run(&format!(
                "batch in.csv --prompt read -f {{{{scan}}}} -o out --table t.jsonl {option}"
            ))
            .exits(0);
        assert_eq!(project.server.requests().len(), requests);
        assert!(project.read("t.jsonl").contains(text));
    }
    let mut older = json_lines(&project, "out").pop().unwrap();
    older["rerun"].as_object_mut().unwrap().remove("files");
    project.write("out", format!("{older}\n"));
    project.write("a.txt", "one");
    project
        .run("batch in.csv --prompt read -f {{scan}} -o out")
        .exits(0);
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn what_a_row_does_to_its_own_file_is_no_change() {
    let project = with_side_effects();
    project
        .server
        .responds(|request| match request["messages"][1].is_null() {
            true => crate::support::lagos(),
            false => crate::support::answer("done"),
        });
    project.write("ran", "start\n");
    project.write("rows", rows(&["a"]));
    let line = "batch rows -f ran -y -o out";
    project.run(line).exits(0);
    project.run(line).exits(0);
    project.write("ran", "edited\n");
    project.run(line).fails(1, &["--redo"]);
}

#[test]
fn a_bad_file_fails_its_own_row_or_else_the_batch() {
    let project = echoing();
    project.write("in.csv", "id,scan\n1,bad\n2,good\n");
    project.write("bad", "\0");
    project.write("good", "text");
    let ran = project
        .run("batch in.csv --prompt read -f {{scan}}")
        .exits(1);
    assert!(summary(&ran.lines())[1].contains("text"));
    project.run("batch in.csv --prompt {{id}} -f bad").exits(2);
}

#[test]
fn a_row_deleted_from_the_plan_does_not_run() {
    for id in ["--id id", "--id ''"] {
        let project = with_side_effects();
        project.write("rows", rows(&["a", "b"]));
        let line = format!("batch rows -o out --table t.csv {id}");
        project.run(&line).exits(5);
        let table = project.read("t.csv");
        project.write(
            "t.csv",
            String::from_iter(table.split_inclusive('\n').take(2)),
        );
        let apply = format!("{line} --approve-waiting");
        project.run(&apply).fails(2, &["line 2", "--rows"]);
        assert!(!project.has("ran"));
        project.write("rows", rows(&["a"]));
        project.run(&apply).exits(0);
        assert_eq!(project.read("ran"), "a\n");
    }
}

#[test]
fn a_changed_answer_is_not_overwritten() {
    let project = echoing();
    project.write("rows", rows(&["007", "b"]));
    let line = "batch rows -o out --table t.csv";
    project.run(line).exits(0);
    project.write(
        "t.csv",
        "id;prompt;status;answer;error\n7;7;ok;7;\nb;b;ok;;\n",
    );
    project.run(line).exits(0);
    let edited = project.read("t.csv").replace("ok,b", "ok,mine");
    project.write("t.csv", &edited);
    project.run(line).fails(2, &["line 2", "move the table"]);
    assert_eq!(project.read("t.csv"), edited);
}

#[test]
fn a_boolean_may_be_in_capitals() {
    let project = echoing();
    project.write(
        "named.toml",
        "[tasks.t]\nprompt = '{{paid}}'\ninputs.paid = { type = 'boolean' }\n",
    );
    project.write("in.csv", "paid\nTRUE\n");
    assert_eq!(
        project.run("batch in.csv --task t").exits(0).json()["answer"],
        "true"
    );
}
