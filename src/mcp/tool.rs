//! A tool that lives in an MCP server.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, InputRequests,
    InputResponses, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::connection::Handle;
use super::failure::Failure;
use super::numbers;
use super::server::Server;
use crate::config::tools::{McpSpec, McpTransport, Signature};
use crate::secrets::Secrets;
use crate::text::{clip, digest, visible};
use crate::tool::backend::{Backend, Job, Preview, ToolExit, process_details};
use crate::tool::select::is_json;
use crate::tool::{Tool, ToolKind};
use crate::types::arguments::Arguments;
use crate::types::call::Detail;
use crate::types::error::{Error, ErrorKind};
use crate::types::message::{Definition, Image, ToolOutput};
use crate::types::schema::Schema;

const REPORTED_AN_ERROR: &str = "The tool reported an error";
const CANCEL_TIMEOUT: Duration = Duration::from_millis(200);
/// The wait before a call is sent again to a server that asked for that.
const RESEND_DELAY: Duration = Duration::from_millis(250);
/// How often one call may ask for input that we then decline.
const MAX_DECLINED_ROUNDS: usize = 3;
const RESTART_PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

struct McpTool {
    /// The server's own name for it.
    name: String,
    spec: Rc<McpSpec>,
    server: Rc<Server>,
    has_filter: bool,
}

/// Converts an entry of a server's tool list. Also returns a warning if its schema is unusable.
///
/// The server's hints, such as `readOnlyHint`, are not taken: the tools file alone sets the rules.
pub fn describe(
    name: String,
    listed: &rmcp::model::Tool,
    server: &Rc<Server>,
) -> (Tool, Option<String>) {
    let spec = &server.spec;
    let parameters = Value::Object((*listed.input_schema).clone());
    let mut signature = Signature::of_schema(parameters.clone());
    // The server applies its own defaults.
    for input in signature.inputs.values_mut() {
        input.default = None;
    }
    let mut warning = None;
    if let Err(cause) = signature.schema.compiled() {
        warning = Some(format!(
            "the schema of `{name}` cannot be used here ({}), so its server alone checks its calls",
            clip(cause, 200)
        ));
        signature.schema = Schema::new(json!({ "type": "object" }));
    }
    let settings = spec.tools.get(&*listed.name);
    let select = settings.and_then(|it| it.select.clone());
    let description = settings
        .and_then(|it| it.description.as_deref())
        .or(listed.description.as_deref())
        .or(listed.title.as_deref());
    let tool = Tool {
        definition: Definition {
            name,
            description: description.unwrap_or(&listed.name).to_owned(),
            parameters,
            strict: None,
        },
        signature: Rc::new(signature),
        limits: settings.map_or(spec.limits, |it| it.limits),
        kind: ToolKind::Mcp,
        cwd: spec.process.cwd.clone(),
        diff: None,
        builtin: None,
        backend: Rc::new(McpTool {
            name: listed.name.to_string(),
            spec: spec.clone(),
            server: server.clone(),
            has_filter: select.is_some(),
        }),
        select,
    };
    (tool, warning)
}

impl McpTool {
    /// Makes the call, and sends it again for as long as the server asks for that.
    async fn call(&self, job: &mut Job<'_>) -> Result<CallToolResult, ToolExit> {
        let arguments = job.arguments.0.iter();
        let fields = arguments.map(|(name, value)| (name.clone(), value.value()));
        let mut params =
            CallToolRequestParams::new(self.name.clone()).with_arguments(fields.collect());
        let mut declined_rounds = 0;
        let mut was_taken = false;
        loop {
            let answer = match self.send_signed_in(&params, job).await {
                // The server may have acted in an earlier round.
                Err(ToolExit::NeedsSignIn { .. }) if was_taken => {
                    return Err(self.no_result("the sign-in lapsed during the call"));
                }
                answer => answer?,
            };
            was_taken = true;
            let unfinished = match answer {
                ServerResult::CallToolResult(result) => return Ok(result),
                ServerResult::InputRequiredResult(unfinished) => unfinished,
                _ => {
                    return Err(
                        self.no_result(&Failure::from(ServiceError::UnexpectedResponse).cause)
                    );
                }
            };
            params.request_state = unfinished.request_state;
            params.input_responses = None;
            let requests = unfinished.input_requests.unwrap_or_default();
            if !requests.is_empty() {
                declined_rounds += 1;
                params.input_responses = decline(requests, job.notes);
                if params.input_responses.is_none() || declined_rounds > MAX_DECLINED_ROUNDS {
                    return Err(self.no_result("it needs input that we cannot give"));
                }
            }
            tokio::select! {
                () = tokio::time::sleep(RESEND_DELAY) => {}
                () = &mut job.halt => return Err(ToolExit::Abandoned),
            }
        }
    }

    /// Sends the request, and once more if the server refused a token that could be replaced.
    async fn send_signed_in(
        &self,
        params: &CallToolRequestParams,
        job: &mut Job<'_>,
    ) -> Result<ServerResult, ToolExit> {
        let secrets = job.secrets;
        let mut may_retry = true;
        loop {
            let (handle, token) = self.prepare(self.server.connect(secrets), job).await?;
            let failure = match send(&handle, params, job).await {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => return Err(ToolExit::Abandoned),
                Err(ServiceError::McpError(error)) => {
                    let _ = job.stdout.write(error.message.as_bytes());
                    // It may hold an address that the user must open.
                    if let Some(data) = error.data.filter(|data| !data.is_null()) {
                        let _ = job.stdout.write(format!("\n{data}").as_bytes());
                    }
                    return Err(ToolExit::Errored(REPORTED_AN_ERROR.into()));
                }
                Err(_) if handle.transport_state.was_flooded() => {
                    "it flooded us with requests".to_owned().into()
                }
                Err(cause) => Failure::from(cause),
            };
            if failure.refusal.is_none() {
                if let Some(lines) = handle.stderr.last_lines(&secrets.masker).await {
                    let _ = job.stderr.write(lines.as_bytes());
                }
                return Err(self.no_result(&failure.cause));
            }
            if !std::mem::take(&mut may_retry) {
                return Err(self.not_run(&failure, secrets));
            }
            let recovering = self.server.recover(failure, token, secrets);
            self.prepare(recovering.boxed_local(), job).await?;
        }
    }

    /// Awaits a restart or a new token. That counts as progress, since it may outlast a `timeout`.
    async fn prepare<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
        job: &mut Job<'_>,
    ) -> Result<T, ToolExit> {
        tokio::select! {
            biased;
            result = work => result.map_err(|failure| self.not_run(&failure, job.secrets)),
            () = &mut job.halt => Err(ToolExit::Halted),
            never = report_progress(job.progress) => match never {},
        }
    }

    fn refusal_message(&self, failure: &Failure, secrets: &Secrets) -> String {
        let cause = secrets.masker.masked(&failure.cause);
        format!(
            "the MCP server `{}` did not take the call: {}",
            self.spec.name,
            clip(&cause, 400)
        )
    }

    fn not_run(&self, failure: &Failure, secrets: &Secrets) -> ToolExit {
        let message = self.refusal_message(failure, secrets);
        if !failure.asks_for_sign_in() {
            return ToolExit::Broken(message);
        }
        let hint = self.server.sign_in_hint();
        ToolExit::NeedsSignIn { message, hint }
    }

    fn no_result(&self, cause: &str) -> ToolExit {
        ToolExit::Broken(format!(
            "the MCP server `{}` gave no result ({cause}), so the call's outcome is unknown",
            self.spec.name
        ))
    }

    async fn run_call(&self, mut job: Job<'_>) -> ToolExit {
        let result = match self.call(&mut job).await {
            Ok(result) => result,
            Err(exit) => return exit,
        };
        let mut output = convert_result(&json!(result));
        // A filter needs the data without the prose that some servers put beside it.
        if self.has_filter
            && result.is_error != Some(true)
            && let Some(structured) = &result.structured_content
            && !is_json(&output.text)
        {
            output.text = structured.to_string();
        }
        let _ = job.stdout.write(output.text.as_bytes());
        if result.is_error == Some(true) {
            return ToolExit::Errored(REPORTED_AN_ERROR.into());
        }
        ToolExit::Answered {
            images: output.images,
        }
    }

    /// Returns the digest of what would run. This JSON is part of the log's format.
    fn fingerprint(&self, command: &str) -> String {
        let transport = match &self.spec.transport {
            McpTransport::Direct(words) => json!({ "Command": words }),
            McpTransport::Shell(script) => json!({ "Command": ["sh", "-c", script] }),
            McpTransport::Http { url, headers } => {
                let url = url::Url::parse(url).map_or(url.clone(), String::from);
                json!({ "Http": { "url": url, "headers": headers } })
            }
        };
        let process = &self.spec.process;
        digest(
            json!([
                transport,
                command,
                process.written_cwd,
                process.env,
                process.pass_env
            ])
            .to_string(),
        )
    }
}

impl Backend for McpTool {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        numbers::check_outgoing(arguments)?;
        let masker = &secrets.review_masker;
        let process = &self.spec.process;
        let command = format!("{} {}", visible(&self.name), arguments.json().text());
        let server = format!("{} ({})", self.spec.name, self.spec.source());
        let mut details = vec![Detail::new("MCP server", masker.masked(&server))];
        if process.written_cwd.is_some() {
            details.push(Detail::new(Detail::CWD, process.cwd.display().to_string()));
        }
        details.extend(process_details(&process.env, &process.pass_env, masker));
        Ok(Preview {
            fingerprint: self.fingerprint(&command),
            command: masker.masked(&command),
            details,
        })
    }

    fn connect<'a>(&'a self, secrets: &'a Secrets) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let Err(failure) = self.server.connect(secrets).await else {
                return Ok(());
            };
            let message = self.refusal_message(&failure, secrets);
            if failure.asks_for_sign_in() {
                let hint = self.server.sign_in_hint();
                return Err(Error::usage(ErrorKind::McpServer, message).hint(hint));
            }
            Err(Error::failed(ErrorKind::McpServer, message)
                .hint("repair the server, and run the same command again"))
        })
    }

    fn target_variables(&self) -> Vec<String> {
        self.spec.target_variables()
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        self.run_call(job).boxed_local()
    }
}

/// Sends one request, and awaits its answer. Returns `None` if it timed out or was cancelled.
async fn send(
    server: &Handle,
    params: &CallToolRequestParams,
    job: &mut Job<'_>,
) -> Result<Option<ServerResult>, ServiceError> {
    let mut progress = server.transport_state.progress.subscribe();
    let request = ClientRequest::CallToolRequest(CallToolRequest::new(params.clone()));
    let sending = server
        .peer
        .send_cancellable_request(request, PeerRequestOptions::no_options());
    let mut pending = tokio::select! {
        pending = sending => pending?,
        () = &mut job.halt => return Ok(None),
    };
    loop {
        tokio::select! {
            biased;
            response = &mut pending.rx => {
                return response.map_err(|_| ServiceError::TransportClosed)?.map(Some);
            }
            () = &mut job.halt => {
                let _ = tokio::time::timeout(CANCEL_TIMEOUT, pending.cancel(None)).await;
                return Ok(None);
            }
            token = progress.recv() => {
                if token.is_ok_and(|token| token == pending.progress_token) {
                    job.progress.notify_one();
                }
            }
        }
    }
}

async fn report_progress(progress: &Notify) -> Infallible {
    loop {
        tokio::time::sleep(RESTART_PROGRESS_INTERVAL).await;
        progress.notify_one();
    }
}

/// Declines each of a server's questions for the user, and notes what it was. Returns `None` if
/// the server wants something that cannot be declined, such as a model's answer.
fn decline(requests: InputRequests, notes: &mut Vec<String>) -> Option<InputResponses> {
    let mut responses = InputResponses::new();
    for (key, request) in requests {
        let request = json!(request);
        if request["method"] != "elicitation/create" {
            return None;
        }
        let words = [&request["params"]["message"], &request["params"]["url"]];
        let words = Vec::from_iter(words.into_iter().filter_map(Value::as_str));
        notes.push(format!(
            "The server had a question for the user, which was declined unasked: {}",
            words.join(" ")
        ));
        responses.insert(key, json!({ "action": "decline" }));
    }
    Some(responses)
}

/// Converts a call's result. Text and images are kept, and other content is described briefly.
fn convert_result(result: &Value) -> ToolOutput {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        let inner = block.get("resource").unwrap_or(block);
        if let Some(text) = inner["text"].as_str() {
            texts.push(text.to_owned());
            continue;
        }
        let base64 = inner["data"].as_str().or(inner["blob"].as_str());
        let bytes = base64.and_then(|base64| BASE64_STANDARD.decode(base64).ok());
        let facts = [
            &block["type"],
            &inner["name"],
            &inner["uri"],
            &inner["mimeType"],
            &inner["description"],
        ];
        let facts = facts.into_iter().filter_map(Value::as_str);
        let mut facts: Vec<_> = facts.map(|fact| clip(fact, 300).into_owned()).collect();
        if let Some(bytes) = bytes {
            facts.push(format!("{} bytes", bytes.len()));
            images.extend(Image::from_bytes(&bytes));
        }
        texts.push(format!("[{}]", facts.join(", ")));
    }
    let structured = &result["structuredContent"];
    let is_repeated = texts
        .iter()
        .any(|text| repeats_structured_content(text, structured))
        || structured.get("content") == result.get("content");
    if !structured.is_null() && !is_repeated {
        texts.push(structured.to_string());
    }
    ToolOutput {
        is_error: false,
        text: texts.join("\n"),
        images,
    }
}

/// Returns whether the text repeats the structured content, as it does on most servers.
fn repeats_structured_content(text: &str, structured: &Value) -> bool {
    let wraps_text = structured
        .as_object()
        .is_some_and(|fields| fields.len() == 1 && fields.values().all(|value| value == text));
    wraps_text || serde_json::from_str::<Value>(text).is_ok_and(|json| json == *structured)
}
