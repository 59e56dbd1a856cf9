//! Decides whether a call's values meet a rule's `args`.

use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use super::sources::Sources;
use crate::config::tools::{Action, Condition, PathMatcher, ToolLimits, ValuePattern};
use crate::files::without_dots;
use crate::template::Inputs;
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
    /// The file that it is known to write.
    pub written: Option<&'a ResolvedPath>,
    /// None for a built-in, which expands no pattern in a path, and for a tool that has gone.
    pub command_inputs: Option<&'a Inputs>,
}

/// A condition on a `path` input, ready to be tried on many paths.
pub struct PathCondition<'a> {
    condition: &'a Condition,
    matchers: Vec<PathMatcher<'a>>,
    action: Action,
    sources: Rc<Sources>,
}

/// Returns whether one input is as a rule says. For an array, `allow` needs every item to match,
/// and the other actions need one.
pub fn holds(condition: &Condition, call: &Subject, action: Action, sources: &Rc<Sources>) -> bool {
    let paths = call.paths.get(&condition.input);
    if action != Action::Allow {
        for folder in implied_folders(&condition.input, call) {
            let on_paths = PathCondition::new(condition, call.cwd, action, sources);
            if on_paths.matches(&folder) || on_paths.matches_inside(&folder) {
                return true;
            }
        }
    }
    let Some(value) = call.arguments.get(&condition.input) else {
        return false;
    };
    let patterns = &condition.patterns;
    let items = value.items();
    if items.is_some() {
        let whole = match paths {
            Some(paths) => paths.iter().map(|path| path.relative.as_str()).collect(),
            None => value.value(),
        };
        if patterns
            .iter()
            .any(|one| matches_whole_array(one, &whole, sources))
        {
            return true;
        }
    }
    let mut matched = Vec::new();
    if let Some(paths) = paths {
        let on_paths = PathCondition::new(condition, call.cwd, action, sources);
        let looks_inside = action != Action::Allow && call.walked_input != Some(&condition.input);
        for path in paths {
            matched.push(on_paths.matches(path) || (looks_inside && on_paths.matches_inside(path)));
        }
    } else {
        for item in items.unwrap_or_else(|| vec![value.clone()]) {
            matched.push(patterns.iter().any(|one| match action {
                Action::Allow => {
                    matches_value(one, &item, sources) && !escapes_wildcard(one, &item)
                }
                _ => matches_value(one, &item, sources) || matches_as_path(one, &item, call.cwd),
            }));
        }
    }
    match action {
        Action::Allow => !matched.is_empty() && !matched.contains(&false),
        Action::Ask | Action::Deny => matched.contains(&true),
    }
}

/// Lists the folders that a command may reach through a `path` that is left out or is a pattern.
fn implied_folders(input: &str, call: &Subject) -> Vec<ResolvedPath> {
    let declared = call.command_inputs.and_then(|inputs| inputs.get(input));
    if !declared.is_some_and(|input| input.is_path) {
        return Vec::new();
    }
    match call.paths.get(input).filter(|paths| !paths.is_empty()) {
        Some(paths) => paths
            .iter()
            .filter_map(ResolvedPath::pattern_folder)
            .collect(),
        None => Vec::from_iter(ResolvedPath::working_folder(call.cwd)),
    }
}

/// Returns whether a wildcard would let `logs/*` allow `logs/../secret`.
fn escapes_wildcard(pattern: &ValuePattern, value: &Json) -> bool {
    if !matches!(pattern, ValuePattern::Glob { text, .. } if text.has_wildcard()) {
        return false;
    }
    // In a URL, `%2e` is a dot too.
    let text = value.plain();
    let text = percent_encoding::percent_decode_str(&text).decode_utf8_lossy();
    text.split(['/', '\\', '?', '#'])
        .any(|segment| segment == "..")
}

impl<'a> PathCondition<'a> {
    /// Prepares `condition` for a tool that works in `cwd`.
    pub fn new(
        condition: &'a Condition,
        cwd: &Path,
        action: Action,
        sources: &Rc<Sources>,
    ) -> Self {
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
            sources: sources.clone(),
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
                other => matches_value(other, &Json::of(&relative.into()), &self.sources),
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

fn matches_whole_array(pattern: &ValuePattern, array: &Value, known: &Sources) -> bool {
    match pattern {
        ValuePattern::Schema(schema) => is_about_arrays(&schema.written) && schema.accepts(array),
        ValuePattern::Sourced {
            sources,
            is_negated,
            schema,
        } if is_about_arrays(&schema.written) => {
            let items = array.as_array().map_or(&[][..], Vec::as_slice);
            let have_sources = items
                .iter()
                .all(|item| known.contain(&Json::of(item), sources));
            !items.is_empty() && schema.accepts(array) && have_sources != *is_negated
        }
        _ => false,
    }
}

fn matches_value(pattern: &ValuePattern, json: &Json, known: &Sources) -> bool {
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
        ValuePattern::Sourced {
            sources,
            is_negated,
            schema,
        } => {
            !is_about_arrays(&schema.written)
                && schema.accepts(&value)
                && known.contain(json, sources) != *is_negated
        }
    }
}

/// Describes each value of the condition's input that occurs in none of its sources.
pub fn unsourced(condition: &Condition, call: &Subject, known: &Sources) -> Vec<String> {
    let mut found = Vec::new();
    let Some(value) = call.arguments.get(&condition.input) else {
        return found;
    };
    for pattern in &condition.patterns {
        let ValuePattern::Sourced { sources, .. } = pattern else {
            continue;
        };
        let names = Vec::from_iter(sources.iter().map(ToString::to_string)).join(" or ");
        for item in value.items().unwrap_or_else(|| vec![value.clone()]) {
            if !known.contain(&item, sources) {
                let (input, item) = (&condition.input, item.text());
                found.push(format!(
                    "`{input}` has no source: {item} does not come from {names}"
                ));
            }
        }
    }
    found
}
