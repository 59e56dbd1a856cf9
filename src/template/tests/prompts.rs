//! The prompts of tasks and of batches.

use serde_json::json;

use super::support::{arguments, inputs};
use crate::template::{PromptTemplate, fill_prompt, prompt_fields};

#[test]
fn a_tasks_prompt_is_filled_once() {
    let prompt = PromptTemplate::compile("{{text}} {{text|json}} <{{maybe}}> {{{{", &inputs());
    let filled = prompt
        .unwrap()
        .render(&arguments(&json!({ "text": "{{n}}", "n": 1 })));
    assert_eq!(filled.text, r#"{{n}} "{{n}}" <> {{"#);
}

#[test]
fn a_tasks_prompt_names_only_its_inputs_and_the_json_filter() {
    let message = |text| {
        PromptTemplate::compile(text, &inputs())
            .unwrap_err()
            .message
    };
    assert_eq!(message("{{txt}}"), "unknown placeholder `txt`");
    assert_eq!(
        message("{{text|sh}}"),
        "a prompt takes only the `json` filter, not `sh`"
    );
}

#[test]
fn a_batchs_prompt_takes_column_names_as_they_are() {
    let template = "{{ First name }}, {{Cost (€)|json}}, {{First name}}, {{*}}";
    assert_eq!(prompt_fields(template), ["First name", "Cost (€)"]);
    let row = arguments(&json!({ "First name": "Ann", "Cost (€)": "1" }));
    assert_eq!(
        fill_prompt(template, &row).unwrap(),
        r#"Ann, "1", Ann, {"First name":"Ann","Cost (€)":"1"}"#
    );
    assert_eq!(
        fill_prompt("{{first name}}", &row).unwrap_err(),
        "the row has no field `first name`; did you mean `First name`?"
    );
}
