//! A tool that lives in an MCP server.

use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};

use super::client::Stderr;
use crate::config::{Address, McpSpec, McpTransport, Secrets};
use crate::template::{Input, Inputs};
use crate::text::{digest, shell_word};
use crate::tool::{Backend, Job, Preview, Schema, Tool, ToolExit};
use crate::types::arguments::Arguments;
use crate::types::message::Definition;

struct McpTool {
    /// The server's own name for it.
    name: String,
    spec: Rc<McpSpec>,
    inputs: Inputs,
    peer: Peer<RoleClient>,
    stderr: Stderr,
}

/// The server's hints, such as `readOnlyHint`, are not taken: the tools file alone sets the rules.
pub fn describe(
    name: String,
    listed: &rmcp::model::Tool,
    spec: &Rc<McpSpec>,
    peer: Peer<RoleClient>,
    stderr: Stderr,
) -> Tool {
    let parameters = Value::Object((*listed.input_schema).clone());
    let mut inputs = Input::all_of(&parameters);
    // The server applies its own defaults.
    inputs.values_mut().for_each(|input| input.default = None);
    let backend = Rc::new(McpTool {
        name: listed.name.to_string(),
        spec: spec.clone(),
        inputs: inputs.clone(),
        peer,
        stderr,
    });
    let description = listed
        .description
        .as_deref()
        .or(listed.title.as_deref())
        .unwrap_or(&listed.name)
        .to_owned();
    let schema = Rc::new(Schema::new(parameters.clone()));
    Tool {
        definition: Definition {
            name,
            description,
            parameters,
            strict: None,
        },
        rules: spec.rules,
        inputs,
        schema,
        location: None,
        backend,
    }
}

impl McpTool {
    /// None if it was halted.
    async fn call(
        &self,
        arguments: &Arguments,
        mut halt: LocalBoxFuture<'_, ()>,
    ) -> Result<Option<CallToolResult>, ServiceError> {
        let fields = arguments
            .0
            .iter()
            .map(|(name, value)| (name.clone(), value.value()))
            .collect();
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(
            CallToolRequestParams::new(self.name.clone()).with_arguments(fields),
        ));
        let mut handle = tokio::select! {
            handle = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()) => handle?,
            () = &mut halt => return Ok(None),
        };
        tokio::select! {
            biased;
            response = &mut handle.rx => match response.map_err(|_| ServiceError::TransportClosed)?? {
                ServerResult::CallToolResult(result) => Ok(Some(result)),
                _ => Err(ServiceError::UnexpectedResponse),
            },
            () = halt => {
                let _ = tokio::time::timeout(Duration::from_millis(200), handle.cancel(None)).await;
                Ok(None)
            }
        }
    }
}

impl Backend for McpTool {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        super::check_integers(arguments, &self.inputs)?;
        let (spec, masker) = (&self.spec, &secrets.masker);
        let command = format!(
            "{} {}",
            crate::text::visible(&self.name),
            arguments.json().text()
        );
        let source = match &spec.transport {
            McpTransport::Command(argv) => argv
                .iter()
                .map(|word| shell_word(word))
                .collect::<Vec<_>>()
                .join(" "),
            McpTransport::Http { url, .. } => Address::exactly(url.clone()).to_string(),
        };
        let mut details = vec![(
            "MCP server",
            masker.masked(&format!("{} ({source})", spec.name)),
        )];
        details.extend(
            spec.written_cwd
                .as_ref()
                .map(|_| ("cwd", spec.cwd.display().to_string())),
        );
        details.extend(Preview::variables(&spec.env, &spec.pass_env, masker));
        let fingerprint = digest(
            json!([
                spec.transport,
                command,
                spec.written_cwd,
                spec.env,
                spec.pass_env
            ])
            .to_string(),
        );
        Ok(Preview {
            command: masker.masked(&command),
            details,
            fingerprint,
        })
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        let running = async move {
            match self.call(job.arguments, job.halt).await {
                Ok(Some(result)) => {
                    let _ = job.stdout.write_all(text_of(&json!(result)).as_bytes());
                    ToolExit::Finished {
                        ok: result.is_error != Some(true),
                        code: None,
                    }
                }
                Ok(None) => ToolExit::Halted,
                Err(ServiceError::McpError(error)) => {
                    let _ = job.stdout.write_all(error.message.as_bytes());
                    ToolExit::Finished {
                        ok: false,
                        code: None,
                    }
                }
                Err(cause) => {
                    let _ = job.stderr.write_all(
                        self.stderr
                            .last_lines(&job.secrets.masker)
                            .await
                            .unwrap_or_default()
                            .as_bytes(),
                    );
                    // The crate's own words for this tell a programmer how to raise the limit.
                    let cause =
                        Some(cause.to_string()).filter(|words| !words.contains("max_line_length"));
                    let (server, cause) = (
                        &self.spec.name,
                        cause.unwrap_or("it is over the limit of 16 MiB".into()),
                    );
                    ToolExit::Broken(format!(
                        "the MCP server `{server}` gave no result ({cause}), so the call's outcome is unknown"
                    ))
                }
            }
        };
        running.boxed_local()
    }
}

/// Text as it is; other content in a few words, since its bytes would mean nothing to the model.
fn text_of(result: &Value) -> String {
    let describe = |block: &Value| {
        let inner = block.get("resource").unwrap_or(block);
        inner["text"]
            .as_str()
            .map(str::to_owned)
            .unwrap_or_else(|| {
                let size = inner["data"]
                    .as_str()
                    .or(inner["blob"].as_str())
                    .map(|base64| format!("about {} bytes", base64.len() / 4 * 3));
                let facts = [&block["type"], &inner["uri"], &inner["mimeType"]]
                    .into_iter()
                    .filter_map(Value::as_str)
                    .map(|fact| crate::text::clip(fact, 300).into_owned());
                format!("[{}]", facts.chain(size).collect::<Vec<_>>().join(", "))
            })
    };
    let mut texts: Vec<_> = result["content"]
        .as_array()
        .into_iter()
        .flatten()
        .map(describe)
        .collect();
    let structured = &result["structuredContent"];
    // Servers usually say the same in both.
    let repeats = |text: &String| {
        serde_json::from_str::<Value>(text).is_ok_and(|json| json == *structured)
            || structured.as_object().is_some_and(|fields| {
                fields.len() == 1 && fields.values().all(|value| value == text)
            })
    };
    if !structured.is_null()
        && !texts.iter().any(repeats)
        && structured.get("content") != result.get("content")
    {
        texts.push(structured.to_string());
    }
    texts.join("\n")
}
