//! A JSON Schema that is compiled when it is first needed, and never fetches anything.

use std::cell::OnceCell;

use indexmap::IndexSet;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::secrets::Masker;
use crate::text::{head, tail};

const MOST_PROBLEMS: usize = 8;
const LONGEST_PROBLEM: usize = 400;
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const ALTERNATIVES: [&str; 2] = ["anyOf", "oneOf"];

/// A schema, and the validator for it.
#[derive(Debug)]
pub struct Schema {
    pub written: Value,
    validator: OnceCell<Result<Validator, String>>,
}

impl Schema {
    pub fn new(written: Value) -> Self {
        Self {
            written,
            validator: OnceCell::new(),
        }
    }

    /// Compiles the schema on first use. An error says what is wrong with the schema itself.
    pub fn compiled(&self) -> Result<&Validator, &str> {
        let compiled = self.validator.get_or_init(|| compile(&self.written));
        compiled.as_ref().map_err(String::as_str)
    }

    /// Returns whether `value` meets the schema. Nothing meets one that does not compile.
    pub fn accepts(&self, value: &Value) -> bool {
        self.compiled()
            .is_ok_and(|validator| validator.is_valid(value))
    }

    /// An error says what is wrong with `value`, or that the schema does not compile.
    pub fn check(&self, value: &Value, masker: &Masker) -> Result<(), String> {
        let validator = self
            .compiled()
            .map_err(|cause| format!("the schema cannot be used: {cause}"))?;
        if validator.is_valid(value) {
            return Ok(());
        }
        let problems = if has_references(&self.written) {
            first_problem(&self.written, value).into_iter().collect()
        } else {
            let errors = validator.iter_errors(value).take(MOST_PROBLEMS);
            errors.map(|error| describe(&error)).collect::<Vec<_>>()
        };
        if problems.is_empty() {
            return Err("the value does not meet the schema".into());
        }
        let shortened = |problem: &String| shorten(masker.masked(problem));
        Err(problems
            .iter()
            .map(shortened)
            .collect::<Vec<_>>()
            .join("; "))
    }
}

/// Returns the name that JSON Schema gives to the type of `value`.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Returns the names in a schema's top-level `properties`, in order. No `$ref` is followed.
pub fn declared_fields(schema: Option<&Value>) -> IndexSet<String> {
    match schema.and_then(|schema| schema["properties"].as_object()) {
        Some(properties) => properties.keys().cloned().collect(),
        None => IndexSet::new(),
    }
}

/// Returns the part of `root` that the `$ref` of `schema` points to, if it points inside `root`.
pub fn ref_target<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    let fragment = schema["$ref"].as_str()?.strip_prefix('#')?;
    root.pointer(&percent_decode_str(fragment).decode_utf8_lossy())
}

fn compile(schema: &Value) -> Result<Validator, String> {
    let built = jsonschema::options().offline().build(schema);
    built.map_err(|error| describe(&error))
}

/// Explains a failure under a schema that may be recursive.
///
/// The validator explains a failed `anyOf` by the failures of all its branches, which is
/// exponential in the depth of the value. Under `not` it only decides, so the explanation comes
/// from a copy in which each is negated twice.
fn first_problem(schema: &Value, value: &Value) -> Option<String> {
    let mut opaque = schema.clone();
    negate_alternatives_twice(&mut opaque);
    let error = compile(&opaque).ok()?.validate(value).err()?;
    if let ValidationErrorKind::Not { schema } = error.kind()
        && schema.get("not").is_some()
    {
        let problem = format!(
            "{} has none of the forms that are allowed",
            error.instance()
        );
        return Some(located(&error, problem));
    }
    Some(describe(&error))
}

fn negate_alternatives_twice(schema: &mut Value) {
    match schema {
        Value::Array(items) => {
            for item in items {
                negate_alternatives_twice(item);
            }
        }
        Value::Object(keywords) => {
            for (keyword, inner) in keywords.iter_mut() {
                if !ALTERNATIVES.contains(&keyword.as_str()) || !inner.is_array() {
                    negate_alternatives_twice(inner);
                }
            }
            for keyword in ALTERNATIVES {
                if keywords.get(keyword).is_some_and(Value::is_array)
                    && let Some(branches) = keywords.shift_remove(keyword)
                    && let Value::Array(all) = keywords.entry("allOf").or_insert(json!([]))
                {
                    all.push(json!({ "not": { "not": { keyword: branches } } }));
                }
            }
        }
        _ => {}
    }
}

/// Returns whether a schema refers to another, at any depth.
pub fn has_references(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(has_references),
        Value::Object(keywords) => keywords.iter().any(|(keyword, inner)| {
            REFERENCES.contains(&keyword.as_str()) || has_references(inner)
        }),
        _ => false,
    }
}

fn describe(error: &ValidationError) -> String {
    located(error, error.to_string())
}

fn located(error: &ValidationError, problem: String) -> String {
    match error.instance_path().to_string().trim_start_matches('/') {
        "" => problem,
        path => format!("`{path}`: {problem}"),
    }
}

/// Keeps both ends of a long message: the value comes first in it, and the reason last.
fn shorten(problem: String) -> String {
    if problem.len() <= LONGEST_PROBLEM {
        return problem;
    }
    format!("{}…{}", head(&problem, 150), tail(&problem, 150))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Masker, Schema, ref_target};

    #[test]
    fn a_reference_is_a_percent_encoded_pointer_into_the_same_document() {
        let root = json!({ "$defs": { "a b/c": 1 } });
        let target = |reference: &str| ref_target(&json!({ "$ref": reference }), &root);
        assert_eq!(target("#/$defs/a%20b~1c"), Some(&json!(1)));
        assert_eq!(target("#"), Some(&root));
        assert_eq!(target("#/$defs/missing"), None);
        assert_eq!(target("other.json#/$defs"), None);
    }

    #[test]
    fn one_wrong_leaf_under_a_recursive_any_of_is_explained_briefly() {
        let node = |op: &str| {
            let args = json!({ "type": "array", "items": { "$ref": "#/$defs/e" } });
            json!({ "type": "object", "properties": { "args": args, "op": { "const": op } } })
        };
        let forms = json!([node("and"), node("or"), node("not"), { "type": "string" }]);
        let schema = Schema::new(json!({
            "properties": { "filter": { "$ref": "#/$defs/e" } },
            "$defs": { "e": { "anyOf": forms } },
        }));
        let mut value = json!(5);
        for _ in 0..45 {
            value = json!({ "args": [value], "op": "not" });
        }
        let problem = schema
            .check(&json!({ "filter": value }), &Masker::default())
            .unwrap_err();
        assert!(problem.starts_with("`filter`: {"), "{problem}");
        assert!(
            problem.ends_with("has none of the forms that are allowed"),
            "{problem}"
        );
        assert!(problem.len() < 400, "{problem}");
    }
}
