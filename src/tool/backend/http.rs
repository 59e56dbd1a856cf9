//! A tool that is an HTTP request.

use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error as _;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde_json::json;
use tokio::io::AsyncReadExt;
use url::Url;

use super::job::{Backend, Job, Preview, ToolExit};
use super::multipart;
use super::response;
use super::variables::{CALL_ID, look_up};
use crate::config::Address;
use crate::config::tools::HttpSpec;
use crate::net::http;
use crate::process::{OutputSink, is_out_of_resources};
use crate::secrets::Secrets;
use crate::template::{HttpRequest, Part, PartValue, Variables};
use crate::text::{clip, digest, visible};
use crate::tool::paths::Paths;
use crate::types::arguments::Arguments;
use crate::types::call::Detail;
use crate::types::error::{Error, ErrorKind, Result, with_causes};

const MAX_REDIRECTS: usize = 10;
const BODY_CHUNK_BYTES: usize = 32 * 1024;
const FULL_SINK_POLL: Duration = Duration::from_millis(100);

/// The connections that all HTTP tools share. A client is made when an origin is first used.
#[derive(Default)]
pub struct HttpPool {
    clients: RefCell<HashMap<url::Origin, reqwest::Client>>,
}

/// Sends a template's request, once.
pub struct HttpTool {
    pub spec: Rc<HttpSpec>,
    pub pool: Rc<HttpPool>,
    pub read_only: bool,
}

/// A request, checked and ready to send.
struct Outgoing {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<String>,
    parts: Option<Vec<Part>>,
}

impl HttpPool {
    fn client(&self, url: &Url) -> Result<reqwest::Client> {
        if let Some(client) = self.clients.borrow().get(&url.origin()) {
            return Ok(client.clone());
        }
        let client = http::decompressing_client(&Address::exactly(url.clone()))?;
        self.clients
            .borrow_mut()
            .insert(url.origin(), client.clone());
        Ok(client)
    }
}

impl Outgoing {
    /// Checks a request. An error names no value, which may be a secret.
    fn new(request: HttpRequest) -> Result<Self, String> {
        let url = Url::parse(&request.url).ok();
        let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Err(
                "the tool's `url` does not begin with http:// or https:// and a host".into(),
            );
        };
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            let unsendable = || format!("the header `{name}` cannot be sent");
            let name = HeaderName::try_from(name).map_err(|_| unsendable())?;
            // As bytes, so that text beyond ASCII goes as UTF-8, as it does from curl.
            let value = HeaderValue::from_bytes(value.trim().as_bytes());
            headers.append(name, value.map_err(|_| unsendable())?);
        }
        Ok(Self {
            method: request
                .method
                .parse()
                .map_err(|_| "the tool's `method` is not one")?,
            url,
            headers,
            body: request.body,
            parts: request.parts,
        })
    }

    /// Adds the body, which for a multipart one means reading its files.
    fn build(
        &self,
        client: &reqwest::Client,
        paths: &Paths,
    ) -> Result<reqwest::RequestBuilder, String> {
        let mut headers = self.headers.clone();
        let builder = client.request(self.method.clone(), self.url.clone());
        let builder = match (&self.body, &self.parts) {
            (Some(body), _) => builder.body(body.clone()),
            (None, Some(parts)) => builder.multipart(multipart::form(parts, paths)?),
            (None, None) => {
                if !self.method.is_safe() {
                    headers.insert(CONTENT_LENGTH, 0.into());
                }
                builder
            }
        };
        Ok(builder.headers(headers))
    }

    /// Changes this request to follow the redirect in `response`, and returns whether it did. A
    /// redirect to another origin is not followed.
    fn follow(&mut self, response: &Response) -> bool {
        let Some(target) = redirect_target(response) else {
            return false;
        };
        if target.origin() != self.url.origin() {
            return false;
        }
        let becomes_get = match response.status() {
            // A write might be done twice if repeated, and be lost if turned into a GET.
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND if self.method.is_safe() => false,
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => false,
            _ => return false,
        };
        if becomes_get {
            self.method = Method::GET;
            self.body = None;
            self.parts = None;
            self.headers.remove(CONTENT_LENGTH);
            self.headers.remove(CONTENT_TYPE);
        }
        self.url = target;
        true
    }
}

fn redirect_target(response: &Response) -> Option<Url> {
    response::location(response).filter(|_| response.status().is_redirection())
}

impl HttpTool {
    fn variables(&self, key: &str, secrets: &Secrets) -> Result<Variables> {
        let known = Variables::from([(CALL_ID.into(), key.into())]);
        look_up(
            self.spec.template.variables(),
            known,
            &self.spec.pass_env,
            secrets,
        )
    }

    async fn run_request(&self, job: Job<'_>) -> ToolExit {
        let variables = match self.variables(job.key, job.secrets) {
            Ok(variables) => variables,
            Err(error) => return ToolExit::Broken(error.message),
        };
        let request = self.spec.template.render(job.arguments, &variables);
        let request = match request.and_then(Outgoing::new) {
            Ok(request) => request,
            Err(problem) => return ToolExit::Refused(problem),
        };
        let client = match self.pool.client(&request.url) {
            Ok(client) => client,
            Err(error) => return ToolExit::Broken(error.message),
        };
        let mut exchange = Exchange {
            client,
            request,
            paths: job.paths,
            output: job.stdout,
            notes: job.notes,
            read_only: self.read_only,
            is_write_done: false,
        };
        let exit = tokio::select! {
            biased;
            exit = exchange.run() => exit,
            () = job.halt => if self.read_only { ToolExit::Halted } else { ToolExit::Abandoned },
        };
        if exchange.is_write_done && !exit.is_success() {
            let note = "The request succeeded, but the page that it points to could not be read.";
            exchange.notes.push(note.into());
            return ToolExit::Answered { images: Vec::new() };
        }
        exit
    }
}

/// One call's request, and those to which it is redirected.
struct Exchange<'a> {
    client: reqwest::Client,
    request: Outgoing,
    paths: &'a Paths,
    output: &'a dyn OutputSink,
    notes: &'a mut Vec<String>,
    read_only: bool,
    /// A write was answered with 303, so the call has succeeded whatever follows.
    is_write_done: bool,
}

impl Exchange<'_> {
    async fn run(&mut self) -> ToolExit {
        let mut redirects = 0;
        let response = loop {
            let builder = match self.request.build(&self.client, self.paths) {
                Ok(builder) => builder,
                Err(problem) => return ToolExit::Refused(problem),
            };
            let response = match builder.send().await {
                Ok(response) => response,
                Err(cause) if cause.is_connect() && redirects == 0 => return unreachable(cause),
                Err(cause) => return self.lost(&cause.without_url()),
            };
            let completes_write =
                response.status() == StatusCode::SEE_OTHER && !self.request.method.is_safe();
            self.is_write_done |= completes_write;
            redirects += 1;
            let is_last = redirects > MAX_REDIRECTS || !self.request.follow(&response);
            if is_last || completes_write {
                self.notes.extend(response::notes(&response));
            }
            if is_last && completes_write {
                return ToolExit::Answered { images: Vec::new() };
            }
            if is_last {
                break response;
            }
        };
        let exit = self.exit_of(&response);
        // An error page would look like the outcome of the write.
        if self.is_write_done && !exit.is_success() {
            return exit;
        }
        match self.copy_body(response).await {
            Ok(()) => exit,
            Err(cause) => self.lost(&cause),
        }
    }

    async fn copy_body(&self, response: Response) -> std::io::Result<()> {
        let mut decoder = response::decoder(&response);
        let mut body = crate::net::http::body_of(response).await?;
        let mut buffer = Vec::with_capacity(BODY_CHUNK_BYTES);
        loop {
            buffer.clear();
            let is_last = body.read_buf(&mut buffer).await? == 0;
            let bytes = match &mut decoder {
                Some(decoder) => decoder.decode(&buffer, is_last).as_bytes(),
                None => &buffer,
            };
            if self.output.write(bytes).is_err() || is_last {
                return Ok(());
            }
            // A small compressed body may be very long, and the timeout needs a turn.
            tokio::task::coop::consume_budget().await;
            while self.output.is_full() {
                tokio::time::sleep(FULL_SINK_POLL).await;
            }
        }
    }

    fn exit_of(&self, response: &Response) -> ToolExit {
        let status = response.status();
        if status.is_success() {
            return ToolExit::Answered { images: Vec::new() };
        }
        let reason = status.canonical_reason().unwrap_or_default();
        let mut sentence = format!("The server answered {} {reason}", status.as_u16())
            .trim_end()
            .to_owned();
        if let Some(target) = redirect_target(response) {
            let target = Address::exactly(target).to_string();
            sentence += &format!(
                ", pointing to {}, which was not followed",
                clip(&target, 300)
            );
        }
        let is_write = !self.request.method.is_safe() && !self.read_only;
        if is_write && matches!(status, StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND) {
            sentence += ". The request may have taken effect";
        }
        ToolExit::Errored(sentence)
    }

    fn lost(&self, cause: &dyn std::error::Error) -> ToolExit {
        let cause = with_causes(cause);
        let outcome = if self.read_only {
            ""
        } else {
            ", so the call's outcome is unknown"
        };
        ToolExit::Broken(format!("the connection broke ({cause}){outcome}"))
    }
}

/// Describes a request that was never sent.
fn unreachable(cause: reqwest::Error) -> ToolExit {
    let mut causes = std::iter::successors(cause.source(), |&cause| cause.source());
    let is_ours = causes.any(|cause| cause.downcast_ref().is_some_and(is_out_of_resources));
    let problem = format!(
        "the request was not sent: {}",
        with_causes(&cause.without_url())
    );
    if is_ours {
        ToolExit::OutOfResources(problem)
    } else {
        ToolExit::Broken(problem)
    }
}

impl Backend for HttpTool {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        let masker = &secrets.review_masker;
        // With no variables, each `${NAME}` is shown as it was written.
        let HttpRequest {
            method,
            url,
            headers,
            body,
            parts,
        } = self.spec.template.render(arguments, &Variables::new())?;
        let mut details = Vec::new();
        for (name, value) in &headers {
            details.push(Detail::new(
                "header",
                masker.masked(&format!("{name}: {value}")),
            ));
        }
        if let Some(body) = &body {
            details.push(Detail::new("body", masker.masked(body)));
        }
        for Part { name, value } in parts.iter().flatten() {
            let (kind, text) = match value {
                PartValue::Text(text) | PartValue::Json(text) => ("field", text),
                PartValue::File { path, .. } => ("file", path),
            };
            details.push(Detail::new(kind, masker.masked(&format!("{name}={text}"))));
        }
        if !self.spec.pass_env.is_empty() {
            details.push(Detail::new("pass_env", self.spec.pass_env.join(", ")));
        }
        // This JSON is part of the log's format.
        let body = match parts {
            Some(parts) => json!(parts),
            None => json!(self.spec.template.fingerprinted_json(arguments).or(body)),
        };
        Ok(Preview {
            command: visible(&masker.masked(&format!("{method} {url}"))),
            details,
            fingerprint: digest(
                json!([method, url, headers, body, self.spec.pass_env]).to_string(),
            ),
        })
    }

    fn check_ready(&self, secrets: &Secrets) -> Result<()> {
        let variables = self.variables("", secrets)?;
        if let Err(problem) = self.spec.template.check_origin(&variables) {
            let hint = "set it to a whole address, such as https://api.example.com";
            return Err(Error::usage(ErrorKind::UnsetVariable, problem).hint(hint));
        }
        Ok(())
    }

    fn target_variables(&self) -> Vec<String> {
        self.spec.template.target_variables()
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        self.run_request(job).boxed_local()
    }
}
