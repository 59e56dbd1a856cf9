//! The inputs of a tool or a task, and the schema that describes them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::template::{Input, Inputs};
use crate::types::schema::Schema;

/// The inputs of a tool or a task.
#[derive(Debug)]
pub struct Signature {
    pub inputs: Inputs,
    /// What arguments are checked against.
    pub schema: Schema,
    /// The same schema with the type `path` still in it, or null if it has none.
    pub with_paths: Value,
}

impl Signature {
    pub fn of_schema(schema: Value) -> Self {
        Self {
            inputs: Input::all_of(&schema),
            schema: Schema::new(schema),
            with_paths: Value::Null,
        }
    }

    /// Returns the first line of `description`, and then the inputs.
    pub fn described(&self, description: &str) -> String {
        let first_line = description.trim().lines().next().unwrap_or_default();
        if self.inputs.is_empty() {
            return first_line.to_owned();
        }
        format!("{first_line} ({})", self.summary())
    }

    pub fn description_of(&self, input: &str) -> Option<&str> {
        self.schema.written["properties"][input]["description"].as_str()
    }

    /// Returns the names of the inputs, with `?` after those that may be left out.
    pub fn summary(&self) -> String {
        if self.inputs.is_empty() {
            return "no inputs".to_owned();
        }
        let mut names = Vec::new();
        for (name, input) in &self.inputs {
            names.push(if input.required {
                name.clone()
            } else {
                format!("{name}?")
            });
        }
        names.join(", ")
    }
}

/// The inputs of a tool that writes a whole file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffInputs {
    /// The input of type `path` that names the file.
    pub file: String,
    /// The input that holds its new text.
    pub content: String,
}

/// Builds the signature of a schema that may use our type `path`.
pub fn with_path_types(mut schema: Value) -> Signature {
    let with_paths = if mentions_path(&schema) {
        schema.clone()
    } else {
        Value::Null
    };
    visit_schemas(&mut schema, &mut |schema| {
        if schema["type"] == "path" {
            schema["type"] = "string".into();
        }
    });
    let mut signature = Signature::of_schema(schema);
    for (name, input) in &mut signature.inputs {
        let property = &with_paths["properties"][name];
        input.is_path = property["type"] == "path" || property["items"]["type"] == "path";
    }
    signature.with_paths = with_paths;
    signature
}

fn mentions_path(schema: &Value) -> bool {
    let mut properties = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Map::values);
    schema["type"] == "path"
        || schema.get("items").is_some_and(mentions_path)
        || properties.any(mentions_path)
}

/// Visits `schema` and the schemas of its items and properties, innermost first.
pub fn visit_schemas(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    let Some(table) = schema.as_object_mut() else {
        return;
    };
    if let Some(items) = table.get_mut("items") {
        visit_schemas(items, visit);
    }
    if let Some(Value::Object(properties)) = table.get_mut("properties") {
        for property in properties.values_mut() {
            visit_schemas(property, visit);
        }
    }
    visit(schema);
}
