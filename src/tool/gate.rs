//! The one way that a call gets run.

use std::io::Write;
use std::rc::Rc;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt, stream};

use super::{Approver, Decision, Job, Preview, Question, Tool, ToolExit, Toolbox, feedback};
use crate::process::Capture;
use crate::secrets::Masker;
use crate::text::clip;
use crate::types::arguments::{Arguments, Json};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Call, CallStatus, Event, Sink};
use crate::types::message::ToolCall;

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub toolbox: &'a Toolbox,
    pub approver: &'a dyn Approver,
    /// A failed call ends the run, instead of being news for the model.
    pub fail_on_error: bool,
}

/// A call that has been checked, and has not run.
pub struct PreparedCall {
    pub call: Call,
    /// An error is what the model is told.
    ready: Result<Ready, String>,
}

struct Ready {
    tool: Rc<Tool>,
    arguments: Arguments,
    preview: Preview,
    edited: bool,
}

impl PreparedCall {
    /// The call as it would be reported if nothing more happened.
    pub fn verdict(&self) -> Option<Call> {
        self.ready
            .as_ref()
            .err()
            .map(|told| self.call.clone().ended(CallStatus::Invalid, told))
    }

    fn is_read_only(&self) -> bool {
        self.ready
            .as_ref()
            .ok()
            .is_none_or(|ready| ready.tool.rules.read_only)
    }
}

impl<'a> Gate<'a> {
    /// How many read-only calls run at once.
    pub const MOST_AT_ONCE: usize = 16;

    pub fn new(toolbox: &'a Toolbox, approver: &'a dyn Approver) -> Self {
        Self {
            toolbox,
            approver,
            fail_on_error: false,
        }
    }

    pub fn masker(&self) -> &'a Masker {
        &self.toolbox.secrets.masker
    }

    pub fn plan(&self, asked: &ToolCall) -> Result<PreparedCall> {
        let mut call = Call::pending(&asked.id, &asked.name, &asked.arguments, self.masker());
        let Some(tool) = self.toolbox.get(&asked.name) else {
            return Ok(PreparedCall {
                call,
                ready: Err(feedback::unknown_tool(&asked.name, self.toolbox)),
            });
        };
        tool.check_schema()?;
        let ready = self.prepare(tool, &asked.arguments).map_err(|problem| {
            let unparsed = Arguments::parse(&asked.arguments)
                .is_err()
                .then_some(asked.arguments.as_str());
            feedback::invalid(&problem, unparsed, self.masker())
        });
        if let Ok(Ready { preview, .. }) = &ready {
            call.show(preview.command.clone(), &preview.details);
            call.fingerprint = Some(preview.fingerprint.clone());
        }
        Ok(PreparedCall { call, ready })
    }

    /// Plans, announces and runs `calls`.
    pub async fn handle(
        &self,
        calls: &[ToolCall],
        sink: &dyn Sink,
        stop: &Cancellation,
    ) -> Result<Vec<Call>> {
        let planned = calls
            .iter()
            .map(|call| self.plan(call))
            .collect::<Result<Vec<_>>>()?;
        planned
            .iter()
            .try_for_each(|planned| sink.accept(&Event::Call(planned.call.clone())))?;
        self.run_calls(planned, sink, stop).await
    }

    /// Approves and runs the calls of one step, and returns their results in the same order.
    pub async fn run_calls(
        &self,
        planned: Vec<PreparedCall>,
        sink: &dyn Sink,
        stop: &Cancellation,
    ) -> Result<Vec<Call>> {
        self.refuse_unapprovable(&planned)?;
        let mut results = Vec::with_capacity(planned.len());
        let mut waiting = planned.into_iter().peekable();
        while let Some(first) = waiting.next() {
            let shares = first.is_read_only();
            let mut group = Vec::new();
            for planned in [first].into_iter().chain(std::iter::from_fn(|| {
                waiting.next_if(|next| shares && next.is_read_only())
            })) {
                stop.check()?;
                group.push(self.approve(planned, stop)?);
            }
            let runs = group.into_iter().enumerate().map(|(at, (call, ready))| {
                self.conclude(call, ready, sink, stop)
                    .map(move |result| (at, result))
            });
            let mut ended: Vec<_> = stream::iter(runs)
                .buffer_unordered(Self::MOST_AT_ONCE)
                .collect()
                .await;
            ended.sort_by_key(|(at, _)| *at);
            let ended = ended
                .into_iter()
                .map(|(_, result)| result)
                .collect::<Result<Vec<_>>>()?;
            stop.check()?;
            if let Some(call) = ended.iter().find(|call| {
                self.fail_on_error
                    && matches!(call.status, CallStatus::Failed | CallStatus::Timeout)
            }) {
                let cause = call
                    .output
                    .as_deref()
                    .and_then(|output| output.lines().next())
                    .unwrap_or_default();
                return Err(Error::new(
                    Status::Failed,
                    ErrorKind::ToolFailed,
                    format!("the tool `{}` failed: {cause}", call.name),
                ));
            }
            results.extend(ended);
        }
        Ok(results)
    }

    /// Runs a tool that the user named, with its output going straight to the given streams.
    pub async fn pass_through(
        &self,
        name: &str,
        arguments: &str,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
        stop: &Cancellation,
    ) -> Result<ToolExit> {
        let ending = self
            .execute(&self.prepare_named(name, arguments)?, stdout, stderr, stop)
            .await;
        stop.check().map(|()| ending)
    }

    /// The call that `pass_through` would run.
    pub fn preview(&self, name: &str, arguments: &str) -> Result<Call> {
        let Ready { preview, .. } = self.prepare_named(name, arguments)?;
        let mut call = Call::pending("", name, arguments, self.masker());
        call.show(preview.command, &preview.details);
        Ok(call)
    }

    /// A mistake in these arguments is the user's, and not news for a model.
    fn prepare_named(&self, name: &str, arguments: &str) -> Result<Ready> {
        let tool = self.toolbox.require(name)?;
        tool.check_schema()?;
        self.prepare(tool, arguments)
            .map_err(|problem| Error::usage(ErrorKind::InvalidArguments, problem))
    }

    fn prepare(&self, tool: &Rc<Tool>, arguments: &str) -> Result<Ready, String> {
        let arguments = tool.accept(arguments, self.masker())?;
        let preview = tool.backend.preview(&arguments, &self.toolbox.secrets)?;
        Ok(Ready {
            tool: tool.clone(),
            arguments,
            preview,
            edited: false,
        })
    }

    /// With nobody to ask, one call that needs approval holds back the whole step.
    fn refuse_unapprovable(&self, planned: &[PreparedCall]) -> Result<()> {
        let ready = planned
            .iter()
            .filter_map(|planned| planned.ready.as_ref().ok());
        let waiting: Vec<_> = ready
            .filter(|ready| !self.approver.covers(&ready.tool))
            .collect();
        if waiting.is_empty() || self.approver.can_ask() {
            return Ok(());
        }
        let names: indexmap::IndexSet<_> = waiting.iter().map(|ready| ready.tool.name()).collect();
        let names = Vec::from_iter(names).join(",");
        let error = Error::new(
            Status::NeedsApproval,
            ErrorKind::NeedsApproval,
            format!(
                "`{}` needs approval, and there is nobody to ask",
                clip(&names, 200)
            ),
        );
        let error = error.hint(format!(
            "approve it with --allow {names}, or every tool with --yes"
        ));
        let untrusted = waiting.iter().any(|ready| ready.tool.rules.wants_trust);
        Err(if untrusted {
            error.hint(
                "`confirm = false` counts once you have read the file and run `atlas-tools trust`",
            )
        } else {
            error
        })
    }

    /// A call that is not to run comes back ended.
    fn approve(
        &self,
        PreparedCall { mut call, ready }: PreparedCall,
        stop: &Cancellation,
    ) -> Result<(Call, Option<Ready>)> {
        let mut ready = match ready {
            Ok(ready) => ready,
            Err(told) => return Ok((call.ended(CallStatus::Invalid, told), None)),
        };
        let mut rejected: Option<(String, String)> = None;
        while !self.approver.covers(&ready.tool) {
            let (arguments, problem) = rejected
                .as_ref()
                .map_or((call.arguments.text(), None), |(text, problem)| {
                    (text, Some(problem.as_str()))
                });
            match self.approver.ask(
                &Question {
                    tool: &ready.tool,
                    preview: &ready.preview,
                    arguments,
                    problem,
                },
                stop,
            )? {
                Decision::Yes => break,
                Decision::No(reason) => {
                    return Ok((
                        call.ended(
                            CallStatus::Declined,
                            self.masker().masked(&feedback::declined(reason.as_deref())),
                        ),
                        None,
                    ));
                }
                Decision::Edit(text) if Json::lenient(&text).text() == call.arguments.text() => {
                    rejected = None
                }
                Decision::Edit(text) if Masker::has_masked(&text) => {
                    rejected = Some((
                        text,
                        "a masked secret cannot be kept in an edit; type its value".into(),
                    ));
                }
                Decision::Edit(text) => match self.prepare(&ready.tool, &text) {
                    Ok(changed) => {
                        ready = Ready {
                            edited: ready.edited
                                || changed.preview.fingerprint != ready.preview.fingerprint,
                            ..changed
                        };
                        call.arguments = Json::lenient(&self.masker().masked(&text));
                        call.show(ready.preview.command.clone(), &ready.preview.details);
                        rejected = None;
                    }
                    Err(problem) => rejected = Some((text, problem)),
                },
            }
        }
        Ok((call, Some(ready)))
    }

    async fn conclude(
        &self,
        mut call: Call,
        ready: Option<Ready>,
        sink: &dyn Sink,
        stop: &Cancellation,
    ) -> Result<Call> {
        if let Some(ready) = ready {
            stop.check()?;
            let (rules, masker) = (&ready.tool.rules, self.masker());
            if ready.edited {
                sink.accept(&Event::Call(Call {
                    fingerprint: Some(ready.preview.fingerprint.clone()),
                    ..call.clone()
                }))?;
            }
            sink.accept(&Event::Started {
                id: call.id.clone(),
                name: call.name.clone(),
                read_only: rules.read_only,
            })?;
            let began = Instant::now();
            let (mut stdout, mut stderr) = (
                Capture::new(rules.max_output, masker),
                Capture::new(rules.max_output, masker),
            );
            let ending = self.execute(&ready, &mut stdout, &mut stderr, stop).await;
            let (status, told) = feedback::ran(
                &ending,
                stop.check().is_err(),
                [&stdout, &stderr],
                rules,
                masker,
            );
            let told = if ready.edited {
                feedback::edited(call.arguments.text(), &told)
            } else {
                told
            };
            call = Call {
                exit_code: if let ToolExit::Finished { code, .. } = ending {
                    code
                } else {
                    None
                },
                duration_ms: began.elapsed().as_millis() as u64,
                stderr: (status != CallStatus::Ok)
                    .then(|| stderr.last_lines(masker))
                    .flatten(),
                ..call.ended(status, told)
            };
        }
        sink.accept(&Event::Result(call.clone()))?;
        Ok(call)
    }

    async fn execute(
        &self,
        ready: &Ready,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
        stop: &Cancellation,
    ) -> ToolExit {
        let halt = tokio::time::timeout(ready.tool.rules.timeout, stop.requested())
            .map(drop)
            .boxed_local();
        ready
            .tool
            .backend
            .run(Job {
                arguments: &ready.arguments,
                secrets: &self.toolbox.secrets,
                stdout,
                stderr,
                halt,
            })
            .await
    }
}
