//! The one way that a call gets run.

use std::cell::RefCell;

use futures_util::{StreamExt, stream};
use indexmap::IndexSet;

use super::approval::{Approver, Decision, Policy, Question, RuleCounts, Subject, Verdict};
use super::backend::ToolExit;
use super::execute::{CallResult, Execution};
use super::feedback;
use super::file_change::{self, file_change};
use super::prepare::{PreparedCall, Ruling, ValidCall};
use super::repeats::{Repeats, Repetition};
use super::toolbox::{ToolKind, Toolbox};
use crate::config::tools::{Action, Rule, ToolLimits};
use crate::process::{Linger, OutputSink};
use crate::secrets::Masker;
use crate::text::clip;
use crate::types::arguments::Arguments;
use crate::types::call::{Call, CallStatus, DecidedBy};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Event, Sink};
use crate::types::message::ToolCall;

/// Approves and runs calls, whichever command they come from.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub toolbox: &'a Toolbox,
    pub policy: &'a Policy,
    /// Who is asked when the policy does not decide.
    pub approver: Option<&'a dyn Approver>,
    /// A failed call ends the run, instead of being news for the model.
    pub fail_on_error: bool,
}

/// What the calls of one step share.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub counts: &'a RefCell<RuleCounts>,
    /// None if circles are not watched for.
    pub repeats: Option<&'a RefCell<Repeats>>,
    /// Whether what is cut from an output can be read back.
    pub keeps_output: bool,
    /// It hears of each call as it starts and ends.
    pub sink: &'a dyn Sink,
    pub cancellation: &'a Cancellation,
}

impl<'a> Step<'a> {
    /// A step outside a conversation of ours: no circle is watched for, and no output is kept.
    pub fn new(
        counts: &'a RefCell<RuleCounts>,
        sink: &'a dyn Sink,
        cancellation: &'a Cancellation,
    ) -> Self {
        Self {
            counts,
            repeats: None,
            keeps_output: false,
            sink,
            cancellation,
        }
    }
}

/// Every call of a step as it now stands, in order, and why the step stopped early, if it did.
pub struct StepOutcome {
    pub results: Vec<CallResult>,
    pub ended: Result<()>,
}

impl<'a> Gate<'a> {
    /// How many read-only calls run at once.
    pub const MOST_AT_ONCE: usize = 16;

    /// A gate with nobody to ask.
    pub fn new(toolbox: &'a Toolbox, policy: &'a Policy) -> Self {
        Self {
            toolbox,
            policy,
            approver: None,
            fail_on_error: false,
        }
    }

    pub fn masker(&self) -> &'a Masker {
        &self.toolbox.secrets.masker
    }

    /// Prepares, announces and runs the calls of a model that is not in our own loop.
    pub async fn handle(&self, calls: Vec<ToolCall>, step: Step<'_>) -> Result<Vec<Call>> {
        let mut prepared = Vec::new();
        for mut call in calls {
            self.toolbox.repair(&mut call);
            prepared.push(PreparedCall::new(&call, self.toolbox)?);
        }
        self.announce(&mut prepared, step)?;
        let outcome = self.run_calls(prepared, step).await;
        outcome.ended?;
        Ok(outcome
            .results
            .into_iter()
            .map(|result| result.call)
            .collect())
    }

    /// Tells the sink of each call, with the rule that is expected to decide it.
    pub fn announce(&self, calls: &mut [PreparedCall], step: Step) -> Result<()> {
        let mut counts = step.counts.borrow().clone();
        for prepared in calls {
            if let Some(verdict) = self.foresee(prepared, &mut counts) {
                prepared.call.rule = verdict.rule.map(Rule::name);
            }
            step.sink.accept(&Event::Call(prepared.call.clone()))?;
        }
        Ok(())
    }

    /// The calls as a dry run leaves them: ended if they could never run, and else pending.
    pub fn dry_run(&self, calls: Vec<PreparedCall>, counts: &RuleCounts) -> Vec<Call> {
        let mut counts = counts.clone();
        let mut foreseen = Vec::new();
        for mut prepared in calls {
            if let Some(verdict) = self.foresee(&prepared, &mut counts) {
                self.apply_refusal(&mut prepared, verdict);
            }
            foreseen.push(match prepared.valid {
                Ok(_) => prepared.call,
                Err(told) => prepared.call.ended(CallStatus::Invalid, told),
            });
        }
        foreseen
    }

    /// What the policy says of a call on its own. None if the call is not valid.
    pub fn verdict(&self, prepared: &PreparedCall) -> Option<Verdict<'a>> {
        self.foresee(prepared, &mut RuleCounts::default())
    }

    /// Notes a call that ran earlier in the conversation, for the rules that count such calls.
    pub fn count_earlier(&self, asked: &ToolCall, counts: &mut RuleCounts) {
        let tool = self.toolbox.get(&asked.name);
        let secrets = &self.toolbox.secrets;
        if let Some(Ok(valid)) = tool.map(|tool| ValidCall::new(tool, &asked.arguments, secrets)) {
            return self.policy.count(&valid.subject(), counts);
        }
        // Its tool has changed or gone, but it still ran.
        let subject = Subject {
            tool: &asked.name,
            limits: &tool.map_or(ToolLimits::DEFAULT, |tool| tool.limits),
            arguments: &Arguments::parse(&asked.arguments).unwrap_or_default(),
            paths: &Default::default(),
        };
        self.policy.count(&subject, counts);
    }

    /// Approves and runs the calls of one step. Neighbouring read-only calls run at once.
    pub async fn run_calls(&self, mut calls: Vec<PreparedCall>, step: Step<'_>) -> StepOutcome {
        let mut results: Vec<_> = calls.iter().map(|_| None).collect();
        let ended = self.run_in_order(&mut calls, &mut results, step).await;
        let results = results.into_iter().zip(calls);
        let results = results.map(|(result, prepared)| result.unwrap_or(prepared.call.into()));
        StepOutcome {
            results: results.collect(),
            ended,
        }
    }

    /// Runs a call that the user named, with its output going straight to the given sinks.
    pub async fn pass_through(
        &self,
        prepared: &PreparedCall,
        stdout: &dyn OutputSink,
        stderr: &dyn OutputSink,
        cancellation: &Cancellation,
    ) -> Result<ToolExit> {
        self.refuse_denied(prepared)?;
        let valid = match &prepared.valid {
            Ok(valid) => valid,
            Err(problem) => return Ok(ToolExit::Refused(problem.clone())),
        };
        self.check_ready(valid)?;
        let execution = Execution {
            call: &prepared.call,
            valid,
            toolbox: self.toolbox,
            cancellation,
        };
        let exit = execution.run(stdout, stderr, Linger::UntilClosed).await?;
        cancellation.check()?;
        Ok(exit)
    }

    /// Fails if a rule denies a call that the user named.
    pub fn refuse_denied(&self, prepared: &PreparedCall) -> Result<()> {
        let Some(Verdict {
            action: Action::Deny,
            rule: Some(rule),
            ..
        }) = self.verdict(prepared)
        else {
            return Ok(());
        };
        let message = format!(
            "{} denies this call of `{}`",
            rule.name(),
            prepared.call.name
        );
        let hint = rule
            .reason
            .as_deref()
            .unwrap_or("change the rule, if the call is meant");
        Err(Error::usage(ErrorKind::Denied, message).hint(hint))
    }

    async fn run_in_order(
        &self,
        calls: &mut [PreparedCall],
        results: &mut [Option<CallResult>],
        step: Step<'_>,
    ) -> Result<()> {
        self.decide_ahead(calls, step).await?;
        let mut start = 0;
        while start < calls.len() {
            let neighbours = calls[start..].iter().take_while(|call| call.is_read_only());
            let end = start + neighbours.count().max(1);
            for prepared in &mut calls[start..end] {
                step.cancellation.check()?;
                self.decide(prepared, step).await?;
            }
            self.run_together(&calls[start..end], &mut results[start..end], step)
                .await?;
            step.cancellation.check()?;
            for result in results[start..end].iter().flatten() {
                self.check_failure(&result.call)?;
            }
            start = end;
        }
        Ok(())
    }

    /// The verdict on a call if every call before it that may run does. It is counted likewise.
    fn foresee(&self, prepared: &PreparedCall, counts: &mut RuleCounts) -> Option<Verdict<'a>> {
        let valid = prepared.valid.as_ref().ok()?;
        let verdict = self.judge(valid, counts);
        let is_declined = matches!(prepared.ruling, Some(Ruling::Declined { .. }));
        if verdict.action != Action::Deny && !is_declined {
            self.policy.count(&valid.subject(), counts);
        }
        Some(verdict)
    }

    fn judge(&self, valid: &ValidCall, counts: &RuleCounts) -> Verdict<'a> {
        if matches!(valid.tool.kind, ToolKind::BuiltIn) {
            return Verdict {
                action: Action::Allow,
                decided_by: None,
                rule: None,
            };
        }
        self.policy.verdict(&valid.subject(), counts)
    }

    /// Unless a person is there to decide as the step goes, nothing of it runs until each of its
    /// calls is decided.
    async fn decide_ahead(&self, calls: &mut [PreparedCall], step: Step<'_>) -> Result<()> {
        let mut counts = step.counts.borrow().clone();
        let mut undecided = Vec::new();
        let mut cause = None;
        for prepared in calls {
            let Ok(valid) = &prepared.valid else { continue };
            let verdict = self.judge(valid, &counts);
            let is_open = verdict.action == Action::Ask
                && prepared.ruling.is_none()
                && repetition(prepared, step) == Repetition::Run;
            if is_open && let Some(approver) = self.available_approver() {
                if approver.role() == DecidedBy::Person {
                    return Ok(());
                }
                if cause.is_none() {
                    cause = self.ask(prepared, verdict.rule, approver, step).await?;
                }
            }
            self.foresee(prepared, &mut counts);
            if is_open && prepared.ruling.is_none() {
                undecided.push((&*prepared, verdict.rule));
            }
        }
        if undecided.is_empty() {
            Ok(())
        } else {
            Err(needs_approval(&undecided, cause))
        }
    }

    fn available_approver(&self) -> Option<&'a dyn Approver> {
        self.approver.filter(|approver| approver.is_available())
    }

    /// Settles whether a call runs, as things now stand. One that does not is ended.
    async fn decide(&self, prepared: &mut PreparedCall, step: Step<'_>) -> Result<()> {
        match repetition(prepared, step) {
            Repetition::Run => {}
            Repetition::Refuse => {
                prepared.call = prepared
                    .call
                    .clone()
                    .ended(CallStatus::Declined, feedback::NOT_REPEATED);
                return Ok(());
            }
            Repetition::EndTheRun => return Err(repeating(&prepared.call)),
        }
        loop {
            if let Ok(valid) = &mut prepared.valid
                && let Err(problem) = valid.refresh_paths()
            {
                prepared.valid = Err(feedback::invalid(&problem, None, self.masker()));
            }
            let valid = match &prepared.valid {
                Ok(valid) => valid,
                Err(told) => {
                    prepared.call = prepared.call.clone().ended(CallStatus::Invalid, told);
                    return Ok(());
                }
            };
            let verdict = self.judge(valid, &step.counts.borrow());
            prepared.call.rule = verdict.rule.map(Rule::name);
            let decided_by = match (verdict.action, &prepared.ruling) {
                (Action::Deny, _) | (_, Some(Ruling::Declined { .. })) => {
                    self.apply_refusal(prepared, verdict);
                    return Ok(());
                }
                (_, Some(Ruling::Approved(by))) => Some(*by),
                (Action::Allow, None) if valid.is_edited => Some(DecidedBy::Person),
                (Action::Allow, None) => verdict.decided_by,
                (Action::Ask, None) => {
                    let Some(approver) = self.available_approver() else {
                        return Err(needs_approval(&[(prepared, verdict.rule)], None));
                    };
                    if let Some(cause) = self.ask(prepared, verdict.rule, approver, step).await? {
                        return Err(needs_approval(&[(prepared, verdict.rule)], Some(cause)));
                    }
                    continue;
                }
            };
            self.check_ready(valid)?;
            self.policy
                .count(&valid.subject(), &mut step.counts.borrow_mut());
            prepared.call.decided_by = decided_by;
            return Ok(());
        }
    }

    /// Ends a call that is denied or declined, and leaves any other as it is.
    fn apply_refusal(&self, prepared: &mut PreparedCall, verdict: Verdict) {
        let (by, reason) = match (verdict, &prepared.ruling) {
            (
                Verdict {
                    action: Action::Deny,
                    decided_by: Some(by),
                    rule: Some(rule),
                },
                _,
            ) => (by, &rule.reason),
            (_, Some(Ruling::Declined { by, reason })) => (*by, reason),
            _ => return,
        };
        let told = self
            .masker()
            .masked(&feedback::declined(by, reason.as_deref()));
        prepared.call = prepared.call.clone().ended(CallStatus::Declined, told);
        prepared.call.decided_by = Some(by);
    }

    /// Asks until the call has a ruling, or has been edited and must be judged again. If the
    /// approver does not decide, returns why.
    async fn ask(
        &self,
        prepared: &mut PreparedCall,
        rule: Option<&Rule>,
        approver: &dyn Approver,
        step: Step<'_>,
    ) -> Result<Option<String>> {
        let secrets = &self.toolbox.secrets;
        let by = approver.role();
        let change_now = |prepared: &PreparedCall| file_change(prepared.valid.as_ref().ok()?);
        let mut draft = prepared.call.arguments.text().to_owned();
        let mut problem = None;
        loop {
            let change = change_now(prepared);
            let shown = change
                .as_ref()
                .map(|change| file_change::masked(change, secrets));
            let content_input = change.as_ref().map(|change| change.content_input.as_str());
            let valid = prepared.valid.as_ref().ok();
            let outline = valid.and_then(|valid| valid.outline(content_input, secrets));
            let question = Question {
                call: &prepared.call,
                outline: outline.as_ref(),
                rule,
                change: shown.as_ref(),
                draft: &draft,
                problem: problem.as_deref(),
            };
            match approver.ask(question, step.cancellation).await? {
                Decision::Approve | Decision::Always if change_now(prepared) != change => {
                    problem = Some("The file has changed since it was shown.".to_owned());
                    continue;
                }
                Decision::Approve => prepared.ruling = Some(Ruling::Approved(by)),
                Decision::Always => {
                    self.policy.always_allow(&prepared.call.name);
                    prepared.ruling = Some(Ruling::Approved(by));
                }
                Decision::Decline(reason) => {
                    prepared.ruling = Some(Ruling::Declined { by, reason })
                }
                Decision::Edit(arguments) => {
                    if let Err(cause) = prepared.edit(&arguments, secrets) {
                        problem = Some(format!("The edit was not taken: {cause}"));
                        draft = arguments;
                        continue;
                    }
                }
                Decision::Undecided(cause) => return Ok(Some(cause)),
            }
            return Ok(None);
        }
    }

    fn check_ready(&self, valid: &ValidCall) -> Result<()> {
        valid
            .tool
            .backend
            .check_ready(&self.toolbox.secrets)
            .map_err(|mut error| {
                error.message = format!("`{}` cannot run: {}", valid.tool.name(), error.message);
                error
            })
    }

    /// Runs calls that have been decided. Each is seen to its end, whatever becomes of the others.
    async fn run_together(
        &self,
        calls: &[PreparedCall],
        results: &mut [Option<CallResult>],
        step: Step<'_>,
    ) -> Result<()> {
        let runs = calls
            .iter()
            .zip(results)
            .map(|(call, result)| self.conclude(call, result, step));
        let mut running = stream::iter(runs).buffer_unordered(Self::MOST_AT_ONCE);
        let mut ended = Ok(());
        while let Some(next) = running.next().await {
            ended = ended.and(next);
        }
        ended
    }

    /// Runs a call unless it has ended already, and reports its result.
    async fn conclude(
        &self,
        prepared: &PreparedCall,
        slot: &mut Option<CallResult>,
        step: Step<'_>,
    ) -> Result<()> {
        let call = &prepared.call;
        let mut result = match &prepared.valid {
            Ok(valid) if call.status == CallStatus::Pending => {
                step.cancellation.check()?;
                if valid.is_edited {
                    step.sink.accept(&Event::Call(call.clone()))?;
                }
                let execution = Execution {
                    call,
                    valid,
                    toolbox: self.toolbox,
                    cancellation: step.cancellation,
                };
                execution.for_model(step.sink, step.keeps_output).await?
            }
            _ => call.clone().into(),
        };
        if let Some(repeats) = step.repeats {
            let mut repeats = repeats.borrow_mut();
            let before = repeats.circle_length();
            repeats.note(&result.call);
            if repeats.circle_length() > before {
                result.call.note = repeats.circle_length().map(feedback::circling);
            }
        }
        let event = Event::Result(result.call.clone());
        *slot = Some(result);
        step.sink.accept(&event)
    }

    fn check_failure(&self, call: &Call) -> Result<()> {
        if !self.fail_on_error || !matches!(call.status, CallStatus::Failed | CallStatus::Timeout) {
            return Ok(());
        }
        let output = call.output.as_deref().unwrap_or_default();
        let cause = output.lines().next().unwrap_or_default();
        let message = format!("the tool `{}` failed: {cause}", call.name);
        Err(Error::failed(ErrorKind::ToolFailed, message))
    }
}

/// Whether a call is one more round of a circle. A read or a `repeatable` tool may be polled.
fn repetition(prepared: &PreparedCall, step: Step) -> Repetition {
    let may_repeat =
        |valid: &ValidCall| valid.tool.limits.read_only || valid.tool.limits.repeatable;
    match step.repeats {
        Some(repeats) if !prepared.valid.as_ref().is_ok_and(may_repeat) => {
            repeats.borrow().judge(&prepared.call)
        }
        _ => Repetition::Run,
    }
}

fn repeating(call: &Call) -> Error {
    let name = clip(&call.name, 100);
    let message = format!("the model is going in circles: it keeps making one call of `{name}`");
    Error::limit(ErrorKind::Repeating, message)
        .hint("say more in the prompt, or try another model")
        .hint("if the call is meant to be repeated, give its tool `repeatable = true`")
}

/// The error for calls that wait, each with the rule that asked. `cause` is the approver's fault.
fn needs_approval(waiting: &[(&PreparedCall, Option<&Rule>)], cause: Option<String>) -> Error {
    let mut names = IndexSet::new();
    let mut allowable = IndexSet::new();
    let mut hints = IndexSet::new();
    for (prepared, rule) in waiting {
        let name = prepared.call.name.as_str();
        names.insert(name);
        if let Some(rule) = rule {
            let reason = rule.reason.as_ref().map(|reason| format!(": {reason}"));
            let reason = reason.unwrap_or_default();
            hints.insert(format!(
                "the rule at {} asks about `{name}`{reason}",
                rule.name()
            ));
            continue;
        }
        allowable.insert(name);
        if prepared
            .valid
            .as_ref()
            .is_ok_and(|valid| !valid.tool.limits.confirm)
        {
            let hint = "`confirm = false` counts once you have read the file and run \
                `atlas-tools trust`";
            hints.insert(hint.to_owned());
        }
    }
    let names = Vec::from_iter(names).join(",");
    let cause = cause.unwrap_or("there is nobody to ask".into());
    let message = format!("`{}` needs approval, and {cause}", clip(&names, 200));
    let mut error = Error::new(Status::NeedsApproval, ErrorKind::NeedsApproval, message);
    if !allowable.is_empty() {
        let names = Vec::from_iter(allowable).join(",");
        error = error.hint(format!(
            "approve it with --allow {names}, or every tool with --yes"
        ));
    }
    error.hints.extend(hints);
    error
}
