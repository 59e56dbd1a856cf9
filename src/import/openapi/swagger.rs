//! Gives a Swagger 2 document the shape of OpenAPI 3, as far as the importer reads it.
//!
//! Schemas stay where they are and are referred to, so that every `$ref` still holds.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::document::{METHODS, child, each_object, items, targets, text};
use crate::import::{entries, invalid};
use crate::text::MIB;
use crate::types::error::Result;

/// The key under which `paths` is kept as it was written.
const WRITTEN_PATHS: &str = "x-swagger-paths";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";
/// What operations share is copied into each, so the result can be far larger than the document.
const MAX_CONVERTED_BYTES: usize = 64 * MIB;

/// A value, and the `$ref` that leads to it.
#[derive(Clone)]
struct Part<'a> {
    value: &'a Value,
    reference: String,
}

/// Converts a document whose other files have been gathered.
pub fn upgrade(root: &mut Value) -> Result<()> {
    each_object(root, &mut upgrade_keywords);
    root[WRITTEN_PATHS] = root["paths"].take();
    root["paths"] = paths(root)?.into();
    root["servers"] = servers(root, &root["schemes"]);

    let mut schemas = Map::new();
    let definitions = Part::top(root, "definitions").resolved(root);
    for (name, _) in entries(definitions.value) {
        schemas.insert(name.into(), definitions.get(name).pointer());
    }
    let mut schemes = Map::new();
    let definitions = Part::top(root, "securityDefinitions").resolved(root);
    for (name, _) in entries(definitions.value) {
        let scheme = definitions.get(name).resolved(root).value;
        let converted = match text(&scheme["type"]) {
            "basic" => json!({ "type": "http", "scheme": "basic" }),
            _ => definitions.get(name).pointer(),
        };
        schemes.insert(name.into(), converted);
    }
    root["components"] = json!({ "schemas": schemas, "securitySchemes": schemes });
    Ok(())
}

fn upgrade_keywords(object: &mut Map<String, Value>) {
    if let Some(Value::String(reference)) = object.get_mut("$ref")
        && let Some(rest) = reference.strip_prefix("#/paths/")
    {
        *reference = format!("#/{WRITTEN_PATHS}/{rest}");
    }
    if object.get("type").is_some_and(|kind| kind == "file") {
        object.insert("type".into(), "string".into());
        object.insert("format".into(), "binary".into());
    }
    if object.get("x-nullable") == Some(&Value::Bool(true)) {
        object.insert("nullable".into(), true.into());
    }
    if let Some(name @ Value::String(_)) = object.get_mut("discriminator") {
        *name = json!({ "propertyName": name });
    }
}

fn servers(root: &Value, schemes: &Value) -> Value {
    let offers = |scheme: &str| items(schemes).iter().any(|offered| offered == scheme);
    let path = text(&root["basePath"]).trim_start_matches('/');
    let url = match text(&root["host"]).trim_end_matches('/') {
        "" => format!("/{path}"),
        host if offers("http") && !offers("https") => format!("http://{host}/{path}"),
        host => format!("https://{host}/{path}"),
    };
    json!([{ "url": url }])
}

fn paths(root: &Value) -> Result<Map<String, Value>> {
    let written = Part::top(root, WRITTEN_PATHS).resolved(root);
    let mut paths = Map::new();
    let mut bytes = 0;
    for (path, _) in entries(written.value) {
        let own = written.get(path);
        let target = own.clone().resolved(root);
        if target.value.get("$ref").is_some() {
            // The importer says why it leads nowhere.
            paths.insert(path.into(), own.pointer());
            continue;
        }
        let mut keys = IndexMap::new();
        for item in [&target, &own] {
            keys.extend(entries(item.value).map(|(key, _)| (key, item.get(key))));
        }
        keys.shift_remove("$ref");
        let shared = keys.shift_remove("parameters");
        let mut item = Map::new();
        for (key, part) in keys {
            let converted = if METHODS.contains(&key) {
                operation(root, &part.resolved(root), shared.as_ref())
            } else {
                part.value.clone()
            };
            bytes += key.len() + converted.to_string().len();
            if bytes > MAX_CONVERTED_BYTES {
                return Err(invalid("the operations are over the limit of 64 MiB")
                    .hint("remove the paths that you do not need"));
            }
            item.insert(key.into(), converted);
        }
        paths.insert(path.into(), item.into());
    }
    Ok(paths)
}

fn operation(root: &Value, written: &Part, shared: Option<&Part>) -> Value {
    let mut operation = written.value.clone();
    if !operation.is_object() {
        return operation;
    }
    let mut parameters = Vec::new();
    // An operation's parameter replaces its path's, of the same place and name.
    let mut declared = IndexMap::new();
    for list in shared.into_iter().chain([&written.get("parameters")]) {
        for (index, value) in items(list.value).iter().enumerate() {
            let reference = child(&list.reference, &index.to_string());
            let part = Part { value, reference }.resolved(root);
            if part.value.get("$ref").is_some() {
                parameters.push(value.clone());
            } else {
                declared.insert((text(&part.value["in"]), text(&part.value["name"])), part);
            }
        }
    }
    let consumes = items(written.value.get("consumes").unwrap_or(&root["consumes"]));
    let mut fields = Vec::new();
    for ((place, _), part) in declared {
        match place {
            "body" => operation["requestBody"] = body(&part, consumes),
            "formData" => fields.push(part),
            _ => parameters.push(parameter(&part)),
        }
    }
    if !fields.is_empty() {
        operation["requestBody"] = form(&fields, consumes);
    }
    operation["parameters"] = parameters.into();
    if let Some(schemes) = written.value.get("schemes") {
        operation["servers"] = servers(root, schemes);
    }
    operation
}

fn parameter(written: &Part) -> Value {
    let mut parameter = style(written.value);
    for key in ["name", "in", "required", "description", "x-multi-segment"] {
        if let Some(value) = written.value.get(key) {
            parameter[key] = value.clone();
        }
    }
    parameter["schema"] = schema(written);
    if is_tab_separated(written.value) {
        parameter["description"] = parameter["schema"]["description"].clone();
    }
    parameter
}

/// Returns the schema of a parameter that is not the body, whose keywords are its own keys.
fn schema(parameter: &Part) -> Value {
    if is_tab_separated(parameter.value) {
        let description = text(&parameter.value["description"]);
        let description = format!("Separate values with tabs. {description}");
        return json!({ "type": "string", "description": description });
    }
    // Some generators write `schema` here too.
    if parameter.value.get("type").is_none() && parameter.value.get("schema").is_some() {
        return parameter.get("schema").pointer();
    }
    parameter.pointer()
}

/// OpenAPI 3 has no style for this.
fn is_tab_separated(parameter: &Value) -> bool {
    parameter["type"] == "array" && parameter["collectionFormat"] == "tsv"
}

fn style(parameter: &Value) -> Value {
    if parameter["type"] != "array" {
        return json!({});
    }
    match text(&parameter["collectionFormat"]) {
        "multi" => json!({ "explode": true }),
        "ssv" => json!({ "style": "spaceDelimited" }),
        "pipes" => json!({ "style": "pipeDelimited" }),
        _ => json!({ "explode": false }),
    }
}

fn body(parameter: &Part, consumes: &[Value]) -> Value {
    let mut media_types: Vec<_> = consumes.iter().map(text).take(100).collect();
    if media_types.is_empty() {
        media_types.push("application/json");
    }
    let mut content = Map::new();
    for media_type in media_types {
        let schema = parameter.value.get("schema");
        let schema = schema.map_or(json!({}), |_| parameter.get("schema").pointer());
        content.insert(media_type.into(), json!({ "schema": schema }));
    }
    json!({
        "required": parameter.value["required"],
        "description": parameter.value["description"],
        "content": content,
    })
}

fn form(fields: &[Part], consumes: &[Value]) -> Value {
    let mut properties = Map::new();
    let mut encoding = Map::new();
    let mut required = Vec::new();
    let mut has_file = false;
    for field in fields {
        let name = text(&field.value["name"]);
        properties.insert(name.into(), schema(field));
        encoding.insert(name.into(), style(field.value));
        if field.value["required"] == true {
            required.push(name);
        }
        has_file |= field.value["format"] == "binary" || field.value["items"]["format"] == "binary";
    }
    let takes = |media_type| consumes.iter().any(|it| text(it).starts_with(media_type));
    let is_multipart = has_file || (takes(MULTIPART) && !takes(FORM));
    let media_type = if is_multipart { MULTIPART } else { FORM };
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    json!({
        "required": !required.is_empty(),
        "content": { media_type: { "schema": schema, "encoding": encoding } },
    })
}

impl<'a> Part<'a> {
    fn top(root: &'a Value, key: &str) -> Self {
        Self {
            value: &root[key],
            reference: child("#", key),
        }
    }

    fn get(&self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            reference: child(&self.reference, key),
        }
    }

    fn pointer(&self) -> Value {
        json!({ "$ref": self.reference })
    }

    /// Follows references as far as they lead. The result still has a `$ref` if one is broken.
    fn resolved(mut self, root: &'a Value) -> Self {
        for target in targets(self.value, root) {
            self.reference = text(&self.value["$ref"]).to_owned();
            self.value = target;
        }
        self
    }
}
