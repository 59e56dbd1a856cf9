//! Decides whether a call's values meet a rule's `args`.

use std::path::Path;

use serde_json::Value;

use crate::config::tools::{Action, Condition, PathMatcher, ToolLimits, ValuePattern};
use crate::files::without_dots;
use crate::tool::paths::{Paths, ResolvedPath};
use crate::types::arguments::{Arguments, Json};

const ARRAY_KEYWORDS: [&str; 6] = [
    "items",
    "prefixItems",
    "contains",
    "minItems",
    "maxItems",
    "uniqueItems",
];

/// A valid call, as the rules see it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub tool: &'a str,
    pub limits: &'a ToolLimits,
    pub cwd: &'a Path,
    /// With the defaults filled in.
    pub arguments: &'a Arguments,
    pub paths: &'a Paths,
    /// The input whose folders the tool walks itself, skipping the files that rules restrict.
    pub walked_input: Option<&'static str>,
}

/// A condition on a `path` input, ready to be tried on many paths.
pub struct PathCondition<'a> {
    condition: &'a Condition,
    matchers: Vec<PathMatcher<'a>>,
    action: Action,
}

/// Returns whether one input is as a rule says. For an array, `allow` needs every item to match,
/// and the other actions need one.
pub fn holds(condition: &Condition, call: &Subject, action: Action) -> bool {
    let Some(value) = call.arguments.get(&condition.input) else {
        return false;
    };
    let patterns = &condition.patterns;
    let paths = call.paths.get(&condition.input);
    let items = value.items();
    if items.is_some() {
        let whole = match paths {
            Some(paths) => paths.iter().map(|path| path.relative.as_str()).collect(),
            None => value.value(),
        };
        if patterns.iter().any(|one| matches_whole_array(one, &whole)) {
            return true;
        }
    }
    let mut matched = Vec::new();
    if let Some(paths) = paths {
        let on_paths = PathCondition::new(condition, call.cwd, action);
        let looks_inside = action != Action::Allow && call.walked_input != Some(&condition.input);
        for path in paths {
            matched.push(on_paths.matches(path) || (looks_inside && on_paths.matches_inside(path)));
        }
    } else {
        for item in items.unwrap_or_else(|| vec![value.clone()]) {
            matched.push(patterns.iter().any(|one| {
                matches_value(one, &item)
                    || (action != Action::Allow && matches_as_path(one, &item, call.cwd))
            }));
        }
    }
    match action {
        Action::Allow => !matched.is_empty() && !matched.contains(&false),
        Action::Ask | Action::Deny => matched.contains(&true),
    }
}

impl<'a> PathCondition<'a> {
    /// Prepares `condition` for a tool that works in `cwd`.
    pub fn new(condition: &'a Condition, cwd: &Path, action: Action) -> Self {
        let mut matchers = Vec::new();
        for pattern in &condition.patterns {
            if let ValuePattern::Glob { path: Ok(path), .. } = pattern {
                matchers.push(path.matcher(cwd));
            }
        }
        Self {
            condition,
            matchers,
            action,
        }
    }

    /// Returns whether the path itself matches. A rule that stops a call also goes by the name as
    /// written, which may be a link to elsewhere.
    pub fn matches(&self, path: &ResolvedPath) -> bool {
        self.matches_name(&path.absolute, &path.relative)
            || (self.action != Action::Allow
                && path.link.as_ref().is_some_and(|link| self.matches(link)))
    }

    /// Returns whether the path is a folder in which something matches. A folder that is too large
    /// to look through counts as a match.
    fn matches_inside(&self, path: &ResolvedPath) -> bool {
        path.contents()
            .is_none_or(|contents| contents.iter().any(|inner| self.matches(inner)))
    }

    fn matches_name(&self, absolute: &Path, relative: &str) -> bool {
        let mut others = self.condition.patterns.iter();
        self.matchers.iter().any(|it| it.is_match(absolute))
            || others.any(|pattern| match pattern {
                ValuePattern::Glob { .. } => false,
                other => matches_value(other, &Json::of(&relative.into())),
            })
    }
}

/// Returns whether a plain string, such as an MCP tool's, names what a pattern like `~/.ssh/` does.
fn matches_as_path(pattern: &ValuePattern, value: &Json, cwd: &Path) -> bool {
    let (ValuePattern::Glob { path: Ok(path), .. }, Some(text)) = (pattern, value.string()) else {
        return false;
    };
    path.is_absolute()
        && path
            .matcher(cwd)
            .is_match(&without_dots(cwd, Path::new(&text)))
}

/// Returns whether a schema is about an array as a whole, and not about each item.
fn is_about_arrays(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else {
        return false;
    };
    keywords
        .iter()
        .any(|(keyword, inner)| match (keyword.as_str(), inner) {
            ("type", _) => inner == "array",
            ("const", _) => inner.is_array(),
            ("enum", Value::Array(values)) => values.iter().any(Value::is_array),
            ("not" | "if", _) => is_about_arrays(inner),
            ("anyOf" | "oneOf" | "allOf", Value::Array(all)) => all.iter().any(is_about_arrays),
            (other, _) => ARRAY_KEYWORDS.contains(&other),
        })
}

fn matches_whole_array(pattern: &ValuePattern, array: &Value) -> bool {
    match pattern {
        ValuePattern::Schema(schema) => is_about_arrays(&schema.written) && schema.accepts(array),
        _ => false,
    }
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
