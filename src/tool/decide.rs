//! Decides whether each call of a step runs: by the policy, or else by asking.

use super::approval::{Approver, Decision, Occasion, Question};
use super::errors::{self, Waiting};
use super::feedback;
use super::files::hints;
use super::judge::Judge;
use super::loop_detector::Repetition;
use super::prepare::{PreparedCall, Ruling, ValidCall};
use super::step::Step;
use crate::config::tools::{Action, Rule};
use crate::types::call::{CallStatus, DecidedBy};
use crate::types::error::Result;

/// Decides the calls of one step.
pub struct Decider<'a> {
    pub judge: Judge<'a>,
    /// None if there is nobody to ask.
    pub approver: Option<&'a dyn Approver>,
    pub occasion: Occasion<'a>,
    pub step: Step<'a>,
}

impl Decider<'_> {
    /// Fails unless every call is decided, so that no step is left half run. A person is not
    /// asked ahead, since they decide as the step goes.
    pub async fn decide_ahead(&self, calls: &mut [PreparedCall]) -> Result<()> {
        self.check_ready(calls)?;
        // What a later write would find depends on the calls before it.
        if let Some(first_write) = calls.iter_mut().find(|call| !call.is_read_only()) {
            self.check_write(first_write);
        }
        let mut counts = self.step.counts.borrow().clone();
        let mut undecided = Vec::new();
        let mut cause = None;
        for prepared in calls {
            let Ok(valid) = &prepared.valid else { continue };
            let verdict = self.judge.verdict(valid, &counts);
            let is_open = verdict.action == Action::Ask
                && prepared.ruling.is_none()
                && self.repetition(prepared) == Repetition::Run;
            if is_open && let Some(approver) = self.available_approver() {
                if approver.role() == DecidedBy::Person {
                    return Ok(());
                }
                if cause.is_none() {
                    cause = self.ask(prepared, verdict.rule, approver).await?;
                }
            }
            self.judge.predict_verdict(prepared, &mut counts);
            if is_open && prepared.ruling.is_none() {
                undecided.push(self.waiting(prepared, verdict.rule));
            }
        }
        if undecided.is_empty() {
            return Ok(());
        }
        Err(errors::needs_approval(&undecided, cause))
    }

    /// Decides whether a call runs, given the calls so far. One that does not is ended.
    pub async fn decide(&self, prepared: &mut PreparedCall) -> Result<()> {
        match self.repetition(prepared) {
            Repetition::Run => {}
            Repetition::Refuse => {
                let call = prepared.call.clone();
                prepared.call = call.ended(CallStatus::Declined, feedback::NOT_REPEATED);
                return Ok(());
            }
            Repetition::EndRun => return Err(errors::repeating(&prepared.call)),
        }
        let secrets = &self.judge.toolbox.secrets;
        let counts = self.step.counts;
        // After each answer the call is judged again, since it may have been edited.
        loop {
            prepared.refresh_paths(secrets)?;
            self.check_write(prepared);
            self.judge.end_if_refused(prepared, &counts.borrow());
            let (Ok(valid), CallStatus::Pending) = (&prepared.valid, prepared.call.status) else {
                return Ok(());
            };
            let verdict = self.judge.verdict(valid, &counts.borrow());
            prepared.call.approval.rule = verdict.rule.map(Rule::name);
            let decided_by = match (&prepared.ruling, verdict.action) {
                (Some(Ruling::Approved(by)), _) => Some(*by),
                (None, Action::Allow) if valid.is_edited => Some(DecidedBy::Person),
                (None, Action::Allow) => verdict.decided_by,
                _ => {
                    self.ask_or_stop(prepared, verdict.rule).await?;
                    continue;
                }
            };
            valid.check_ready(secrets)?;
            self.judge.count(valid, &mut counts.borrow_mut());
            if let Some(files) = self.step.files {
                files.borrow_mut().note_paths(valid);
            }
            prepared.call.approval.decided_by = decided_by;
            return Ok(());
        }
    }

    /// Refuses a write that would lose text, or an edit that cannot be made, so that nobody is asked
    /// about it. A denial comes first, so that it tells nothing of the file.
    fn check_write(&self, prepared: &mut PreparedCall) {
        let (Some(files), Ok(valid)) = (self.step.files, &prepared.valid) else {
            return;
        };
        if !valid.tool.writes_files() || matches!(prepared.ruling, Some(Ruling::Declined { .. })) {
            return;
        }
        let counts = self.step.counts.borrow();
        let action = self.judge.verdict(valid, &counts).action;
        let files = files.borrow();
        if action == Action::Deny {
            return;
        }
        let Err(problem) = files.check(valid) else {
            return;
        };
        let secrets = &self.judge.toolbox.secrets;
        let restricted = self.judge.restricted_files(&counts);
        // Lines are shown only where that reads nothing without approval.
        let may_show = |path: &&_| {
            !restricted.contains(path) && (action == Action::Allow || files.has_seen(path))
        };
        let readable = valid.written_path().filter(may_show);
        let hint = hints::nearest_name(valid, &restricted)
            .or_else(|| hints::nearest_lines(valid, readable?, secrets));
        let mut told = feedback::invalid(&problem, None, &secrets.masker);
        if let Some(hint) = hint {
            told += &format!("\n{}", secrets.masker.masked(&hint));
        }
        prepared.valid = Err(told);
    }

    /// Fails if a call that may run lacks a variable, before anyone is asked or anything runs.
    fn check_ready(&self, calls: &[PreparedCall]) -> Result<()> {
        for prepared in calls {
            if let Ok(valid) = &prepared.valid
                && !matches!(prepared.ruling, Some(Ruling::Declined { .. }))
                && self.judge.verdict(valid, &self.step.counts.borrow()).action != Action::Deny
            {
                valid.check_ready(&self.judge.toolbox.secrets)?;
            }
        }
        Ok(())
    }

    fn available_approver(&self) -> Option<&dyn Approver> {
        self.approver.filter(|approver| approver.is_available())
    }

    async fn ask_or_stop(&self, prepared: &mut PreparedCall, rule: Option<&Rule>) -> Result<()> {
        let mut cause = None;
        if let Some(approver) = self.available_approver() {
            cause = self.ask(prepared, rule, approver).await?;
            if cause.is_none() {
                return Ok(());
            }
        }
        Err(errors::needs_approval(
            &[self.waiting(prepared, rule)],
            cause,
        ))
    }

    /// Asks until the call has a ruling, or has been edited and must be judged again. If the
    /// approver does not decide, returns why.
    async fn ask(
        &self,
        prepared: &mut PreparedCall,
        rule: Option<&Rule>,
        approver: &dyn Approver,
    ) -> Result<Option<String>> {
        let secrets = &self.judge.toolbox.secrets;
        let by = approver.role();
        let change_now = |prepared: &PreparedCall| prepared.valid.as_ref().ok()?.file_write()?.ok();
        let mut draft = prepared.call.arguments.text().to_owned();
        let mut problem = None;
        prepared.call.approval.decided_by_name = None;
        self.judge
            .explain(prepared, rule, &self.step.counts.borrow());
        loop {
            let change = change_now(prepared);
            let valid = prepared.valid.as_ref().ok();
            let shown = change
                .as_ref()
                .zip(valid)
                .map(|(write, valid)| write.masked(valid.written_inputs(), secrets));
            let diffed_inputs = shown.as_ref().map_or(&[][..], |shown| &shown.inputs);
            let outline = valid.and_then(|valid| valid.outline(diffed_inputs, secrets));
            let question = Question {
                call: &prepared.call,
                occasion: self.occasion,
                masker: &secrets.masker,
                outline: outline.as_ref(),
                rule,
                change: shown.as_ref(),
                draft: &draft,
                problem: problem.as_deref(),
            };
            match approver.ask(question, self.step.cancellation).await? {
                Decision::Approve | Decision::ApproveAs(_) | Decision::Always
                    if change_now(prepared) != change =>
                {
                    problem = Some("The file has changed since it was shown.".to_owned());
                    continue;
                }
                Decision::Approve => prepared.ruling = Some(Ruling::Approved(by)),
                Decision::ApproveAs(name) => {
                    prepared.call.approval.decided_by_name = Some(name);
                    prepared.ruling = Some(Ruling::Approved(by));
                }
                Decision::Always => {
                    self.judge.policy.always_allow(&prepared.call.name);
                    prepared.ruling = Some(Ruling::Approved(by));
                }
                Decision::Decline(reason) => {
                    prepared.ruling = Some(Ruling::Declined { by, reason });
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

    /// Applies loop detection to a call. A read or a `repeatable` tool may be polled.
    fn repetition(&self, prepared: &PreparedCall) -> Repetition {
        let may_repeat =
            |valid: &ValidCall| valid.tool.limits.read_only || valid.tool.limits.repeatable;
        match self.step.loop_detector {
            Some(repeats) if !prepared.valid.as_ref().is_ok_and(may_repeat) => {
                repeats.borrow().judge(&prepared.call)
            }
            _ => Repetition::Run,
        }
    }

    fn waiting<'a>(&self, prepared: &PreparedCall, rule: Option<&'a Rule>) -> Waiting<'a> {
        let name = &prepared.call.name;
        let awaits_trust =
            |valid: &ValidCall| self.judge.policy.awaits_trust(name, &valid.tool.limits);
        Waiting {
            tool: name.clone(),
            cautions: prepared.call.approval.cautions.clone(),
            rule,
            lacks_trust: prepared.valid.as_ref().is_ok_and(awaits_trust),
        }
    }
}
