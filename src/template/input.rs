//! What templates need to know about a tool's inputs.

use indexmap::IndexMap;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};
use serde_json::Value;

use crate::types::arguments::Json;
use crate::types::schema::ref_target;

/// A longer chain of `$ref`s is taken for a cycle.
const MAX_REFERENCES: usize = 16;

/// No shell or query language lets these end a word or a string.
const PLAIN_CHARACTERS: &str = r"[\w.:/@+-]";

/// A tool's inputs, by name.
pub type Inputs = IndexMap<String, Input>;

/// The type of a value, as far as it limits the characters in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Any text that the model likes.
    #[default]
    Text,
    Integer,
    Number,
    Boolean,
    /// One of the values that the author listed.
    Listed,
    Object,
}

/// One input of a tool.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// The type of the value, or of each item of an array.
    pub kind: Kind,
    pub array: bool,
    pub required: bool,
    /// The schema itself takes `null`, so it is passed on and not dropped.
    pub nullable: bool,
    pub default: Option<Value>,
    pub flag: Option<String>,
    pub allow_dash: bool,
    pub allow_negative: bool,
    pub listed: Vec<Value>,
    /// The value, or each item, has the type `path`.
    pub is_path: bool,
    /// The value is a string whose `pattern` admits only letters, digits and `_`.
    pub is_word: bool,
    /// The same, with [`PLAIN_CHARACTERS`] too.
    pub is_plain: bool,
}

impl Input {
    /// Returns whether a call can arrive with no value for this input.
    pub fn may_be_absent(&self) -> bool {
        self.nullable || (!self.required && self.default.is_none())
    }

    /// Names its type for a person, as in "integer" or "list of a|b".
    pub fn type_name(&self) -> String {
        let name = match self.kind {
            _ if !self.listed.is_empty() => self.choices().join("|"),
            Kind::Text if self.is_path => "path".into(),
            Kind::Text | Kind::Listed => "text".into(),
            Kind::Integer => "integer".into(),
            Kind::Number => "number".into(),
            Kind::Boolean => "true|false".into(),
            Kind::Object => "JSON object".into(),
        };
        if self.array {
            format!("list of {name}")
        } else {
            name
        }
    }

    /// Returns its listed values, as they are typed on a command line.
    pub fn choices(&self) -> Vec<String> {
        self.listed
            .iter()
            .map(|value| Json::of(value).plain())
            .collect()
    }

    /// Reads the inputs that a JSON Schema for an object declares.
    pub fn all_of(schema: &Value) -> Inputs {
        let root = resolve(schema, schema);
        let mut inputs = Inputs::new();
        for (name, property) in root["properties"].as_object().into_iter().flatten() {
            let mut input = Self::of(property, schema);
            input.required = items(&root["required"]).iter().any(|listed| listed == name);
            inputs.insert(name.clone(), input);
        }
        inputs
    }

    fn of(written: &Value, root: &Value) -> Self {
        let resolved = resolve(written, root);
        let property = without_null(resolved, root);
        let array = only_type(property) == Some("array");
        let scalar = if array {
            resolve(&property["items"], root)
        } else {
            property
        };
        let mut listed = items(&scalar["enum"]).to_vec();
        listed.extend(scalar.get("const").cloned());
        let kind = match only_type(scalar) {
            Some("integer") => Kind::Integer,
            Some("number") => Kind::Number,
            Some("boolean") => Kind::Boolean,
            _ if !listed.is_empty() => Kind::Listed,
            Some("object") => Kind::Object,
            _ => Kind::Text,
        };
        let default = written.get("default").or(property.get("default"));
        let is_negative = |key: &str| scalar[key].as_f64().is_some_and(|bound| bound < 0.0);
        // A `pattern` says nothing of a value that is not a string.
        let is_string = only_type(property) == Some("string");
        let pattern = property["pattern"].as_str().filter(|_| is_string);
        Self {
            kind,
            array,
            required: false,
            nullable: takes_null(resolved),
            default: default.filter(|value| !value.is_null()).cloned(),
            flag: None,
            allow_dash: [written, property, scalar]
                .iter()
                .any(|schema| schema["x-allow-dash"] == true),
            allow_negative: is_negative("minimum") || is_negative("exclusiveMinimum"),
            listed,
            is_path: false,
            is_word: pattern.is_some_and(|it| admits_only(it, r"\w")),
            is_plain: pattern.is_some_and(|it| admits_only(it, PLAIN_CHARACTERS)),
        }
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Follows references within the schema. A cycle ends in a schema of unknown type.
fn resolve<'a>(mut schema: &'a Value, root: &'a Value) -> &'a Value {
    for _ in 0..MAX_REFERENCES {
        match ref_target(schema, root) {
            Some(target) => schema = target,
            None => break,
        }
    }
    schema
}

fn choices(schema: &Value) -> &[Value] {
    items(schema.get("anyOf").unwrap_or(&schema["oneOf"]))
}

fn takes_null(schema: &Value) -> bool {
    choices(schema)
        .iter()
        .any(|choice| choice["type"] == "null")
        || items(&schema["type"]).iter().any(|name| name == "null")
        || items(&schema["enum"]).contains(&Value::Null)
}

/// Unwraps "this or null", when it is written as a choice.
fn without_null<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let others: Vec<_> = choices(schema)
        .iter()
        .filter(|choice| choice["type"] != "null")
        .collect();
    match others[..] {
        [only] => resolve(only, root),
        _ => schema,
    }
}

/// Returns the one type other than `null` that a schema allows.
fn only_type(schema: &Value) -> Option<&str> {
    let others: Vec<_> = items(&schema["type"])
        .iter()
        .filter(|&name| name != "null")
        .collect();
    match others[..] {
        [only] => only.as_str(),
        _ => schema["type"].as_str(),
    }
}

/// Returns whether every string that `pattern` matches consists of the class `characters`.
fn admits_only(pattern: &str, characters: &str) -> bool {
    let (Ok(expression), Ok(HirKind::Class(Class::Unicode(allowed)))) = (
        regex_syntax::parse(pattern),
        regex_syntax::parse(characters).map(Hir::into_kind),
    ) else {
        return false;
    };
    let properties = expression.properties();
    properties.look_set_prefix().contains(Look::Start)
        && properties.look_set_suffix().contains(Look::End)
        && has_only(&expression, &allowed)
}

fn has_only(expression: &Hir, allowed: &ClassUnicode) -> bool {
    let mut characters = match expression.kind() {
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            ClassUnicode::new(text.chars().map(|c| ClassUnicodeRange::new(c, c)))
        }
        HirKind::Class(Class::Unicode(class)) => class.clone(),
        HirKind::Class(Class::Bytes(_)) => return false,
        other => return other.subs().iter().all(|it| has_only(it, allowed)),
    };
    characters.difference(allowed);
    characters.ranges().is_empty()
}
