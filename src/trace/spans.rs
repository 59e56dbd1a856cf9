//! The sink that makes a span of a run, of each request and of each call.

use std::cell::RefCell;
use std::collections::HashMap;

use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Array, Context, KeyValue, Value as Attribute};
use opentelemetry_sdk::trace::Span;
use serde_json::{Value, json};

use super::content;
use super::export::Tracing;
use crate::provider::Model;
use crate::secrets::Masker;
use crate::text::head;
use crate::types::call::{Call, CallStatus};
use crate::types::error::Result;
use crate::types::event::{Event, Failure, Report, Sink};
use crate::types::message::{Finish, Message, Reply, Usage};

/// A model may make up a name of any length.
const MAX_NAME_BYTES: usize = 128;

/// What the spans of a run say that its events do not.
pub struct RunInfo<'a> {
    pub model: &'a dyn Model,
    pub task: Option<&'a str>,
    pub session: Option<&'a str>,
    pub system: Option<&'a str>,
    pub masker: &'a Masker,
}

/// The spans of one run, or of calls that are made outside any. Its events must be masked.
pub struct Spans<'a> {
    tracing: &'static Tracing,
    model: Option<&'a dyn Model>,
    /// The parent of each request and call.
    parent: Context,
    run: RefCell<Option<Span>>,
    request: RefCell<Option<Span>>,
    calls: RefCell<HashMap<String, Span>>,
    /// What has joined the conversation since the last request, if content is captured.
    new_messages: RefCell<Vec<Value>>,
}

impl<'a> Spans<'a> {
    /// Returns None if nothing is traced.
    pub fn of_calls() -> Option<Self> {
        let tracing = Tracing::get()?;
        Some(Self {
            tracing,
            model: None,
            parent: tracing.caller.clone(),
            run: RefCell::default(),
            request: RefCell::default(),
            calls: RefCell::default(),
            new_messages: RefCell::default(),
        })
    }

    /// Begins the span of a run. Returns None if nothing is traced.
    pub fn of_run(run: RunInfo<'a>) -> Option<Self> {
        let spans = Self::of_calls()?;
        let mut span = spans.begin("invoke_agent", run.task, SpanKind::Internal);
        set(
            &mut span,
            "gen_ai.agent.name",
            run.task.unwrap_or(env!("CARGO_PKG_NAME")),
        );
        set(&mut span, "gen_ai.request.model", run.model.name());
        if let Some(session) = run.session {
            set(&mut span, "gen_ai.conversation.id", session);
        }
        if let Some(system) = run.system.filter(|_| spans.tracing.captures_content) {
            let parts = json!([content::text_part(&run.masker.masked(system))]);
            set(&mut span, "gen_ai.system_instructions", parts);
        }
        Some(Self {
            model: Some(run.model),
            parent: Context::new().with_remote_span_context(span.span_context().clone()),
            run: Some(span).into(),
            ..spans
        })
    }

    fn begin(&self, operation: &'static str, subject: Option<&str>, kind: SpanKind) -> Span {
        let name = match subject {
            Some(subject) => format!("{operation} {}", head(subject, MAX_NAME_BYTES)),
            None => operation.to_owned(),
        };
        let builder = SpanBuilder::from_name(name).with_kind(kind);
        let mut span = self.tracing.begin(builder, &self.parent);
        span.set_attribute(KeyValue::new("gen_ai.operation.name", operation));
        span
    }

    fn begin_request(&self) {
        let Some(model) = self.model else { return };
        let mut span = self.begin("chat", Some(model.name()), SpanKind::Client);
        if self.tracing.captures_content {
            set(
                &mut span,
                "gen_ai.input.messages",
                json!(self.new_messages.take()),
            );
        }
        self.request.replace(Some(span));
    }

    fn add_to_request(&self, event: &'static str, attributes: Vec<KeyValue>) {
        if let Some(span) = &mut *self.request.borrow_mut() {
            span.add_event(event, attributes);
        }
    }

    /// Returns the span of the open request, with whom it went to. That is certain only by now.
    fn take_request(&self) -> Option<Span> {
        let mut span = self.request.take()?;
        let model = self.model?;
        span.update_name(format!("chat {}", model.name()));
        set(&mut span, "gen_ai.request.model", model.name());
        if let Some(provider) = model.provider() {
            // An address that was given without a name speaks OpenAI's API.
            set(
                &mut span,
                "gen_ai.provider.name",
                provider.name.as_deref().unwrap_or("openai"),
            );
            set(
                &mut span,
                "server.address",
                provider.address.url().host_str().unwrap_or_default(),
            );
        }
        Some(span)
    }

    fn end_request(&self, reply: &Reply) {
        let Some(mut span) = self.take_request() else {
            return;
        };
        let reason = match reply.finish {
            Finish::Complete if reply.message.calls.is_empty() => "stop",
            Finish::Complete => "tool_call",
            Finish::Length => "length",
            Finish::Filtered | Finish::Refused(_) => "content_filter",
        };
        let reasons = Attribute::Array(Array::String(vec![reason.into()]));
        span.set_attribute(KeyValue::new("gen_ai.response.finish_reasons", reasons));
        if let Some(model) = &reply.model {
            set(
                &mut span,
                "gen_ai.response.model",
                head(model, MAX_NAME_BYTES),
            );
        }
        if let Some(usage) = &reply.usage {
            set_usage(&mut span, usage);
        }
        if self.tracing.captures_content {
            let mut message = content::of_assistant(&reply.message);
            message["finish_reason"] = reason.into();
            set(&mut span, "gen_ai.output.messages", json!([message]));
        }
    }

    fn begin_call(&self, name: &str) -> Span {
        self.begin("execute_tool", Some(name), SpanKind::Internal)
    }

    fn end_call(&self, call: &Call) {
        let open = self.calls.borrow_mut().remove(&call.id);
        let mut span = open.unwrap_or_else(|| self.begin_call(&call.name));
        set(
            &mut span,
            "gen_ai.tool.name",
            head(&call.name, MAX_NAME_BYTES),
        );
        set(
            &mut span,
            "gen_ai.tool.call.id",
            head(&call.id, MAX_NAME_BYTES),
        );
        set(&mut span, "gen_ai.tool.type", "function");
        set(&mut span, "atlas_tools.call.status", call.status);
        let approval = &call.approval;
        if let Some(decided_by) = approval.decided_by {
            set(&mut span, "atlas_tools.decided_by", decided_by);
        }
        if let Some(name) = &approval.decided_by_name {
            set(&mut span, "atlas_tools.decided_by_name", name);
        }
        if let Some(rule) = &approval.rule {
            set(&mut span, "atlas_tools.rule", rule);
        }
        if let Some(code) = call.result.exit_code {
            span.set_attribute(KeyValue::new("process.exit.code", i64::from(code)));
        }
        if !matches!(
            call.status,
            CallStatus::Ok | CallStatus::Pending | CallStatus::Declined
        ) {
            self.fail(&mut span, &call.status.to_string(), "");
        }
        if self.tracing.captures_content {
            set(
                &mut span,
                "gen_ai.tool.call.arguments",
                content::shortened(call.arguments.text()),
            );
            if let Some(output) = &call.result.output {
                set(
                    &mut span,
                    "gen_ai.tool.call.result",
                    content::shortened(output),
                );
            }
        }
    }

    fn end_run(&self, report: &Report) {
        for call in &report.calls {
            if call.status == CallStatus::Pending {
                self.end_call(call);
            }
        }
        let mut run = self.run.take();
        if let Some(span) = &mut run {
            set_usage(span, &report.usage);
            set(span, "atlas_tools.status", report.status);
            span.set_attribute(KeyValue::new("atlas_tools.steps", i64::from(report.steps)));
        }
        if let Some(Failure { code, message }) = &report.error {
            for mut span in self.take_request().into_iter().chain(run) {
                self.fail(&mut span, code, message);
            }
        }
    }

    fn fail(&self, span: &mut Span, code: &str, message: &str) {
        set(span, "error.type", code);
        let mut description = String::new();
        if self.tracing.captures_content {
            description = content::shortened(message);
        }
        span.set_status(Status::error(description));
    }

    fn note_message(&self, event: &Event) {
        let message = match event {
            Event::Message(message) => content::of_message(message),
            Event::Reminder { text, .. } => content::of_message(&Message::user(text)),
            Event::Result(call) => content::of_result(call),
            _ => return,
        };
        self.new_messages.borrow_mut().push(message);
    }
}

/// A span ends when it is dropped.
impl Sink for Spans<'_> {
    fn accept(&self, event: &Event) -> Result<()> {
        if self.tracing.captures_content {
            self.note_message(event);
        }
        match event {
            Event::Step { .. } => self.begin_request(),
            Event::Retry { .. } => self.add_to_request("atlas_tools.retry", Vec::new()),
            Event::Fallback { provider, .. } => {
                let to = KeyValue::new("gen_ai.provider.name", provider.clone());
                self.add_to_request("atlas_tools.fallback", vec![to]);
            }
            Event::Reply { reply, .. } => self.end_request(reply),
            Event::Started { id, name, .. } => {
                self.calls
                    .borrow_mut()
                    .insert(id.clone(), self.begin_call(name));
            }
            Event::Result(call) => self.end_call(call),
            Event::End(report) => self.end_run(report),
            _ => {}
        }
        Ok(())
    }

    fn traceparent(&self, call_id: &str) -> Option<String> {
        let calls = self.calls.borrow();
        let span = calls.get(call_id)?.span_context();
        Some(format!(
            "00-{}-{}-{:02x}",
            span.trace_id(),
            span.span_id(),
            u8::from(span.is_sampled())
        ))
    }
}

/// Ignores every event if nothing is traced.
impl Sink for Option<Spans<'_>> {
    fn accept(&self, event: &Event) -> Result<()> {
        self.as_ref().map_or(Ok(()), |spans| spans.accept(event))
    }

    fn traceparent(&self, call_id: &str) -> Option<String> {
        self.as_ref()?.traceparent(call_id)
    }
}

fn set(span: &mut Span, key: &'static str, value: impl ToString) {
    span.set_attribute(KeyValue::new(key, value.to_string()));
}

fn set_usage(span: &mut Span, usage: &Usage) {
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input_tokens),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
    ];
    for (key, count) in counts {
        span.set_attribute(KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX)));
    }
    if let Some(cost) = usage.cost {
        span.set_attribute(KeyValue::new("atlas_tools.cost", cost));
    }
}
