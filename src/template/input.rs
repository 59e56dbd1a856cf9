//! What templates need to know about a tool's inputs.

use indexmap::IndexMap;
use serde_json::Value;

pub type Inputs = IndexMap<String, Input>;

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

#[derive(Clone, Debug, Default)]
pub struct Input {
    /// Of the value, or of each item of an array.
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
}

impl Input {
    pub fn may_be_absent(&self) -> bool {
        self.nullable || (!self.required && self.default.is_none())
    }

    /// Reads the inputs that a JSON Schema for an object declares.
    pub fn all_of(schema: &Value) -> Inputs {
        let root = resolve(schema, schema);
        let required = |name: &str| {
            root["required"]
                .as_array()
                .is_some_and(|names| names.iter().any(|listed| listed == name))
        };
        let properties = root["properties"].as_object().into_iter().flatten();
        properties
            .map(|(name, property)| {
                (
                    name.clone(),
                    Self {
                        required: required(name),
                        ..Self::of(property, schema)
                    },
                )
            })
            .collect()
    }

    fn of(written: &Value, root: &Value) -> Self {
        let (property, nullable) = without_null(resolve(written, root), root);
        let array = only_type(property) == Some("array");
        let scalar = if array {
            resolve(&property["items"], root)
        } else {
            property
        };
        let listed: Vec<_> = scalar["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .chain(scalar.get("const"))
            .cloned()
            .collect();
        let kind = match only_type(scalar) {
            Some("integer") => Kind::Integer,
            Some("number") => Kind::Number,
            Some("boolean") => Kind::Boolean,
            _ if !listed.is_empty() => Kind::Listed,
            Some("object") => Kind::Object,
            _ => Kind::Text,
        };
        Self {
            kind,
            array,
            required: false,
            nullable,
            default: written
                .get("default")
                .or(property.get("default"))
                .filter(|value| !value.is_null())
                .cloned(),
            flag: None,
            allow_dash: [written, property, scalar]
                .iter()
                .any(|schema| schema["x-allow-dash"] == true),
            allow_negative: ["minimum", "exclusiveMinimum"]
                .iter()
                .any(|key| scalar[key].as_f64().is_some_and(|bound| bound < 0.0)),
            listed,
        }
    }
}

/// Follows references within the schema; a cycle ends in a schema of unknown type.
fn resolve<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let follow = |schema: &&'a Value| root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
    std::iter::successors(Some(schema), follow)
        .take(16)
        .last()
        .unwrap_or(schema)
}

/// Sees through both spellings of "this or null".
fn without_null<'a>(schema: &'a Value, root: &'a Value) -> (&'a Value, bool) {
    let choices = schema["anyOf"]
        .as_array()
        .or(schema["oneOf"].as_array())
        .map_or(&[][..], Vec::as_slice);
    let others: Vec<_> = choices
        .iter()
        .filter(|choice| choice["type"] != "null")
        .collect();
    let has = |key: &str, wanted: Value| {
        schema[key]
            .as_array()
            .is_some_and(|listed| listed.contains(&wanted))
    };
    let nullable =
        others.len() < choices.len() || has("type", "null".into()) || has("enum", Value::Null);
    (
        if let [only] = others[..] {
            resolve(only, root)
        } else {
            schema
        },
        nullable,
    )
}

fn only_type(schema: &Value) -> Option<&str> {
    let Some(types) = schema["type"].as_array() else {
        return schema["type"].as_str();
    };
    let mut types = types
        .iter()
        .filter_map(Value::as_str)
        .filter(|&name| name != "null");
    types.next().filter(|_| types.next().is_none())
}
