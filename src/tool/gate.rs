//! The one way that a call gets run.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::Mutex;

use super::approval::{Approver, Occasion, Policy, RuleCounts, Sources, Verdict};
use super::backend::ToolExit;
use super::decide::Decider;
use super::errors;
use super::execute::{Execution, GateResult};
use super::feedback;
use super::files::{FileGuard, hints, lock_for};
use super::judge::Judge;
use super::prepare::{PreparedCall, ValidCall};
use super::step::Step;
use super::toolbox::Toolbox;
use crate::config::tools::Action;
use crate::process::OutputSink;
use crate::secrets::Masker;
use crate::types::call::{Call, CallStatus, DecidedBy, SeenText};
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::types::event::{Event, Sink};
use crate::types::message::{Message, ToolCall};

/// Approves and runs calls, whichever command they come from.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub toolbox: &'a Toolbox,
    pub policy: &'a Policy,
    /// Who is asked when the policy does not decide.
    pub approver: Option<&'a dyn Approver>,
    /// What the approver is told of the job.
    pub occasion: Occasion<'a>,
    /// A failed call ends the run, instead of being returned to the model.
    pub fail_on_error: bool,
    /// A server that cannot be restarted ends the run before the call starts, so that it can go on
    /// later. Otherwise the model is told.
    pub needs_servers: bool,
    /// Held by each call that may change local files, where concurrent runs must take turns.
    pub turn: Option<&'a Mutex<()>>,
}

/// Every call of a step as it now stands, in order, and why the step stopped early, if it did.
pub struct StepOutcome {
    pub results: Vec<GateResult>,
    pub ended: Result<()>,
}

impl<'a> Gate<'a> {
    /// The most read-only calls that run concurrently.
    pub const MAX_CONCURRENT_CALLS: usize = 16;

    /// Creates a gate with nobody to ask.
    pub fn new(toolbox: &'a Toolbox, policy: &'a Policy) -> Self {
        Self {
            toolbox,
            policy,
            approver: None,
            occasion: Occasion::default(),
            fail_on_error: false,
            needs_servers: false,
            turn: None,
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
            prepared.push(PreparedCall::new(&call, None, self.toolbox)?);
        }
        self.announce(&mut prepared, step)?;
        let outcome = self.run_calls(prepared, step).await;
        outcome.ended?;
        let mut counts = step.counts.borrow_mut();
        let mut calls = Vec::new();
        for GateResult { call, .. } in outcome.results {
            if self.policy.needs_results() {
                let is_ok = call.status == CallStatus::Ok;
                let output = call.result.output.clone().filter(|_| is_ok);
                let result = output.map(|text| Rc::new(Message::user(text)));
                let sources = Rc::make_mut(&mut counts.sources);
                sources.add_call(&call.name, call.arguments.clone(), result);
            }
            if let Some(files) = step.files {
                files.borrow_mut().seen.extend(&call.result.seen);
            }
            calls.push(call);
        }
        Ok(calls)
    }

    /// Tells the sink of each call, with the rule that is expected to ask about it.
    pub fn announce(&self, calls: &mut [PreparedCall], step: Step) -> Result<()> {
        let mut counts = step.counts.borrow().clone();
        let mut earlier = HashSet::new();
        for prepared in calls {
            prepared.refuse_if_copy(&mut earlier);
            if let Some(verdict) = self.judge().predict_verdict(prepared, &mut counts)
                && verdict.action == Action::Ask
            {
                self.judge().explain(prepared, verdict.rule, &counts);
            }
            step.sink.accept(&Event::Call(prepared.call.clone()))?;
        }
        Ok(())
    }

    /// Returns the calls as a dry run leaves them: ended if they could never run, and else pending.
    pub fn dry_run(&self, calls: Vec<PreparedCall>, counts: &RuleCounts) -> Vec<Call> {
        let mut counts = counts.clone();
        let mut predicted = Vec::new();
        for mut prepared in calls {
            self.judge().end_if_refused(&mut prepared, &counts);
            self.judge().predict_verdict(&prepared, &mut counts);
            predicted.push(prepared.call);
        }
        predicted
    }

    /// Returns what the policy says of a call on its own. Returns None if the call is not valid.
    pub fn verdict(&self, prepared: &PreparedCall) -> Option<Verdict<'a>> {
        self.verdict_after(&[], Sources::default(), prepared)
    }

    /// Returns what the policy says of a call once the `earlier` ones have run.
    pub fn verdict_after(
        &self,
        earlier: &[PreparedCall],
        sources: Sources,
        prepared: &PreparedCall,
    ) -> Option<Verdict<'a>> {
        let mut counts = RuleCounts::default();
        counts.sources = sources.into();
        for call in earlier {
            self.judge().count(call.valid.as_ref().ok()?, &mut counts);
        }
        self.judge().predict_verdict(prepared, &mut counts)
    }

    /// Notes a call that ran earlier in the conversation, for the rules and the file guard.
    pub fn count_earlier(&self, asked: &ToolCall, counts: &mut RuleCounts, files: &mut FileGuard) {
        self.judge().count_earlier(asked, counts, files);
    }

    /// Approves and runs the calls of one step. Consecutive read-only calls run concurrently.
    pub async fn run_calls(&self, mut calls: Vec<PreparedCall>, step: Step<'_>) -> StepOutcome {
        let mut results: Vec<_> = calls.iter().map(|_| None).collect();
        let mut ended = self.run_in_order(&mut calls, &mut results, step).await;
        if ended.is_err() {
            let concluded = self.conclude_refused(&mut calls, &mut results, step).await;
            ended = ended.and(concluded);
        }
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
        prepared: &mut PreparedCall,
        stdout: &dyn OutputSink,
        stderr: &dyn OutputSink,
        notes: &mut Vec<String>,
        sink: &dyn Sink,
        cancellation: &Cancellation,
    ) -> Result<ToolExit> {
        let counts = RefCell::default();
        if let Err(error) = self.refuse_denied(prepared) {
            self.judge().end_if_refused(prepared, &counts.borrow());
            sink.accept(&Event::Result(prepared.call.clone()))?;
            return Err(error);
        }
        let valid = match &prepared.valid {
            Ok(valid) => valid,
            Err(problem) => return Ok(ToolExit::Refused(problem.clone())),
        };
        valid.check_ready(&self.toolbox.secrets)?;
        let _lock = match cancellation.unless_stopped(lock_for(valid).map(Ok)).await? {
            Ok(lock) => lock,
            Err(problem) => return Ok(ToolExit::Errored(problem)),
        };
        let step = Step::new(&counts, sink, cancellation);
        let execution = Execution::new(&prepared.call, valid, self.judge(), step);
        let exit = execution.for_user(stdout, stderr, notes).await?;
        cancellation.check()?;
        Ok(exit)
    }

    /// Fails if a rule denies a call that the user named.
    pub fn refuse_denied(&self, prepared: &PreparedCall) -> Result<()> {
        if let Some(verdict) = self.verdict(prepared)
            && let (Action::Deny, Some(rule)) = (verdict.action, verdict.rule)
        {
            return Err(errors::denied(&prepared.call, rule));
        }
        Ok(())
    }

    fn judge(&self) -> Judge<'a> {
        Judge {
            toolbox: self.toolbox,
            policy: self.policy,
        }
    }

    async fn run_in_order(
        &self,
        calls: &mut [PreparedCall],
        results: &mut [Option<GateResult>],
        step: Step<'_>,
    ) -> Result<()> {
        let decider = Decider {
            judge: self.judge(),
            approver: self.approver,
            occasion: self.occasion,
            step,
        };
        // Copies end first, so that a run which is resumed halfway cannot take one for a new call.
        for (prepared, slot) in calls.iter_mut().zip(&mut *results) {
            if prepared.is_copy() {
                self.judge().end_if_refused(prepared, &step.counts.borrow());
                self.conclude(prepared, slot, step).await?;
            }
        }
        decider.decide_ahead(calls).await?;
        let mut start = 0;
        while start < calls.len() {
            let neighbours = calls[start..].iter().take_while(|call| call.is_read_only());
            let end = start + neighbours.count().max(1);
            for prepared in &mut calls[start..end] {
                step.cancellation.check()?;
                decider.decide(prepared).await?;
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

    /// Ends the refused calls of a step that has stopped, so that approving all waiting calls later
    /// does not undo a refusal.
    async fn conclude_refused(
        &self,
        calls: &mut [PreparedCall],
        results: &mut [Option<GateResult>],
        step: Step<'_>,
    ) -> Result<()> {
        for (prepared, slot) in calls.iter_mut().zip(results) {
            if slot.is_some() {
                continue;
            }
            // One that was let through is among the counts already.
            if prepared.call.status == CallStatus::Pending
                && prepared.call.approval.decided_by.is_none()
            {
                self.judge().end_if_refused(prepared, &step.counts.borrow());
            }
            if prepared.call.status != CallStatus::Pending {
                self.conclude(prepared, slot, step).await?;
            }
        }
        Ok(())
    }

    /// Runs calls that have been decided. Each is seen to its end, whatever becomes of the others.
    async fn run_together(
        &self,
        calls: &[PreparedCall],
        results: &mut [Option<GateResult>],
        step: Step<'_>,
    ) -> Result<()> {
        let runs = calls
            .iter()
            .zip(results)
            .map(|(call, result)| self.conclude(call, result, step));
        let mut running = stream::iter(runs).buffer_unordered(Self::MAX_CONCURRENT_CALLS);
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
        slot: &mut Option<GateResult>,
        step: Step<'_>,
    ) -> Result<()> {
        if slot.is_some() {
            return Ok(());
        }
        let call = &prepared.call;
        let mut result = match &prepared.valid {
            Ok(valid) if call.status == CallStatus::Pending => {
                step.cancellation.check()?;
                if self.needs_servers {
                    let connecting = valid.tool.backend.connect(&self.toolbox.secrets);
                    step.cancellation.unless_stopped(connecting).await?;
                }
                if valid.is_edited {
                    step.sink.accept(&Event::Call(call.clone()))?;
                }
                let mut result = self.execute(call, valid, step).await?;
                if result.call.status == CallStatus::Failed {
                    let restricted = self.judge().restricted_files(&step.counts.borrow());
                    let hint = hints::nearest_name(valid, &restricted);
                    result.call.result.note = hint.map(|text| self.masker().masked(&text));
                }
                result
            }
            _ => call.clone().into(),
        };
        if let Some(repeats) = step.loop_detector {
            let mut repeats = repeats.borrow_mut();
            let before = repeats.loop_length();
            repeats.note(&result.call);
            if repeats.loop_length() > before {
                result.call.result.note = repeats.loop_length().map(feedback::loop_note);
            }
        }
        let event = Event::Result(result.call.clone());
        *slot = Some(result);
        step.sink.accept(&event)
    }

    /// Runs an approved call, and notes what the model then knows of the files that it names.
    async fn execute(&self, call: &Call, valid: &ValidCall, step: Step<'_>) -> Result<GateResult> {
        let tool = &valid.tool;
        let is_local = tool.backend.is_command() || tool.builtin.is_some();
        let _turn = match self.turn.filter(|_| is_local && !tool.limits.read_only) {
            Some(turn) => Some(
                step.cancellation
                    .unless_stopped(turn.lock().map(Ok))
                    .await?,
            ),
            None => None,
        };
        let mut lock = step
            .cancellation
            .unless_stopped(lock_for(valid).map(Ok))
            .await?;
        // Another run may have written the file since this call was checked.
        if let (Ok(Some(_)), Some(files), Some(_)) = (&lock, step.files, &tool.diff) {
            lock = files.borrow().check(valid).and(lock);
        }
        if let Err(problem) = &lock {
            let told = feedback::invalid(problem, None, self.masker());
            return Ok(call.clone().ended(CallStatus::Invalid, told).into());
        }
        let execution = Execution::new(call, valid, self.judge(), step);
        let Some(files) = step.files.filter(|_| self.toolbox.replaces_files()) else {
            return execution.for_model().await;
        };
        // After an edit, the model knows the whole text only if it did before.
        let known_after = valid
            .written_path()
            .filter(|path| valid.tool.diff.is_some() || files.borrow().has_seen(path));
        let mut result = execution.for_model().await?;
        let call = &mut result.call;
        if valid.tool.writes_files() {
            if call.status == CallStatus::Ok {
                call.result
                    .seen
                    .extend(known_after.and_then(SeenText::written));
                files.borrow_mut().seen.extend(&call.result.seen);
            }
        } else if let Some(output) = &call.result.output {
            for path in valid.paths.values().flatten() {
                call.result.seen.extend(SeenText::shown(path, output));
            }
        }
        Ok(result)
    }

    fn check_failure(&self, call: &Call) -> Result<()> {
        let is_denied = call.status == CallStatus::Declined
            && matches!(
                call.approval.decided_by,
                Some(DecidedBy::Rule | DecidedBy::Option)
            );
        let has_failed = matches!(call.status, CallStatus::Failed | CallStatus::Timeout);
        if self.fail_on_error && (has_failed || is_denied) {
            return Err(errors::tool_failed(call));
        }
        Ok(())
    }
}
