//! The verdict on a call: a pure function of the call, the rules and the calls so far.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use globset::GlobSet;
use serde_json::Value;

use crate::config::tools::{Action, Condition, Rule, ToolLimits, ValuePattern};
use crate::tool::paths::ResolvedPath;
use crate::types::arguments::{Arguments, Json};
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
    grants: Grants,
    /// The tools for which a person has answered "always".
    always: RefCell<HashSet<String>>,
}

/// A valid call, as the rules see it.
pub struct Subject<'a> {
    pub tool: &'a str,
    pub limits: &'a ToolLimits,
    /// With the defaults filled in.
    pub arguments: &'a Arguments,
    /// For each `path` input, where each of its values leads.
    pub paths: &'a HashMap<String, Vec<ResolvedPath>>,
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
    /// By the index of a rule, how many of those calls it matches.
    matching: HashMap<usize, u32>,
    /// The rules whose `after` is met.
    triggered: HashSet<usize>,
}

impl Policy {
    pub fn new(rules: Vec<Rc<Rule>>, grants: Grants) -> Self {
        Self {
            rules,
            grants,
            always: RefCell::default(),
        }
    }

    /// `deny` beats `ask`, which beats all that allows. The order of the rules does not matter.
    pub fn verdict(&self, call: &Subject, counts: &RuleCounts) -> Verdict<'_> {
        let mut strictest: Option<&Rule> = None;
        for (index, rule) in self.rules.iter().enumerate() {
            let is_stricter = strictest.is_none_or(|other| rule.action > other.action);
            if is_stricter && is_due(rule, index, counts) && matches(rule, call) {
                strictest = Some(rule);
            }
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

    /// Notes a call that runs, for the rules with `after` or `after_calls`.
    pub fn count(&self, call: &Subject, counts: &mut RuleCounts) {
        for (index, rule) in self.rules.iter().enumerate() {
            if rule
                .after
                .as_ref()
                .is_some_and(|after| after.is_match(call.tool))
            {
                counts.triggered.insert(index);
            }
            if rule.after_calls.is_some() && matches(rule, call) {
                *counts.matching.entry(index).or_default() += 1;
            }
        }
    }

    /// Whether any rule depends on the calls so far.
    pub fn has_memory(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.after.is_some() || rule.after_calls.is_some())
    }

    /// The rules that may apply to some call of a tool.
    pub fn rules_for(&self, tool: &str, limits: &ToolLimits) -> Vec<&Rule> {
        let rules = self.rules.iter().map(Rc::as_ref);
        rules
            .filter(|rule| covers_tool(rule, tool, limits))
            .collect()
    }

    /// What happens to a tool's calls when none of its rules' conditions is met.
    pub fn usual_action(&self, tool: &str, limits: &ToolLimits) -> Action {
        let rules = self.rules_for(tool, limits);
        let unconditional = rules.iter().filter(|rule| rule.is_unconditional());
        match unconditional.map(|rule| rule.action).max() {
            Some(action) => action,
            None if self.standing_approval(tool, limits).is_some() => Action::Allow,
            None => Action::Ask,
        }
    }

    /// Whether some call of a tool could run with nobody asked.
    pub fn may_run_unasked(&self, tool: &str, limits: &ToolLimits) -> bool {
        let rules = self.rules_for(tool, limits);
        let always_stops = |rule: &&Rule| rule.action != Action::Allow && rule.is_unconditional();
        let is_allowed = self.standing_approval(tool, limits).is_some()
            || rules.iter().any(|rule| rule.action == Action::Allow);
        is_allowed && !rules.iter().any(always_stops)
    }

    /// Lets a tool run unasked from now on, where no rule asks.
    pub fn always_allow(&self, tool: &str) {
        self.always.borrow_mut().insert(tool.to_owned());
    }

    /// Who has approved every call of a tool, if anyone has.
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

/// Whether the calls so far have met the rule's `after` and `after_calls`.
fn is_due(rule: &Rule, index: usize, counts: &RuleCounts) -> bool {
    let calls = counts.matching.get(&index).copied().unwrap_or(0);
    (rule.after.is_none() || counts.triggered.contains(&index))
        && calls >= rule.after_calls.unwrap_or(0)
}

/// Only a trusted file may allow, and only a trusted file's tool.
fn covers_tool(rule: &Rule, tool: &str, limits: &ToolLimits) -> bool {
    let is_trusted = rule.origin.is_trusted() && limits.is_trusted;
    (rule.action != Action::Allow || is_trusted) && rule.tool.is_match(tool)
}

fn matches(rule: &Rule, call: &Subject) -> bool {
    covers_tool(rule, call.tool, call.limits)
        && rule
            .args
            .iter()
            .all(|condition| holds(condition, call, rule.action))
}

/// Of an array, `allow` needs every item to match, and the other actions need one.
fn holds(condition: &Condition, call: &Subject, action: Action) -> bool {
    let Some(value) = call.arguments.get(&condition.input) else {
        return false;
    };
    let patterns = &condition.patterns;
    let items = value.items();
    if items.is_some()
        && patterns
            .iter()
            .any(|pattern| matches_whole_array(pattern, value))
    {
        return true;
    }
    let matched: Vec<bool> = match call.paths.get(&condition.input) {
        Some(paths) => paths
            .iter()
            .map(|path| {
                patterns
                    .iter()
                    .any(|pattern| matches_path(pattern, path, action))
            })
            .collect(),
        None => items
            .unwrap_or_else(|| vec![value.clone()])
            .iter()
            .map(|item| patterns.iter().any(|pattern| matches_value(pattern, item)))
            .collect(),
    };
    match action {
        Action::Allow => !matched.is_empty() && !matched.contains(&false),
        Action::Ask | Action::Deny => matched.contains(&true),
    }
}

/// A schema with a keyword for arrays is about the array, and not about each item.
fn is_about_arrays(schema: &Value) -> bool {
    let keywords = [
        "items",
        "prefixItems",
        "contains",
        "minItems",
        "maxItems",
        "uniqueItems",
    ];
    schema["type"] == "array" || keywords.iter().any(|keyword| schema.get(keyword).is_some())
}

fn matches_whole_array(pattern: &ValuePattern, array: &Json) -> bool {
    matches!(pattern, ValuePattern::Schema(schema)
        if is_about_arrays(&schema.written) && schema.accepts(&array.value()))
}

fn matches_value(pattern: &ValuePattern, json: &Json) -> bool {
    let value = json.value();
    // `5.0` reaches a command as `5`.
    let whole = value
        .as_f64()
        .filter(|number| value.is_f64() && number.fract() == 0.0);
    match pattern {
        ValuePattern::Glob { text, .. } => {
            text.is_match(json.plain()) || whole.is_some_and(|n| text.is_match(format!("{n:.0}")))
        }
        ValuePattern::Equal(wanted) if wanted.is_f64() || value.is_f64() => {
            wanted.as_f64() == value.as_f64()
        }
        ValuePattern::Equal(wanted) => {
            *wanted == value || json.string() == Some(wanted.to_string())
        }
        ValuePattern::Schema(schema) => !is_about_arrays(&schema.written) && schema.accepts(&value),
    }
}

/// A rule that stops a call also goes by the name as written, which may be a link to elsewhere.
fn matches_path(pattern: &ValuePattern, path: &ResolvedPath, action: Action) -> bool {
    let matches_name = |name: &str| match pattern {
        ValuePattern::Glob { path: glob, .. } => {
            // `secrets/**` is also meant to stop a tool that is given the folder itself.
            let contents = action != Action::Allow && glob.glob().glob().ends_with("/**");
            glob.is_match(name) || (contents && glob.is_match(format!("{name}/x")))
        }
        other => matches_value(other, &Json::of(&name.into())),
    };
    let is_absolute = matches!(pattern,
        ValuePattern::Glob { path: glob, .. } if glob.glob().glob().starts_with('/'));
    if is_absolute {
        return matches_name(&path.absolute);
    }
    matches_name(&path.relative) || (action != Action::Allow && matches_name(&path.as_written))
}
