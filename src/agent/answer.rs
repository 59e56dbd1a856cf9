//! Whether a reply can be used, and whether an answer meets its schema.

use crate::secrets::Masker;
use crate::types::arguments::Json;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::{Finish, Reply, ToolCall, ToolChoice};
use crate::types::schema::Schema;

/// What a run ends with.
pub struct Answer {
    pub text: String,
    /// The text as JSON, if it had to meet a schema.
    pub data: Option<Json>,
}

/// Refuses a reply that is not whole. None of its calls may run.
pub fn check_complete(reply: &Reply) -> Result<()> {
    let is_empty = reply.message.calls.is_empty() && reply.message.text.trim().is_empty();
    let error = match &reply.finish {
        Finish::Complete if !is_empty => return Ok(()),
        Finish::Complete => Error::model(ErrorKind::EmptyAnswer, "the model answered with nothing")
            .hint(
                "the prompt may be too long for its context, \
                 or the server dropped a call that it could not read",
            ),
        Finish::Refused(words) => {
            Error::model(ErrorKind::Refusal, format!("the model refused: {words}"))
        }
        Finish::Filtered => {
            let message = "the provider's content filter stopped the reply";
            Error::model(ErrorKind::ContentFilter, message)
        }
        Finish::Length => Error::model(ErrorKind::Length, "the reply was cut by the token limit")
            .hint("raise --max-tokens, or ask for less"),
    };
    Err(error)
}

/// Refuses a reply with no call after an unreadable one, since its answer would rest on nothing.
pub fn check_call_was_made(calls: &[ToolCall], unmade_call: Option<&str>) -> Result<()> {
    let Some(tool) = unmade_call.filter(|_| calls.is_empty()) else {
        return Ok(());
    };
    let message = format!("the model wrote a call to `{tool}` as text that could not be run");
    Err(Error::model(ErrorKind::CallAsText, message)
        .hint("choose a model that is trained for tools, and check the server's chat template"))
}

/// Refuses a reply that ignores `choice`, which some servers do silently.
pub fn check_choice(calls: &[ToolCall], choice: &ToolChoice) -> Result<()> {
    let problem = match choice {
        ToolChoice::None if !calls.is_empty() => {
            "the model called a tool, though none was allowed".to_owned()
        }
        ToolChoice::Required if calls.is_empty() => {
            "the model called no tool, though one was required".to_owned()
        }
        ToolChoice::Named(name) if !calls.iter().any(|call| call.name == *name) => {
            format!("the model did not call `{name}`")
        }
        _ => return Ok(()),
    };
    Err(Error::model(ErrorKind::ToolChoice, problem)
        .hint("this server may ignore `tool_choice`; say in the prompt what you want"))
}

/// Returns an answer without the code fence that a model may have put around its JSON.
pub fn unfenced(text: &str) -> &str {
    let text = text.trim();
    match text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"))
    {
        Some(fenced) => fenced.trim_start_matches("json").trim(),
        None => text,
    }
}

/// Reads an answer as JSON that meets `schema`. An error says what is wrong with it.
pub fn parse_answer(text: &str, schema: &Schema, masker: &Masker) -> Result<Answer, String> {
    let text = unfenced(text);
    let data = Json::parse(text).map_err(|cause| format!("it is not JSON ({cause})"))?;
    schema.check(&data.value(), masker)?;
    Ok(Answer {
        text: text.to_owned(),
        data: Some(data),
    })
}
