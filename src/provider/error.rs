//! A request that failed: the server's own words, and what a person can do about them.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::retry::asked_wait;
use crate::config::Provider;
use crate::secrets::Masker;
use crate::text::clip;
use crate::types::error::{Error, ErrorKind, with_causes};

const LONGEST_QUOTE: usize = 600;
const REQUEST_ID_HEADERS: [&str; 4] = [
    "x-request-id",
    "request-id",
    "apim-request-id",
    "mistral-correlation-id",
];

#[derive(Debug, Default)]
pub struct ProviderError {
    /// The cause, if it is known without reading the server's words.
    code: Option<ErrorKind>,
    /// What happened, in our words.
    summary: String,
    /// The response's body or event, as it came.
    pub body: Box<str>,
    pub status: Option<u16>,
    request_id: Option<Box<str>>,
    should_retry: Option<bool>,
    pub wait: Option<Duration>,
}

impl ProviderError {
    fn known(code: ErrorKind, summary: impl Into<String>, retry: bool) -> Self {
        Self {
            code: Some(code),
            summary: summary.into(),
            should_retry: Some(retry),
            ..Self::default()
        }
    }

    pub fn cut(summary: &str) -> Self {
        Self::known(ErrorKind::Cut, summary, true)
    }

    pub fn stalled(after: Duration) -> Self {
        Self::known(
            ErrorKind::Stalled,
            format!(
                "the server sent nothing for {}",
                humantime::format_duration(after)
            ),
            true,
        )
    }

    pub fn too_large(summary: &str) -> Self {
        Self::known(ErrorKind::TooLarge, summary, false)
    }

    pub fn malformed(cause: &serde_json::Error, payload: &str) -> Self {
        if cause.is_eof() {
            return Self::cut("the reply broke off in the middle of its JSON");
        }
        Self {
            body: payload.into(),
            ..Self::known(
                ErrorKind::Malformed,
                format!("the server sent malformed data ({cause})"),
                true,
            )
        }
    }

    pub fn not_a_reply(body: &str) -> Self {
        Self {
            body: body.into(),
            ..Self::known(
                ErrorKind::NotAReply,
                "the server answered, but not with a completion",
                false,
            )
        }
    }

    pub fn network(cause: reqwest::Error) -> Self {
        let connecting = cause.is_connect();
        let words = with_causes(&cause.without_url());
        let words = words
            .rsplit_once("(Connect): ")
            .map_or(words.as_str(), |(_, cause)| cause);
        match connecting {
            true if words.contains("certificate") => Self::known(
                ErrorKind::Certificate,
                format!("cannot trust the server: {words}"),
                false,
            ),
            true => Self::known(
                ErrorKind::Unreachable,
                format!("cannot connect: {words}"),
                true,
            ),
            false => Self::cut(&format!("the connection broke: {words}")),
        }
    }

    /// An error inside a response whose status was 200.
    pub fn in_body(body: &str) -> Self {
        let json = parsed(body);
        let stated = [
            &json["error"]["status_code"],
            &json["error"]["code"],
            &json["code"],
            &json["status"],
        ]
        .into_iter()
        .find_map(Value::as_u64);
        let status = stated
            .and_then(|status| u16::try_from(status).ok())
            .filter(|status| (400..600).contains(status));
        Self {
            summary: "the server reported an error".into(),
            body: body.into(),
            status,
            ..Self::default()
        }
    }

    pub fn http(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let moved = header("location")
            .filter(|_| status.is_redirection())
            .map(|location| format!(", pointing to {location}"));
        Self {
            summary: format!(
                "the server answered {}{}",
                status
                    .to_string()
                    .trim_end_matches(" <unknown status code>"),
                moved.unwrap_or_default()
            ),
            body: body.into(),
            status: Some(status.as_u16()),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
            wait: asked_wait(headers),
            ..Self::default()
        }
        .with_request_id(headers)
    }

    pub fn with_request_id(self, headers: &HeaderMap) -> Self {
        Self {
            request_id: REQUEST_ID_HEADERS
                .iter()
                .find_map(|name| headers.get(*name)?.to_str().ok())
                .map(Box::from),
            ..self
        }
    }

    pub fn is_worth_retrying(&self) -> bool {
        let says = |words: &[&str]| words.iter().any(|word| self.body.contains(word));
        let by_status = match self.status {
            Some(status) => matches!(status, 408 | 409 | 429 | 500..),
            None => says(&["server_error", "overloaded", "rate_limit"]),
        };
        // Groq checks calls itself, and a second try usually gets a valid one.
        !matches!(self.code(), ErrorKind::NoCredit | ErrorKind::NoToolCalling)
            && self
                .should_retry
                .unwrap_or(by_status || says(&["tool_use_failed"]))
    }

    pub fn code(&self) -> ErrorKind {
        let body = self.body.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| body.contains(word));
        match (self.code, self.status) {
            (Some(code), _) => code,
            (_, Some(300..400)) => ErrorKind::Redirect,
            (_, status) if status == Some(402) || says(&["insufficient_quota"]) => {
                ErrorKind::NoCredit
            }
            (_, status)
                if status == Some(401)
                    || says(&["invalid_api_key", "api key not valid", "incorrect api key"]) =>
            {
                ErrorKind::Unauthorized
            }
            (_, Some(429)) => ErrorKind::RateLimited,
            _ if says(&["v1/responses"]) && self.status == Some(400) => ErrorKind::NeedsResponses,
            _ if says(&[
                "context_length",
                "context length",
                "context size",
                "context window",
                "prompt is too long",
                "too many tokens",
            ]) =>
            {
                ErrorKind::ContextTooLong
            }
            _ if says(&[
                "--jinja",
                "not support tools",
                "`tool calling` is not supported",
                "support tool use",
            ]) =>
            {
                ErrorKind::NoToolCalling
            }
            _ if says(&["model"])
                && says(&[
                    "model_not_found",
                    "not found",
                    "does not exist",
                    "unknown model",
                    "invalid model",
                    "not a valid model",
                    "no such model",
                ]) =>
            {
                ErrorKind::UnknownModel
            }
            (_, Some(403)) => ErrorKind::Forbidden,
            (_, Some(404 | 405)) => ErrorKind::NotFound,
            _ => ErrorKind::HttpError,
        }
    }

    /// One line with the server's words. It is masked before it is shortened, which could split a key.
    pub fn describe(&self, masker: &Masker) -> String {
        let json = parsed(&self.body);
        let words = Some(words_in(&json))
            .filter(|words| !words.is_empty())
            .unwrap_or_else(|| without_markup(&self.body));
        let words = masker
            .masked(&words)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let mut line = masker.masked(&self.summary);
        if !words.is_empty() {
            line = format!("{line}: {}", clip(&words, LONGEST_QUOTE));
        }
        match self.request_id.as_deref().or(json["request_id"].as_str()) {
            Some(id) => format!("{line} (request {})", clip(&masker.masked(id), 100)),
            None => line,
        }
    }

    pub fn into_error(self, provider: &Provider, has_key: bool, masker: &Masker) -> Error {
        let address = &provider.address;
        let key = provider
            .key_variable
            .as_deref()
            .unwrap_or("api_key_command");
        let hint = match self.code() {
            ErrorKind::Unauthorized | ErrorKind::Forbidden if has_key => {
                format!("check that the key from {key} is right, and is meant for {address}")
            }
            ErrorKind::Unauthorized | ErrorKind::Forbidden => format!(
                "no key was sent, as none is set for {address}: \
                set ATLAS_BASE_URL with ATLAS_API_KEY, or use --api-key-env NAME"
            ),
            ErrorKind::NoCredit => "add credit to the account, or choose another provider with --provider".into(),
            ErrorKind::RateLimited => "try again later, or raise --retries".into(),
            ErrorKind::Redirect => "redirects are not followed, so that the key stays with its address; \
                if you trust the new one, use it as the base URL"
                .into(),
            ErrorKind::NeedsResponses => "this model needs --api responses".into(),
            ErrorKind::ContextTooLong => "the conversation is too long for this model: \
                shorten the input, lower `max_output`, or start a new session"
                .into(),
            ErrorKind::NoToolCalling => {
                "choose a model that takes tools (see `atlas-tools models`), or pass --no-tools".into()
            }
            ErrorKind::UnknownModel => "`atlas-tools models` lists the models; choose one with --model".into(),
            ErrorKind::NotFound | ErrorKind::NotAReply => format!("check the base URL, {address}; most end in /v1"),
            ErrorKind::Unreachable => format!("check that a server is running at {address}, and any proxy settings"),
            ErrorKind::Certificate => {
                "if the server has a certificate authority of its own, name its file in SSL_CERT_FILE".into()
            }
            ErrorKind::Stalled => "raise --idle-timeout if the model is only slow".into(),
            _ => return Error::provider(self.code(), self.describe(masker)),
        };
        Error::provider(self.code(), self.describe(masker)).hint(hint)
    }
}

/// Whether the fault has nothing to do with what was asked, so that any other request would meet it too.
pub fn is_lasting(error: &Error) -> bool {
    matches!(
        error.kind,
        ErrorKind::Unauthorized
            | ErrorKind::NoCredit
            | ErrorKind::UnknownModel
            | ErrorKind::NotFound
            | ErrorKind::Unreachable
            | ErrorKind::Certificate
            | ErrorKind::Redirect
            | ErrorKind::NeedsResponses
            | ErrorKind::NoToolCalling
            | ErrorKind::RetryLater
    )
}

fn parsed(body: &str) -> Value {
    serde_json::from_str(body).unwrap_or_default()
}

/// The message in any shape of error body.
fn words_in(error: &Value) -> String {
    match error {
        Value::String(words) => words.clone(),
        Value::Array(errors) => errors.iter().map(words_in).collect::<Vec<_>>().join("; "),
        Value::Object(_) => {
            let first = ["error", "message", "detail", "msg", "errors"]
                .iter()
                .map(|key| words_in(&error[key]))
                .find(|words| !words.is_empty());
            let field = error["loc"].as_array().map(|path| {
                path.iter()
                    .map(|step| step.to_string().replace('"', ""))
                    .collect::<Vec<_>>()
                    .join(".")
            });
            let beside = error["message"]
                .as_str()
                .filter(|_| error["error"].is_string())
                .map(str::to_owned);
            let upstream = error["metadata"]["raw"].as_str().map(str::to_owned);
            [field, first, beside, upstream]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(": ")
        }
        _ => String::new(),
    }
}

/// The visible words of an HTML page; any other text as it is.
fn without_markup(body: &str) -> String {
    if !body.trim_start().starts_with('<') {
        return body.to_owned();
    }
    let hidden = regex::Regex::new(r"(?is)<script.*?</script>|<style.*?</style>|<[^>]*>")
        .expect("the pattern is valid");
    hidden.replace_all(body, " ").into_owned()
}
