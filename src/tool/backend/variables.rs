//! Finds the values of the variables that a tool uses, and shows them to a reviewer.

use indexmap::IndexSet;
use url::Url;

use crate::secrets::{Secrets, holds_credential, is_secret_name, looks_generated};
use crate::template::Variables;
use crate::text::{digest, head, shell_word};
use crate::types::call::Detail;
use crate::types::error::{Error, ErrorKind, Result};

/// The variable that holds a call's idempotency key.
pub const CALL_ID: &str = "ATLAS_CALL_ID";
pub const TRACEPARENT: &str = "TRACEPARENT";

/// The variable that holds the folder of a tool's own file.
pub const TOOLS_DIR: &str = "ATLAS_TOOLS_DIR";

/// Variables that describe the machine or the job, and so differ when another job resumes a call.
const MACHINE_VARIABLES: &[&str] = &[
    "HOME",
    "LOGNAME",
    "OLDPWD",
    "PATH",
    "PWD",
    "SHELL",
    "SSH_AUTH_SOCK",
    "TMPDIR",
    TRACEPARENT,
    "TRACESTATE",
    "USER",
    "_",
    "GITHUB_ACTION",
    "GITHUB_ENV",
    "GITHUB_JOB",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_RUN_ATTEMPT",
    "GITHUB_RUN_ID",
    "GITHUB_RUN_NUMBER",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
    "GITHUB_WORKFLOW",
    "GITHUB_WORKFLOW_REF",
    "GITHUB_WORKFLOW_SHA",
];
const MACHINE_PREFIXES: [&str; 2] = ["ATLAS_", "RUNNER_"];
const MAX_SHOWN_VALUE_BYTES: usize = 200;

/// Returns whether a variable only describes the machine or the job, and so is not compared.
pub fn is_machine_variable(name: &str) -> bool {
    MACHINE_VARIABLES.contains(&name)
        || MACHINE_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// Describes the values of the variables that are set among `names`. A later approval compares
/// these details, so they must change with the value, and hold no secret.
pub fn variable_details(names: Vec<String>, secrets: &Secrets) -> Vec<Detail> {
    let mut details = Vec::new();
    for name in IndexSet::<String>::from_iter(names) {
        if !is_machine_variable(&name)
            && let Some(value) = secrets.value(&name)
            && let Some(shown) = shown_value(&name, value, secrets)
        {
            details.push(Detail::new(Detail::VARIABLE, format!("{name}={shown}")));
        }
    }
    details
}

/// Formats a value for a reviewer. Returns None for a secret.
fn shown_value(name: &str, value: &str, secrets: &Secrets) -> Option<String> {
    if let Ok(url) = Url::parse(value.trim())
        && let Some(host) = url.host_str()
    {
        let is_all_secret = !secrets.review_masker.masked(value).contains(host);
        return Some(without_credential(url, is_all_secret));
    }
    if secrets.is_secret(name) || secrets.review_masker.masked(value) != value {
        return None;
    }
    if looks_generated(value) {
        return Some(short_digest(value));
    }
    if value.len() > MAX_SHOWN_VALUE_BYTES {
        let start = shell_word(head(value, MAX_SHOWN_VALUE_BYTES));
        return Some(format!("{start}… {}", short_digest(value)));
    }
    Some(shell_word(value).into_owned())
}

/// Formats an address without its password or key. If the whole address is secret, as a webhook's
/// is, it keeps only the scheme, host and port.
fn without_credential(mut url: Url, is_all_secret: bool) -> String {
    let _ = url.set_username("");
    let _ = url.set_password(None);
    let server = url[..url::Position::BeforePath].to_owned();
    if is_all_secret {
        return server;
    }
    let mut rest = url.path().to_owned();
    let mut separator = '?';
    for field in url.query().unwrap_or_default().split_terminator('&') {
        let name = field.split('=').next().unwrap_or_default();
        if !is_secret_name(name) && !holds_credential(&format!("{server}?{field}")) {
            rest.push(separator);
            rest.push_str(field);
            separator = '&';
        }
    }
    if looks_generated(&rest) {
        return format!("{server}/… {}", short_digest(&rest));
    }
    server + rest.strip_suffix('/').unwrap_or(&rest)
}

fn short_digest(value: &str) -> String {
    format!("(sha256 {})", &digest(value)[..16])
}

/// Adds the values of `names` to `known`. A provider's key must be in `pass_env`.
pub fn look_up(
    names: impl IntoIterator<Item = String>,
    known: Variables,
    pass_env: &[String],
    secrets: &Secrets,
) -> Result<Variables> {
    let mut variables = known;
    for name in names {
        if variables.contains_key(&name) {
            continue;
        }
        let Some(value) = secrets.value(&name) else {
            let message = format!("it needs {name}, which is not set");
            return Err(Error::usage(ErrorKind::UnsetVariable, message)
                .hint(format!("set {name} in the environment")));
        };
        if secrets.is_provider_key(&name) && !pass_env.contains(&name) {
            let message = format!("it needs {name}, which holds a model provider's key");
            return Err(
                Error::usage(ErrorKind::UnsetVariable, message).hint(format!(
                    "to give the tool this key, add pass_env = [\"{name}\"]"
                )),
            );
        }
        variables.insert(name, value.to_owned());
    }
    Ok(variables)
}
