//! Whether a call's values meet a rule's `args`.

use std::collections::HashMap;

use serde_json::Value;

use crate::config::tools::{Action, Condition, ToolLimits, ValuePattern};
use crate::tool::paths::ResolvedPath;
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
pub struct Subject<'a> {
    pub tool: &'a str,
    pub limits: &'a ToolLimits,
    /// With the defaults filled in.
    pub arguments: &'a Arguments,
    /// For each `path` input, where each of its values leads.
    pub paths: &'a HashMap<String, Vec<ResolvedPath>>,
}

/// Whether one input is as a rule says. Of an array, `allow` needs every item to match, and the
/// other actions need one.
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
        for path in paths {
            matched.push(patterns.iter().any(|one| matches_path(one, path, action)));
        }
    } else {
        for item in items.unwrap_or_else(|| vec![value.clone()]) {
            matched.push(patterns.iter().any(|one| matches_value(one, &item)));
        }
    }
    match action {
        Action::Allow => !matched.is_empty() && !matched.contains(&false),
        Action::Ask | Action::Deny => matched.contains(&true),
    }
}

/// Whether a schema is about an array as a whole, and not about each item.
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

/// A rule that stops a call also goes by the name as written, which may be a link to elsewhere.
fn matches_path(pattern: &ValuePattern, path: &ResolvedPath, action: Action) -> bool {
    let matches_name = |name: &str| match pattern {
        ValuePattern::Glob { path: glob, .. } => {
            // `secrets/**` is also meant to stop a tool that is given the folder itself.
            let contents = action != Action::Allow && glob.pattern().ends_with("/**");
            glob.is_match(name) || (contents && glob.is_match(format!("{name}/x")))
        }
        other => matches_value(other, &Json::of(&name.into())),
    };
    let is_absolute = matches!(pattern,
        ValuePattern::Glob { path: glob, .. } if glob.pattern().starts_with('/'));
    if is_absolute {
        return matches_name(&path.absolute);
    }
    matches_name(&path.relative) || (action != Action::Allow && matches_name(&path.as_written))
}
