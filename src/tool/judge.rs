//! Applies the policy to prepared calls. It asks nobody and runs nothing.

use std::path::Path;
use std::rc::Rc;

use super::approval::{HiddenFiles, Policy, RuleCounts, Subject, Verdict};
use super::feedback;
use super::files::FileGuard;
use super::prepare::{PreparedCall, Ruling, ValidCall};
use super::toolbox::{Tool, Toolbox};
use crate::config::tools::{Action, Builtin, Rule, ToolLimits};
use crate::text::clip;
use crate::types::arguments::Arguments;
use crate::types::call::CallStatus;
use crate::types::message::ToolCall;

const MAX_CAUTIONS: usize = 10;
const MAX_CAUTION_COLUMNS: usize = 300;

/// A policy, and the tools that it is about.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub toolbox: &'a Toolbox,
    pub policy: &'a Policy,
}

impl<'a> Judge<'a> {
    pub fn verdict(&self, valid: &ValidCall, counts: &RuleCounts) -> Verdict<'a> {
        self.policy.verdict(&valid.subject(), counts)
    }

    /// Notes a call that runs, for the rules that count calls.
    pub fn count(&self, valid: &ValidCall, counts: &mut RuleCounts) {
        self.policy.count(&valid.subject(), counts);
    }

    /// Finds the files that a listing or a search must skip.
    pub fn hidden_files(&self, valid: &ValidCall, counts: &RuleCounts) -> HiddenFiles<'a> {
        let reads_files = valid.tool.builtin == Some(Builtin::SearchFiles);
        self.policy
            .hidden_files(&valid.subject(), reads_files, counts)
    }

    /// Finds the files that a rule keeps from any built-in that reads. No hint shows their names or
    /// their text.
    pub fn restricted_files(&self, counts: &RuleCounts) -> HiddenFiles<'a> {
        let reads = |tool: &&Rc<Tool>| tool.builtin.is_some_and(Builtin::is_read_only);
        let readers = self.toolbox.iter().filter(reads);
        let readers = Vec::from_iter(readers.chain(&self.policy.file_readers));
        self.policy.restricted_files(&readers, counts)
    }

    /// Notes a call that ran earlier in the conversation.
    pub fn count_earlier(&self, asked: &ToolCall, counts: &mut RuleCounts, files: &mut FileGuard) {
        let asked = &*self.toolbox.unwrap_call(asked);
        let tool = self.toolbox.callable(&asked.name);
        if let Some(tool) = tool
            && let Ok(valid) = ValidCall::new(tool, &asked.arguments, &self.toolbox.secrets)
        {
            files.note_paths(&valid);
            return self.count(&valid, counts);
        }
        // Its tool has changed or gone, but it still ran.
        let subject = Subject {
            tool: &asked.name,
            limits: &tool.map_or(ToolLimits::DEFAULT, |tool| tool.limits),
            arguments: &Arguments::parse(&asked.arguments).unwrap_or_default(),
            paths: &Default::default(),
            cwd: tool.map_or(Path::new("."), |tool| &tool.cwd),
            walked_input: None,
            written: None,
            command_inputs: None,
        };
        self.policy.count(&subject, counts);
    }

    /// Predicts the verdict on a call, assuming that the calls before it run, and counts it as run.
    /// Returns None if the call is not valid.
    pub fn predict_verdict(
        &self,
        prepared: &PreparedCall,
        counts: &mut RuleCounts,
    ) -> Option<Verdict<'a>> {
        let valid = prepared.valid.as_ref().ok()?;
        let verdict = self.verdict(valid, counts);
        let is_declined = matches!(prepared.ruling, Some(Ruling::Declined { .. }));
        if verdict.action != Action::Deny && !is_declined {
            self.count(valid, counts);
        }
        Some(verdict)
    }

    /// Notes in a call why it is asked about.
    pub fn explain(&self, prepared: &mut PreparedCall, rule: Option<&Rule>, counts: &RuleCounts) {
        let Ok(valid) = &prepared.valid else { return };
        let masker = &self.toolbox.secrets.review_masker;
        let cautions = self.policy.cautions(&valid.subject(), counts);
        let shortened =
            |text: &String| clip(&masker.masked(text), MAX_CAUTION_COLUMNS).into_owned();
        let approval = &mut prepared.call.approval;
        approval.rule = rule.map(Rule::name);
        approval.reason = rule.and_then(|rule| rule.reason.clone());
        approval.cautions = cautions.iter().take(MAX_CAUTIONS).map(shortened).collect();
    }

    /// Ends a call that is invalid, denied or declined, and leaves any other as it is.
    pub fn end_if_refused(&self, prepared: &mut PreparedCall, counts: &RuleCounts) {
        let verdict = match &prepared.valid {
            Ok(valid) => self.verdict(valid, counts),
            Err(told) => {
                let status = match told.as_str() {
                    feedback::COPY_NOT_RUN => CallStatus::Declined,
                    _ => CallStatus::Invalid,
                };
                prepared.call = prepared.call.clone().ended(status, told);
                return;
            }
        };
        let (by, reason) = match (verdict.action, verdict.decided_by, &prepared.ruling) {
            (Action::Deny, Some(by), _) => {
                (by, verdict.rule.and_then(|rule| rule.reason.as_deref()))
            }
            (_, _, Some(Ruling::Declined { by, reason })) => (*by, reason.as_deref()),
            _ => return,
        };
        let masker = &self.toolbox.secrets.masker;
        let told = masker.masked(&feedback::declined(by, reason));
        prepared.call = prepared.call.clone().ended(CallStatus::Declined, told);
        prepared.call.approval.decided_by = Some(by);
        if verdict.action == Action::Deny {
            prepared.call.approval.decided_by_name = None;
        }
        if verdict.action != Action::Allow {
            prepared.call.approval.rule = verdict.rule.map(Rule::name);
        }
    }
}
