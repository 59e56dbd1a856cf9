//! Writes the keys of one tool, in as much detail as a model can be sent.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::credentials::Place;
use super::document::{Document, Operation, SkipReason, items, text};
use super::request::{Content, Input, Request};
use super::schema::{Converter, Detail, Nulls, Patterns, Schema, is_of_type, of_types, one_line};
use super::shape::Shape;
use crate::import::entries;
use crate::text::{clip, count, escape_controls};

/// The bytes that a tool's description and inputs may take. With its name and what a provider's
/// format adds, the definition then stays under 16 KiB.
const MAX_DEFINITION_BYTES: usize = 14 * 1024;
/// Some providers refuse a longer one.
const MAX_DESCRIPTION_CHARS: usize = 1000;

/// From the most detail to the least.
#[rustfmt::skip]
const DETAILS: &[Detail] = &[
    Detail { depth: 6, input_text: 600, nested_text: 300, choices: 300 },
    Detail { depth: 4, input_text: 300, nested_text: 100, choices: 60 },
    Detail { depth: 4, input_text: 200, nested_text: 0, choices: 60 },
    Detail { depth: 3, input_text: 200, nested_text: 0, choices: 30 },
    Detail { depth: 2, input_text: 200, nested_text: 0, choices: 30 },
    Detail { depth: 1, input_text: 120, nested_text: 0, choices: 30 },
    Detail { depth: 0, input_text: 80, nested_text: 0, choices: 10 },
    Detail { depth: 0, input_text: 0, nested_text: 0, choices: 0 },
];

/// Writes the tools of one document.
pub struct ToolWriter<'a> {
    pub document: &'a Document,
    /// The headers that every tool sends, as templates.
    pub headers: &'a [(String, String)],
    patterns: Patterns,
    /// The sizes of the body fields written so far. Many operations share their schemas, and
    /// writing a large one again, only to find that it does not fit, is slow.
    sizes: HashMap<SizeKey<'a>, usize>,
}

/// All that decides the size of a field of a JSON body.
#[derive(PartialEq, Eq, Hash)]
struct SizeKey<'a> {
    schemas: Vec<Vec<*const Value>>,
    name: String,
    description: &'a str,
    is_required: bool,
    detail: Detail,
}

/// The section of the tools file that one operation becomes.
pub struct ToolSection {
    pub keys: Map<String, Value>,
    /// Whether its schemas were cut to fit.
    pub is_shortened: bool,
}

/// The schemas of a tool's inputs, by name.
type Inputs = Map<String, Value>;

impl<'a> ToolWriter<'a> {
    pub fn new(document: &'a Document, headers: &'a [(String, String)]) -> Self {
        Self {
            document,
            headers,
            patterns: Patterns::default(),
            sizes: HashMap::new(),
        }
    }

    /// Describes `request`, which loses optional inputs if even their names are too many.
    pub fn write(
        &mut self,
        operation: &Operation,
        request: &mut Request<'a>,
        base_url: &str,
    ) -> Result<ToolSection, SkipReason> {
        let description = description(operation);
        let room = MAX_DEFINITION_BYTES.saturating_sub(json!(description).to_string().len());
        let (inputs, is_shortened) = match self.attempt(request, DETAILS[0], room)? {
            Some(inputs) => (inputs, false),
            None => (self.shorten(request, room)?, true),
        };
        let mut keys = Map::new();
        keys.insert("description".into(), description.into());
        if operation.is_read_only() {
            keys.insert("read_only".into(), true.into());
        }
        if !inputs.is_empty() {
            keys.insert("inputs".into(), inputs.into());
        }
        keys.insert("http".into(), self.http(operation, request, base_url));
        Ok(ToolSection { keys, is_shortened })
    }

    /// Describes inputs that do not fit in full, in the most detail that does.
    fn shorten(&mut self, request: &mut Request<'a>, room: usize) -> Result<Inputs, SkipReason> {
        // Less detail is quicker to write, so this way only one more attempt is wasted.
        let mut best = None;
        for &detail in DETAILS[1..].iter().rev() {
            match self.attempt(request, detail, room)? {
                Some(schemas) => best = Some(schemas),
                None => break,
            }
        }
        match best {
            Some(schemas) => Ok(schemas),
            None => self.drop_optional_inputs(request, room),
        }
    }

    /// Returns the schemas of the inputs, unless in this detail they take more than `room`.
    fn attempt(
        &mut self,
        request: &Request<'a>,
        detail: Detail,
        room: usize,
    ) -> Result<Option<Inputs>, SkipReason> {
        let keys = Vec::from_iter(
            request
                .inputs
                .iter()
                .map(|input| self.size_key(input, detail)),
        );
        let known_sizes = keys.iter().flatten().filter_map(|key| self.sizes.get(key));
        if known_sizes.sum::<usize>() > room {
            return Ok(None);
        }
        let mut schemas = Map::new();
        let mut total = 0;
        for (input, key) in request.inputs.iter().zip(keys) {
            let mut converter = Converter::new(
                self.document,
                &mut self.patterns,
                detail,
                MAX_DEFINITION_BYTES,
            );
            let schema = input_schema(self.document, input, detail, &mut converter)?;
            let size = if converter.is_exhausted() {
                MAX_DEFINITION_BYTES + 1
            } else {
                size_of_input(&input.name, &schema)
            };
            self.sizes.extend(key.map(|key| (key, size)));
            total += size;
            if total > room {
                return Ok(None);
            }
            schemas.insert(input.name.clone(), schema);
        }
        Ok(Some(schemas))
    }

    /// Returns the key under which an input's size is kept, if it belongs to a JSON body.
    fn size_key(&self, input: &Input<'a>, detail: Detail) -> Option<SizeKey<'a>> {
        if !matches!(input.place, Place::Json | Place::Body) {
            return None;
        }
        // References to one schema share a key, unless they add keywords of their own.
        let address = |source: &&'a Value| match self.document.target(source) {
            Ok(Some(target)) if entries(source).count() == 1 => std::ptr::from_ref(target),
            _ => std::ptr::from_ref(*source),
        };
        let alternatives = input.field.alternatives.iter();
        Some(SizeKey {
            schemas: alternatives
                .map(|sources| sources.iter().map(address).collect())
                .collect(),
            name: input.name.clone(),
            description: input.description,
            is_required: input.field.required,
            detail,
        })
    }

    /// Describes the inputs in the least detail, and drops the last optional ones until they fit.
    fn drop_optional_inputs(
        &mut self,
        request: &mut Request<'a>,
        room: usize,
    ) -> Result<Inputs, SkipReason> {
        let detail = DETAILS[DETAILS.len() - 1];
        let mut converter = Converter::new(self.document, &mut self.patterns, detail, room);
        let mut schemas = Map::new();
        let mut size = 0;
        for input in &request.inputs {
            let schema = input_schema(self.document, input, detail, &mut converter)?;
            size += size_of_input(&input.name, &schema);
            schemas.insert(input.name.clone(), schema);
        }
        let mut kept = Vec::new();
        let before = request.inputs.len();
        while let Some(input) = request.inputs.pop() {
            if size > room && !input.field.required {
                size -= size_of_input(&input.name, &schemas[&input.name]);
                schemas.swap_remove(&input.name);
            } else {
                kept.push(input);
            }
        }
        if size > room {
            let cause = "its required inputs alone are over 16 KiB";
            return Err(SkipReason::Unsupported(cause.into()));
        }
        request.inputs.extend(kept.into_iter().rev());
        if request.inputs.len() < before {
            let dropped = count(before - request.inputs.len(), "optional input");
            request.omissions.push(format!("the last {dropped}"));
        }
        Ok(schemas)
    }

    fn http(&self, operation: &Operation, request: &Request, base_url: &str) -> Value {
        let mut http = json!({
            "method": operation.method,
            "url": format!("{base_url}{}", request.path),
        });
        if let Some(media_type) = request.json_type {
            http["json"] = json!({});
            if media_type != "application/json" {
                http["headers"]["Content-Type"] = media_type.into();
            }
        }
        for input in &request.inputs {
            let filter = if input.content == Content::Json {
                "|json"
            } else {
                ""
            };
            let placeholder = format!("{{{{{}{filter}}}}}", input.name);
            set(&mut http, input.place, &input.key, placeholder);
        }
        for credential in &request.credentials {
            let mut template = credential.template.clone();
            if credential.key == "Cookie"
                && let Some(Value::String(earlier)) = http.pointer("/headers/Cookie")
            {
                template = format!("{earlier}; {template}");
            }
            set(&mut http, credential.place, &credential.key, template);
        }
        for (name, template) in self.headers {
            set(&mut http, Place::Header, name, template.clone());
        }
        http
    }
}

fn set(http: &mut Value, place: Place, key: &str, template: String) {
    match place {
        Place::Path => {}
        Place::Query => http["query"][key] = template.into(),
        Place::Header => http["headers"][key] = template.into(),
        Place::Json => http["json"][key] = template.into(),
        Place::Form => http["form"][key] = template.into(),
        Place::Multipart => http["multipart"][key] = template.into(),
        Place::Body => http["json"] = template.into(),
    }
}

fn description(operation: &Operation) -> String {
    let summary = text(&operation.definition["summary"]).trim();
    let details = text(&operation.definition["description"]).trim();
    let mut description = match (summary, details) {
        ("", "") => operation.signature(),
        (summary, "") => summary.to_owned(),
        (summary, details) if details.starts_with(summary) => details.to_owned(),
        (summary, details) => format!("{summary}\n\n{details}"),
    };
    if operation.definition["deprecated"] == true {
        description.insert_str(0, "Deprecated. ");
    }
    let description = escape_controls(&description);
    let clipped = clip(&description, MAX_DESCRIPTION_CHARS);
    clipped.chars().take(MAX_DESCRIPTION_CHARS).collect()
}

fn input_schema<'a>(
    document: &'a Document,
    input: &Input<'a>,
    detail: Detail,
    converter: &mut Converter<'a, '_>,
) -> Result<Value, SkipReason> {
    let is_json =
        matches!(input.place, Place::Json | Place::Body) || input.content == Content::Json;
    let nulls = if is_json { Nulls::Kept } else { Nulls::Dropped };
    let mut schema = converter.input(&input.field.alternatives, nulls)?;
    let shape = Shape::of(document, &input.field.alternatives[0])?;

    let of_schema = schema.shift_remove("description").unwrap_or_default();
    let mut sentences = vec![match input.description {
        "" => text(&of_schema).to_owned(),
        own => one_line(own, detail.input_text),
    }];
    if let Some(instruction) = input.written_as {
        sentences.push(instruction.to_owned());
        let choices = schema.get("items").map_or(&[][..], |of| items(&of["enum"]));
        if !choices.is_empty() {
            sentences.push(format!("Choose from {}.", json!(choices)));
        }
    }
    if input.is_ambiguous {
        sentences.push(format!("Sent as `{}`.", one_line(&input.key, 100)));
    }
    if matches!(input.content, Content::File | Content::Files) {
        sentences.push("Give the path of a file to upload.".into());
        schema = of_types(&["path"]);
    }
    if input.content == Content::Files {
        schema = Schema::from_iter([
            ("type".to_owned(), "array".into()),
            ("items".to_owned(), schema.into()),
        ]);
    }
    let is_untyped = schema.get("items") == Some(&json!({}));
    if input.written_as.is_some() || (is_untyped && !is_json) {
        schema = of_types(&["string"]);
    }
    // An input's default is sent, and in an update it would overwrite what is stored. So the model
    // is only told of it, unless the API needs a value anyway.
    let default = shape.get("default");
    if input.field.required && input.place != Place::Path && is_valid_default(default, &schema) {
        schema.insert("default".into(), default.clone());
    } else if !default.is_null() && detail.input_text > 0 {
        sentences.push(format!("(default: {})", one_line(&default.to_string(), 60)));
    }
    if !input.field.required {
        schema.insert("optional".into(), true.into());
    }
    let description = sentences.join(" ").trim().to_owned();
    if description.is_empty() {
        return Ok(schema.into());
    }
    if schema.len() == 1 && schema.get("type").is_some_and(|kind| kind == "string") {
        return Ok(description.into());
    }
    schema.insert("description".into(), description.into());
    Ok(schema.into())
}

/// Returns whether `default` is a valid value of `schema`, which in real documents it often is not.
fn is_valid_default(default: &Value, schema: &Schema) -> bool {
    let kind = schema.get("type").map_or("", text);
    is_of_type(default, kind)
        && jsonschema::validator_for(&json!(schema)).is_ok_and(|schema| schema.is_valid(default))
}

/// Estimates the bytes that an input adds to a request. Its name may be sent twice, the second time
/// in `required`, and the short form of a string is expanded.
fn size_of_input(name: &str, schema: &Value) -> usize {
    let short_form = if schema.is_string() { 32 } else { 0 };
    2 * (name.len() + 4) + schema.to_string().len() + short_form
}
