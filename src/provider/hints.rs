//! Turns a failed request into an error with a hint for the user.

use super::classify::Cause;
use super::error::ProviderError;
use crate::config::Provider;
use crate::secrets::Masker;
use crate::text::program;
use crate::types::error::{Error, ErrorKind};

pub fn explain(
    failed: &ProviderError,
    provider: &Provider,
    has_key: bool,
    masker: &Masker,
) -> Error {
    let message = failed.describe(masker);
    let mut error = match failed.kind() {
        ErrorKind::ContentFilter => Error::model(ErrorKind::ContentFilter, message),
        kind => Error::provider(kind, message),
    };
    error.overflow = failed.overflow();
    error.http_status = failed.status;
    error.is_outage = failed.is_retryable() || failed.kind() == ErrorKind::NoCredit;
    error.hints.extend(hint(failed.cause, provider, has_key));
    error
}

fn hint(cause: Cause, provider: &Provider, has_key: bool) -> Option<String> {
    use ErrorKind::*;
    let kind = match cause {
        Cause::Known(kind) => kind,
        Cause::TooManyTools => return Some("offer fewer tools, with --only".into()),
        Cause::TooLarge => {
            return Some("shorten the input, or have the server's limit raised".into());
        }
        _ => return None,
    };
    let address = &provider.address;
    let key_source = provider
        .key_variable
        .as_deref()
        .unwrap_or("api_key_command");
    Some(match kind {
        Unauthorized | Forbidden if has_key => {
            format!("check that the key from {key_source} is right, and is meant for {address}")
        }
        Unauthorized | Forbidden => format!(
            "no key was sent, as none is set for {address}: \
             set ATLAS_BASE_URL with ATLAS_API_KEY, or use --api-key-env NAME"
        ),
        NoCredit => "add credit to the account, or choose another provider with --provider".into(),
        RateLimited => "try again later, or raise --retries".into(),
        Redirect => "redirects are not followed, so that the key stays with its address; \
                     if you trust the new one, use it as the base URL"
            .into(),
        NoPdf => "choose another provider with --provider, or attach the PDF's text in its place; \
                  if an earlier turn attached it, start a new session"
            .into(),
        NeedsResponses => "this model needs --api responses".into(),
        ContextTooLong => "shorten the input, or choose a model with a larger window".into(),
        NoToolCalling => format!(
            "choose a model that takes tools (see `{} models`), or pass --no-tools",
            program()
        ),
        UnknownModel => format!(
            "`{} models` lists the models; choose one with --model",
            program()
        ),
        NotFound | NotAReply => format!("check the base URL, {address}; most end in /v1"),
        Unreachable => {
            format!("check that a server is running at {address}, and any proxy settings")
        }
        Certificate => {
            "if the server has a certificate authority of its own, name its file in SSL_CERT_FILE"
                .into()
        }
        Stalled => "raise --idle-timeout if the model is only slow".into(),
        _ => return None,
    })
}

/// Returns whether any other request would meet the same error, so that a batch should stop.
pub fn is_permanent(error: &Error) -> bool {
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
