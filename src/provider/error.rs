//! A failed request, with the server's own message.

use std::time::Duration;

use humantime::format_duration;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::classify::{self, Cause};
use super::retry::{wait_in_body, wait_in_headers};
use crate::net::http::is_about_certificate;
use crate::secrets::Masker;
use crate::text::clip;
use crate::types::error::{ErrorKind, Overflow, with_causes};

const MAX_QUOTE_COLUMNS: usize = 600;
const REQUEST_ID_HEADERS: [&str; 4] = [
    "x-request-id",
    "request-id",
    "apim-request-id",
    "mistral-correlation-id",
];

/// Why one attempt at a request failed.
#[derive(Debug)]
pub struct ProviderError {
    pub cause: Cause,
    pub status: Option<u16>,
    /// The wait that the server asks for.
    pub wait: Option<Duration>,
    /// Boxed, because every event of a stream passes through a `Result` with this error.
    details: Box<Details>,
}

#[derive(Debug, Default)]
struct Details {
    /// Our own description of what happened.
    summary: String,
    /// The server's message.
    message: String,
    /// The server's message and codes in lower case, for matching.
    match_text: String,
    request_id: Option<String>,
    /// Overrides what the status says about trying again.
    should_retry: Option<bool>,
    overflow: Overflow,
}

impl ProviderError {
    fn new(kind: ErrorKind, summary: impl Into<String>) -> Self {
        let details = Details {
            summary: summary.into(),
            ..Details::default()
        };
        Self {
            cause: Cause::Known(kind),
            status: None,
            wait: None,
            details: Box::new(details),
        }
    }

    /// Creates the error for a reply that ended early.
    pub fn cut(summary: &str) -> Self {
        Self::new(ErrorKind::Cut, summary)
    }

    pub fn stalled(after: Duration) -> Self {
        let summary = format!("the server sent nothing for {}", format_duration(after));
        Self::new(ErrorKind::Stalled, summary)
    }

    pub fn only_keep_alives(after: Duration) -> Self {
        let summary = format!(
            "the server sent only keep-alives for {}",
            format_duration(after)
        );
        Self::new(ErrorKind::Stalled, summary)
    }

    pub fn too_large(summary: &str) -> Self {
        Self::new(ErrorKind::TooLarge, summary)
    }

    pub fn no_pdf(provider: &str) -> Self {
        Self::new(
            ErrorKind::NoPdf,
            format!("the conversation has a PDF, which {provider} cannot read"),
        )
    }

    /// Creates the error for a prompt that the server would silently truncate.
    pub fn too_long(summary: String, window: Option<u64>) -> Self {
        let mut error = Self::new(ErrorKind::ContextTooLong, summary);
        error.details.overflow.window = window;
        error
    }

    /// Creates the error for a `payload` that is not valid for this wire.
    pub fn malformed(cause: &serde_json::Error, payload: &str) -> Self {
        if cause.is_eof() {
            return Self::cut("the reply broke off in the middle of its JSON");
        }
        let summary = format!("the server sent malformed data ({cause})");
        Self::new(ErrorKind::Malformed, summary).with_body(payload)
    }

    /// Creates the error for a successful response that is not a completion, such as a web page.
    pub fn not_a_reply(body: &str) -> Self {
        let summary = "the server answered, but not with a completion";
        Self::new(ErrorKind::NotAReply, summary).with_body(body)
    }

    pub fn network(cause: reqwest::Error) -> Self {
        let was_connecting = cause.is_connect();
        let chain = with_causes(&cause.without_url());
        let message = chain.rsplit("(Connect): ").next().unwrap_or_default();
        if !was_connecting {
            Self::cut(&format!("the connection broke: {message}"))
        } else if is_about_certificate(message) {
            Self::new(
                ErrorKind::Certificate,
                format!("cannot trust the server: {message}"),
            )
        } else {
            Self::new(ErrorKind::Unreachable, format!("cannot connect: {message}"))
        }
    }

    /// Reads an error from inside a response whose status was 200.
    pub fn in_body(body: &str) -> Self {
        let json = parse(body);
        let error = &json["error"];
        let status = [
            &error["status_code"],
            &error["code"],
            &json["code"],
            &json["status"],
        ]
        .into_iter()
        .find_map(Value::as_u64)
        .and_then(|status| u16::try_from(status).ok())
        .filter(|status| (400..600).contains(status));
        Self::reported("the server reported an error".into(), status, body)
    }

    pub fn http(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let mut summary = format!("the server answered {}", status.as_u16());
        if let Some(reason) = status.canonical_reason() {
            summary = format!("{summary} {reason}");
        }
        if status.is_redirection()
            && let Some(location) = header("location")
        {
            summary = format!("{summary}, pointing to {location}");
        }
        let mut error = Self::reported(summary, Some(status.as_u16()), body);
        error.details.should_retry = header("x-should-retry").and_then(|text| text.parse().ok());
        error.wait = wait_in_headers(headers).or(error.wait);
        error.with_request_id(headers)
    }

    /// Creates an error whose cause is classified from the server's message.
    fn reported(summary: String, status: Option<u16>, body: &str) -> Self {
        let json = parse(body);
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let mut error = Self::new(ErrorKind::HttpError, summary).with_body(body);
        let match_text = format!("{} {}", error.details.message, codes_in(json)).to_lowercase();
        error.cause = classify::classify(status, &match_text);
        error.status = status;
        error.wait = wait_in_body(json);
        if error.kind() == ErrorKind::RateLimited && classify::is_over_whole_limit(&match_text) {
            error.cause = Cause::TooLarge;
        }
        match error.cause {
            Cause::Known(ErrorKind::ContextTooLong) => {
                error.details.overflow = classify::overflow(json, &match_text)
            }
            Cause::TooLarge => error.details.overflow.is_suspected = true,
            Cause::Unknown if !error.is_retryable() => {
                error.details.overflow.is_suspected = classify::speaks_of_size(&match_text)
            }
            _ => {}
        }
        error.details.request_id = json["request_id"].as_str().map(str::to_owned);
        error.details.match_text = match_text;
        error
    }

    fn with_body(mut self, body: &str) -> Self {
        self.details.message = message_in(&parse(body));
        if self.details.message.is_empty() {
            self.details.message = without_markup(body);
        }
        self
    }

    pub fn with_request_id(mut self, headers: &HeaderMap) -> Self {
        let header = |name: &&str| headers.get(*name)?.to_str().ok();
        if let Some(id) = REQUEST_ID_HEADERS.iter().find_map(header) {
            self.details.request_id = Some(id.to_owned());
        }
        self
    }

    /// Returns the error code that scripts see.
    pub fn kind(&self) -> ErrorKind {
        match self.cause {
            Cause::Known(kind) => kind,
            Cause::TooLarge => ErrorKind::ContextTooLong,
            _ => ErrorKind::HttpError,
        }
    }

    /// Returns the server's message and codes, in lower case.
    pub fn match_text(&self) -> &str {
        &self.details.match_text
    }

    pub fn overflow(&self) -> Overflow {
        self.details.overflow
    }

    /// Returns whether the same request might succeed a moment later.
    pub fn is_retryable(&self) -> bool {
        use ErrorKind::*;
        let by_status = matches!(self.status, Some(408 | 409 | 429 | 500..));
        let by_default = match self.cause {
            Cause::Known(NoCredit | NoToolCalling | ContextTooLong | ContentFilter)
            | Cause::TooLarge => {
                return false;
            }
            Cause::Known(Cut | Stalled | Malformed | Unreachable) | Cause::InvalidCall => true,
            Cause::Transient => by_status || self.status.is_none(),
            _ => by_status,
        };
        self.details.should_retry.unwrap_or(by_default)
    }

    /// Describes the error on one line, with the server's message.
    pub fn describe(&self, masker: &Masker) -> String {
        let mut line = masker.masked(&self.details.summary);
        // Mask first, since shortening could split a key.
        let message = masker.masked(&self.details.message);
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        if !message.is_empty() {
            line = format!("{line}: {}", clip(&message, MAX_QUOTE_COLUMNS));
        }
        if let Some(id) = &self.details.request_id {
            line = format!("{line} (request {})", clip(&masker.masked(id), 100));
        }
        line
    }
}

fn parse(body: &str) -> Value {
    serde_json::from_str(body).unwrap_or_default()
}

/// Extracts the message from an error body of any known shape.
fn message_in(error: &Value) -> String {
    if let Some(errors) = error.as_array() {
        return errors.iter().map(message_in).collect::<Vec<_>>().join("; ");
    }
    if !error.is_object() {
        return error.as_str().unwrap_or_default().to_owned();
    }
    let mut pieces = Vec::new();
    if let Some(path) = error["loc"].as_array() {
        let steps = path.iter().map(|step| step.to_string().replace('"', ""));
        pieces.push(steps.collect::<Vec<_>>().join("."));
    }
    let messages = ["error", "message", "detail", "msg", "errors"];
    let mut messages = messages.iter().map(|key| message_in(&error[key]));
    pieces.extend(messages.find(|message| !message.is_empty()));
    if error["error"].is_string() {
        pieces.extend(error["message"].as_str().map(str::to_owned));
    }
    // A gateway passes on what its own provider said.
    pieces.extend(error["metadata"]["raw"].as_str().map(str::to_owned));
    pieces.join(": ")
}

/// Returns the codes beside an error's message, and the field that it is about.
fn codes_in(body: &Value) -> String {
    let mut codes = Vec::new();
    for error in [&body["error"], body] {
        for key in ["code", "type", "param"] {
            codes.extend(error[key].as_str());
        }
        codes.extend(error["details"]["error_code"].as_str());
    }
    codes.join(" ")
}

/// Returns the visible text of an HTML page, or any other text unchanged.
fn without_markup(body: &str) -> String {
    if !body.trim_start().starts_with('<') {
        return body.to_owned();
    }
    let hidden = regex::Regex::new(r"(?is)<script.*?</script>|<style.*?</style>|<[^>]*>")
        .expect("the pattern is valid");
    hidden.replace_all(body, " ").into_owned()
}
