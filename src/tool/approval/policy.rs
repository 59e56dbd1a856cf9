//! The verdict on a call: a pure function of the call, the rules and the calls so far.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use globset::GlobSet;
use indexmap::IndexSet;

use super::conditions::{PathCondition, Subject, holds, unsourced};
use super::settings_files::SettingsFiles;
use super::sources::Sources;
use crate::config::tools::{Action, Condition, Rule, ToolLimits, ValueSource};
use crate::tool::Tool;
use crate::tool::paths::ResolvedPath;
use crate::types::call::DecidedBy;

/// What the options allow.
#[derive(Clone, Default)]
pub struct Grants {
    pub everything: bool,
    pub tools: GlobSet,
    pub read_only: bool,
}

/// The rules of the files and of `--deny`, and what the options allow.
#[derive(Default)]
pub struct Policy {
    pub rules: Vec<Rc<Rule>>,
    /// The `read_file` built-ins, offered or not. A search skips what the rules keep from them.
    pub file_readers: Vec<Rc<Tool>>,
    pub settings: SettingsFiles,
    grants: Grants,
    /// The tools for which a person has answered "always".
    always: RefCell<HashSet<String>>,
}

/// What the policy says of a call.
#[derive(Clone, Copy)]
pub struct Verdict<'a> {
    pub action: Action,
    /// None if someone is to be asked.
    pub decided_by: Option<DecidedBy>,
    pub rule: Option<&'a Rule>,
}

/// What the rules need to know of the calls that have run in a conversation.
#[derive(Clone, Default)]
pub struct RuleCounts {
    /// For each rule's index, how many of those calls it matches.
    matching: HashMap<usize, u32>,
    /// The rules whose `after` is met.
    triggered: HashSet<usize>,
    /// As they stood when this step began.
    pub sources: Rc<Sources>,
}

/// The files that a built-in must leave out of a listing or a search.
#[derive(Default)]
pub struct HiddenFiles<'a> {
    /// For each rule, its condition on the path, or None if it holds for every file.
    conditions: Vec<Option<PathCondition<'a>>>,
}

impl HiddenFiles<'_> {
    /// Returns whether a rule keeps this file from the call.
    pub fn contains(&self, path: &ResolvedPath) -> bool {
        let mut conditions = self.conditions.iter();
        conditions.any(|condition| condition.as_ref().is_none_or(|it| it.matches(path)))
    }
}

impl Policy {
    pub fn new(rules: Vec<Rc<Rule>>, grants: Grants) -> Self {
        Self {
            rules,
            grants,
            ..Self::default()
        }
    }

    /// Judges a call. `deny` beats `ask`, which beats all that allows, in any order.
    pub fn verdict(&self, call: &Subject, counts: &RuleCounts) -> Verdict<'_> {
        if call.limits.is_internal {
            return Verdict {
                action: Action::Allow,
                decided_by: None,
                rule: None,
            };
        }
        let mut strictest: Option<&Rule> = None;
        for (index, rule) in self.rules.iter().enumerate() {
            let is_stricter = strictest.is_none_or(|other| rule.action > other.action);
            if is_stricter && is_due(rule, index, counts) && matches(rule, call, counts) {
                strictest = Some(rule);
            }
        }
        if self.changes_settings(call) && strictest.is_none_or(|rule| rule.action == Action::Allow)
        {
            return Verdict {
                action: Action::Ask,
                decided_by: None,
                rule: None,
            };
        }
        let Some(rule) = strictest else {
            let decided_by = self.standing_approval(call.tool, call.limits);
            let action = if decided_by.is_some() {
                Action::Allow
            } else {
                Action::Ask
            };
            return Verdict {
                action,
                decided_by,
                rule: None,
            };
        };
        let decided_by = match (rule.action, &rule.location) {
            (Action::Ask, _) => None,
            (_, Some(_)) => Some(DecidedBy::Rule),
            (_, None) => Some(DecidedBy::Option),
        };
        Verdict {
            action: rule.action,
            decided_by,
            rule: Some(rule),
        }
    }

    pub fn changes_settings(&self, call: &Subject) -> bool {
        call.written
            .is_some_and(|path| self.settings.contains(&path.absolute))
    }

    /// Lists what whoever is asked about a call should know, beside the rule that asks.
    pub fn cautions(&self, call: &Subject, counts: &RuleCounts) -> IndexSet<String> {
        let mut cautions = IndexSet::new();
        if self.changes_settings(call) {
            cautions
                .insert("it would change the tools or their rules, which always asks".to_owned());
        }
        for (index, rule) in self.rules.iter().enumerate() {
            if is_due(rule, index, counts) && covers_tool(rule, call.tool, call.limits) {
                let values = rule
                    .args
                    .iter()
                    .flat_map(|it| unsourced(it, call, &counts.sources));
                cautions.extend(values);
            }
        }
        cautions
    }

    /// Finds the files that the `deny` and `ask` rules keep from a call that walks folders. If it
    /// `reads_files`, those of the rules for `read_file` count too.
    pub fn hidden_files(
        &self,
        call: &Subject,
        reads_files: bool,
        counts: &RuleCounts,
    ) -> HiddenFiles<'_> {
        let mut hidden = HiddenFiles::default();
        let Some(walked_input) = call.walked_input else {
            return hidden;
        };
        for (index, rule) in self.rules.iter().enumerate() {
            // A rule that holds for the call itself has been answered by whoever approved it.
            if rule.action == Action::Allow
                || !is_due(rule, index, counts)
                || matches(rule, call, counts)
            {
                continue;
            }
            let on_input = |input: &str, cwd: &Path| {
                let condition = rule.args.iter().find(|it| it.input == input)?;
                Some(PathCondition::new(
                    condition,
                    cwd,
                    rule.action,
                    &counts.sources,
                ))
            };
            let mut others = rule.args.iter().filter(|it| it.input != walked_input);
            if rule.tool.is_match(call.tool)
                && others.all(|it| holds(it, call, rule.action, &counts.sources))
            {
                hidden.conditions.push(on_input(walked_input, call.cwd));
            }
            for reader in &self.file_readers {
                let is_about_files = rule.args.iter().all(|it| it.input == "path");
                if reads_files && is_about_files && rule.tool.is_match(reader.name()) {
                    hidden.conditions.push(on_input("path", &reader.cwd));
                }
            }
        }
        hidden
    }

    /// Finds the files that some `deny` or `ask` rule keeps from one of the `readers`.
    pub fn restricted_files(&self, readers: &[&Rc<Tool>], counts: &RuleCounts) -> HiddenFiles<'_> {
        let mut hidden = HiddenFiles::default();
        for (index, rule) in self.rules.iter().enumerate() {
            if rule.action == Action::Allow || !is_due(rule, index, counts) {
                continue;
            }
            let mut conditions = rule.args.iter();
            let on_path = conditions.find(|it| matches!(it.input.as_str(), "path" | "paths"));
            for reader in readers.iter().filter(|it| rule.tool.is_match(it.name())) {
                let condition = on_path
                    .map(|it| PathCondition::new(it, &reader.cwd, rule.action, &counts.sources));
                hidden.conditions.push(condition);
            }
        }
        hidden
    }

    /// Notes a call that runs, for the rules with `after` or `after_calls`.
    pub fn count(&self, call: &Subject, counts: &mut RuleCounts) {
        if call.limits.is_internal {
            return;
        }
        for (index, rule) in self.rules.iter().enumerate() {
            if let Some(after) = &rule.after
                && after.is_match(call.tool)
            {
                counts.triggered.insert(index);
            }
            if rule.after_calls.is_some() && matches(rule, call, counts) {
                *counts.matching.entry(index).or_default() += 1;
            }
        }
    }

    /// Returns whether any rule looks for values in the results of tools.
    pub fn needs_results(&self) -> bool {
        let conditions = self.rules.iter().flat_map(|rule| &rule.args);
        let mut sources = conditions.flat_map(Condition::sources);
        sources.any(|source| matches!(source, ValueSource::Tools(_)))
    }

    /// Returns whether any rule depends on the calls so far.
    pub fn has_memory(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.after.is_some() || rule.after_calls.is_some())
    }

    /// Returns the rules that may apply to some call of a tool.
    pub fn rules_for(&self, tool: &str, limits: &ToolLimits) -> Vec<&Rule> {
        let rules = self.rules.iter().map(Rc::as_ref);
        rules
            .filter(|rule| covers_tool(rule, tool, limits))
            .collect()
    }

    /// Returns what happens to a tool's calls when none of its rules' conditions is met.
    pub fn usual_action(&self, tool: &str, limits: &ToolLimits) -> Action {
        let rules = self.rules_for(tool, limits);
        let unconditional = rules.iter().filter(|rule| rule.is_unconditional());
        match unconditional.map(|rule| rule.action).max() {
            Some(action) => action,
            None if self.standing_approval(tool, limits).is_some() => Action::Allow,
            None => Action::Ask,
        }
    }

    /// Returns whether some call of a tool could run with nobody asked.
    pub fn may_run_unasked(&self, tool: &str, limits: &ToolLimits) -> bool {
        let rules = self.rules_for(tool, limits);
        let is_allowed = self.standing_approval(tool, limits).is_some()
            || rules.iter().any(|rule| rule.action == Action::Allow);
        is_allowed && !self.always_stops(tool, limits)
    }

    /// Returns the `allow` rules for a tool that count only once their file and the tool's are
    /// trusted.
    pub fn rules_awaiting_trust(&self, tool: &str, limits: &ToolLimits) -> Vec<&Rule> {
        let rules = self.rules.iter().map(Rc::as_ref);
        rules
            .filter(|rule| rule.tool.is_match(tool) && !covers_tool(rule, tool, limits))
            .collect()
    }

    /// Returns whether trusting the files would let calls of a tool run unasked that now ask.
    pub fn awaits_trust(&self, tool: &str, limits: &ToolLimits) -> bool {
        let needs_nobody = !limits.confirm || (self.grants.read_only && limits.read_only);
        let would_be_allowed = (needs_nobody && !limits.is_trusted)
            || !self.rules_awaiting_trust(tool, limits).is_empty();
        would_be_allowed && !self.always_stops(tool, limits)
    }

    /// Lets a tool run unasked from now on, where no rule asks.
    pub fn always_allow(&self, tool: &str) {
        self.always.borrow_mut().insert(tool.to_owned());
    }

    /// Returns whether a rule asks about or denies every call of a tool.
    fn always_stops(&self, tool: &str, limits: &ToolLimits) -> bool {
        let stops_all = |rule: &Rule| rule.action != Action::Allow && rule.is_unconditional();
        self.rules_for(tool, limits).into_iter().any(stops_all)
    }

    /// Returns who has approved every call of a tool, if anyone has.
    fn standing_approval(&self, tool: &str, limits: &ToolLimits) -> Option<DecidedBy> {
        if limits.is_trusted && !limits.confirm {
            return Some(DecidedBy::File);
        }
        let is_harmless = self.grants.read_only && limits.is_trusted && limits.read_only;
        if self.grants.everything || self.grants.tools.is_match(tool) || is_harmless {
            return Some(DecidedBy::Option);
        }
        self.always
            .borrow()
            .contains(tool)
            .then_some(DecidedBy::Person)
    }
}

/// Returns whether the calls so far have met the rule's `after` and `after_calls`.
fn is_due(rule: &Rule, index: usize, counts: &RuleCounts) -> bool {
    let calls = counts.matching.get(&index).copied().unwrap_or(0);
    (rule.after.is_none() || counts.triggered.contains(&index))
        && calls >= rule.after_calls.unwrap_or(0)
}

/// Returns whether a rule applies to a tool. An `allow` needs both of their files to be trusted.
fn covers_tool(rule: &Rule, tool: &str, limits: &ToolLimits) -> bool {
    let counts = match rule.action {
        Action::Allow => rule.origin.is_trusted() && limits.is_trusted,
        Action::Ask => !limits.is_mocked,
        Action::Deny => true,
    };
    counts && rule.tool.is_match(tool)
}

fn matches(rule: &Rule, call: &Subject, counts: &RuleCounts) -> bool {
    covers_tool(rule, call.tool, call.limits)
        && rule
            .args
            .iter()
            .all(|condition| holds(condition, call, rule.action, &counts.sources))
}
