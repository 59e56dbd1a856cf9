//! Reads an OpenAPI document, follows its references and lists its operations.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::bundle::{NOT_FOLLOWED, as_written, bundle};
use super::{swagger, yaml};
use crate::import::{entries, invalid};
use crate::text::clip;
use crate::types::error::Result;
use crate::types::schema::ref_target;

pub const METHODS: &[&str] = &[
    "get", "head", "post", "put", "patch", "delete", "options", "trace", "query",
];
/// The keys of a path that are not operations.
const PATH_KEYS: &[&str] = &["$ref", "summary", "description", "servers", "parameters"];
const MAX_REFERENCE_DEPTH: usize = 32;

pub struct Document {
    pub root: Value,
    /// For the address of a schema, the names of the components that include it with `allOf`.
    children: HashMap<*const Value, Vec<String>>,
}

/// One method of one path.
pub struct Operation<'a> {
    /// In capitals.
    pub method: String,
    pub path: &'a str,
    /// What the path's operations share.
    pub shared_parameters: &'a Value,
    pub shared_servers: &'a Value,
    pub definition: &'a Value,
}

#[derive(Debug, thiserror::Error)]
pub enum SkipReason {
    #[error("cannot follow the `$ref` to {reference}: {cause}")]
    RemoteReference { reference: String, cause: String },
    #[error("`$ref` leads nowhere: {0}")]
    BrokenReference(String),
    #[error("{0}")]
    Unsupported(String),
}

impl Document {
    /// Reads JSON or YAML. References to other files are followed if it came from a `path`.
    pub fn parse(text: &str, path: Option<&Path>) -> Result<Self> {
        let mut root =
            parse_text(text).map_err(|cause| invalid(format!("the document is {cause}")))?;
        // YAML makes a number of an unquoted `3.0`.
        let has_version = |key: &str, major| {
            root[key]
                .to_string()
                .trim_start_matches('"')
                .starts_with(major)
        };
        let is_swagger = !has_version("openapi", '3');
        if is_swagger && !has_version("swagger", '2') {
            return Err(invalid("this is not an OpenAPI 3 or Swagger 2 document")
                .hint("it should have a key such as `openapi: 3.1.0`"));
        }
        bundle(&mut root, path);
        if is_swagger {
            swagger::upgrade(&mut root)?;
        }
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        for (name, schema) in entries(component(&root, "schemas")) {
            for parent in items(&followed(schema, &root)["allOf"])
                .iter()
                .filter_map(|part| ref_target(part, &root))
            {
                children
                    .entry(std::ptr::from_ref(parent))
                    .or_default()
                    .push(name.to_owned());
            }
        }
        Ok(Self { root, children })
    }

    /// Returns the schemas that a discriminator can name in place of `parent`: those of its
    /// `mapping`, and those that include it.
    pub fn subtypes<'a>(&'a self, parent: &'a Value) -> Vec<&'a Value> {
        let components = component(&self.root, "schemas");
        let mut subtypes = Vec::new();
        for (_, target) in entries(&parent["discriminator"]["mapping"]) {
            let by_reference = || ref_target(&serde_json::json!({ "$ref": target }), &self.root);
            subtypes.extend(components.get(text(target)).or_else(by_reference));
        }
        let children = self.children.get(&std::ptr::from_ref(parent));
        subtypes.extend(children.into_iter().flatten().map(|name| &components[name]));
        let address = |schema| std::ptr::from_ref(followed(schema, &self.root));
        let mut seen = HashSet::from([address(parent)]);
        subtypes.retain(|subtype| seen.insert(address(subtype)));
        subtypes
    }

    /// Returns every operation, in the document's order, and warns of those that cannot be read.
    pub fn operations(&self, warnings: &mut Vec<String>) -> Result<Vec<Operation<'_>>, SkipReason> {
        let mut operations = Vec::new();
        for (path, written) in entries(self.resolve(&self.root["paths"])?) {
            if path.starts_with("x-") {
                continue;
            }
            // A path may have keys of its own beside its `$ref`.
            let mut keys: IndexMap<_, _> = entries(self.resolve(written)?).collect();
            keys.extend(entries(written));
            let shared = |key: &str| keys.get(key).copied().unwrap_or(&Value::Null);
            let mut definitions = Vec::new();
            for (&key, &value) in &keys {
                if key == "additionalOperations" {
                    for (method, definition) in entries(value) {
                        // The case of these methods is significant, and a tool sends capitals.
                        let is_sendable =
                            !method.is_empty() && method.chars().all(|c| c.is_ascii_uppercase());
                        definitions.push((method, definition, is_sendable));
                    }
                } else if !PATH_KEYS.contains(&key)
                    && (!key.starts_with("x-") || is_operation(value))
                {
                    definitions.push((key, value, METHODS.contains(&key)));
                }
            }
            for (method, definition, is_sendable) in definitions {
                if !is_sendable {
                    warnings.push(format!(
                        "`{}` of {} is left out: it is not a method that can be sent",
                        excerpt(method),
                        excerpt(path)
                    ));
                    continue;
                }
                operations.push(Operation {
                    method: method.to_ascii_uppercase(),
                    path,
                    shared_parameters: shared("parameters"),
                    shared_servers: shared("servers"),
                    definition: self.resolve(definition)?,
                });
            }
        }
        for (key, reason) in [
            ("webhooks", "the API sends those requests"),
            ("x-ms-paths", "only `paths` is read"),
        ] {
            if entries(&self.root[key]).next().is_some() {
                warnings.push(format!("`{key}` is left out: {reason}"));
            }
        }
        Ok(operations)
    }

    /// Returns `value`, or if it is a reference, what that stands for.
    pub fn resolve<'a>(&'a self, value: &'a Value) -> Result<&'a Value, SkipReason> {
        let last = followed(value, &self.root);
        if self.target(last)?.is_some() {
            let reference = as_written(text(&last["$ref"]));
            return Err(SkipReason::BrokenReference(excerpt(&reference)));
        }
        Ok(last)
    }

    /// Returns what the `$ref` of `value` points at, if it has one.
    pub fn target(&self, value: &Value) -> Result<Option<&Value>, SkipReason> {
        let Some(reference) = value["$ref"].as_str() else {
            return Ok(None);
        };
        if !reference.starts_with('#') {
            return Err(SkipReason::RemoteReference {
                reference: excerpt(reference),
                cause: excerpt(text(&value[NOT_FOLLOWED])),
            });
        }
        match ref_target(value, &self.root) {
            Some(target) => Ok(Some(target)),
            None => Err(SkipReason::BrokenReference(excerpt(&as_written(reference)))),
        }
    }
}

impl Operation<'_> {
    /// Returns the method and path, such as `GET /pets/{id}`.
    pub fn signature(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    /// Returns whether the method promises to change nothing.
    pub fn is_read_only(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD")
    }
}

/// Returns whether the value of an extension looks like an operation.
fn is_operation(value: &Value) -> bool {
    ["operationId", "responses", "requestBody", "parameters"]
        .iter()
        .any(|key| value.get(key).is_some())
}

/// Reads JSON or YAML. The error completes "it is …".
pub fn parse_text(text: &str) -> Result<Value, String> {
    if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(|cause| format!("not valid JSON: {cause}"))
    } else {
        yaml::parse(text).map_err(|cause| format!("not valid YAML: {cause}"))
    }
}

/// Yields what `value` refers to, then what that refers to, and so on. A cycle is cut short.
pub fn targets<'a>(value: &Value, root: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
    let next = |target: &&Value| ref_target(target, root);
    std::iter::successors(ref_target(value, root), next).take(MAX_REFERENCE_DEPTH)
}

/// Follows references as far as they lead.
fn followed<'a>(value: &'a Value, root: &'a Value) -> &'a Value {
    targets(value, root).last().unwrap_or(value)
}

/// Returns the components of one kind, which may be kept in a file of their own.
pub fn component<'a>(root: &'a Value, kind: &str) -> &'a Value {
    followed(&followed(&root["components"], root)[kind], root)
}

/// Returns the reference to `key` in what `parent` refers to.
pub fn child(parent: &str, key: &str) -> String {
    let key = key.replace('~', "~0").replace('/', "~1");
    format!("{parent}/{}", key.replace('%', "%25"))
}

/// Visits every object in `value`, outermost first. The parsers bound the depth.
pub fn each_object(value: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match value {
        Value::Array(items) => {
            for item in items {
                each_object(item, visit);
            }
        }
        Value::Object(object) => {
            visit(object);
            for item in object.values_mut() {
                each_object(item, visit);
            }
        }
        _ => {}
    }
}

/// Returns the items of an array. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the text of a string, or "" for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Shortens a name or an address for use in a message.
pub fn excerpt(text: &str) -> String {
    clip(text, 200).into_owned()
}
