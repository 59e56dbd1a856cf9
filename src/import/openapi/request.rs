//! Finds the inputs of an operation, and where in the request each one goes.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::address::{Segment, segments};
use super::credentials::{Credential, Credentials, Place, is_header_name};
use super::document::{Document, Operation, SkipReason, excerpt, items, text};
use super::shape::{Field, Fields, Shape};
use crate::import::entries;
use crate::import::names::{Names, input_name};

/// Headers that follow from the rest of the request, in lower case.
const AUTOMATIC_HEADERS: &[&str] = &[
    "accept",
    "content-length",
    "content-type",
    "host",
    "transfer-encoding",
];

/// An operation as a request template.
pub struct Request<'a> {
    /// The template of what follows the server's address.
    pub path: String,
    pub inputs: Vec<Input<'a>>,
    pub credentials: Vec<Credential>,
    /// Those that it may send, and does not.
    pub optional_credentials: Vec<Credential>,
    /// The media type of the body, if the request has a JSON one.
    pub json_type: Option<&'a str>,
    /// The optional parts that cannot be expressed.
    pub omissions: Vec<String>,
}

/// One value that the model gives.
pub struct Input<'a> {
    /// Its name in the tool.
    pub name: String,
    pub place: Place,
    /// Its name in the request.
    pub key: String,
    pub field: Field<'a>,
    /// A parameter's own description, which outranks that of its schema.
    pub description: &'a str,
    /// Set when a template cannot serialise the value, so that the model has to write it as text.
    pub written_as: Option<&'static str>,
    pub content: Content,
    /// Its name does not tell which field of the request it is.
    pub is_ambiguous: bool,
}

/// What a field of a form or a multipart body holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Plain,
    Json,
    File,
    Files,
}

/// How a body is encoded, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Encoding {
    Json,
    MergePatch,
    OtherJson,
    Form,
    Multipart,
    /// The API takes any type, and is sent JSON.
    Any,
}

struct Builder<'a> {
    document: &'a Document,
    names: Names,
    request: Request<'a>,
}

impl<'a> Request<'a> {
    /// Reads the parameters, the body and the security of `operation`.
    pub fn of(
        document: &'a Document,
        operation: &Operation<'a>,
        credentials: &Credentials,
    ) -> Result<Self, SkipReason> {
        let security = credentials.of(operation)?;
        let (sent, unsent) = if security.is_optional {
            (Vec::new(), security.credentials)
        } else {
            (security.credentials, Vec::new())
        };
        let mut builder = Builder {
            document,
            names: Names::default(),
            request: Self {
                path: String::new(),
                inputs: Vec::new(),
                credentials: sent,
                optional_credentials: unsent,
                json_type: None,
                omissions: Vec::new(),
            },
        };
        // An operation's parameter replaces its path's, of the same place and name.
        let mut parameters = IndexMap::new();
        for list in [
            operation.shared_parameters,
            &operation.definition["parameters"],
        ] {
            for parameter in items(list) {
                let parameter = document.resolve(parameter)?;
                let identity = (text(&parameter["in"]), text(&parameter["name"]));
                parameters.insert(identity, parameter);
            }
        }
        builder.add_path(operation.path, &parameters)?;
        for parameter in parameters.values() {
            builder.add_parameter(parameter, credentials)?;
        }
        builder.add_body(operation)?;
        builder.omit_braced_keys()?;
        builder.mark_ambiguous_names();
        Ok(builder.request)
    }
}

impl<'a> Builder<'a> {
    fn add_path(
        &mut self,
        path: &'a str,
        parameters: &IndexMap<(&'a str, &'a str), &'a Value>,
    ) -> Result<(), SkipReason> {
        let is_declared = |name: &str| parameters.contains_key(&("path", name));
        let mut input_names = IndexMap::new();
        for segment in segments(path, is_declared) {
            let key = match segment {
                Segment::Literal(text) => {
                    self.request.path.push_str(&text);
                    continue;
                }
                Segment::Parameter(key) => key,
            };
            let parameter = parameters.get(&("path", key)).copied();
            let parameter = parameter.unwrap_or(&Value::Null);
            if matches!(text(&parameter["style"]), "label" | "matrix") {
                let cause = format!("the style of `{}` is not `simple`", excerpt(key));
                return Err(SkipReason::Unsupported(cause));
            }
            if !input_names.contains_key(key) {
                let mut input = self.parameter_input(key, Place::Path, parameter)?;
                input.field.required = true;
                input_names.insert(key, input.name.clone());
                self.request.inputs.push(input);
            }
            // GitHub marks the parameters that hold slashes, such as a file's path.
            let has_slashes = parameter["x-multi-segment"] == true;
            let filter = if has_slashes { "|urlpath" } else { "" };
            let placeholder = format!("{{{{{}{filter}}}}}", input_names[key]);
            self.request.path.push_str(&placeholder);
        }
        Ok(())
    }

    fn add_parameter(
        &mut self,
        parameter: &'a Value,
        credentials: &Credentials,
    ) -> Result<(), SkipReason> {
        let key = text(&parameter["name"]);
        let is_required = parameter["required"] == true;
        let place = match text(&parameter["in"]) {
            "path" => return Ok(()),
            "header" if AUTOMATIC_HEADERS.contains(&key.to_ascii_lowercase().as_str()) => {
                return Ok(());
            }
            "header" if is_header_name(key) => Place::Header,
            "query" if !key.is_empty() => Place::Query,
            other => {
                let what = format!("the {} parameter `{}`", excerpt(other), excerpt(key));
                return self.omit(what, is_required);
            }
        };
        let fills =
            |known: &Credential| known.place == place && known.key.eq_ignore_ascii_case(key);
        if self.request.credentials.iter().any(fills) {
            return Ok(());
        }
        if !is_required && self.request.optional_credentials.iter().any(fills) {
            return Ok(());
        }
        if let Some(credential) = credentials.for_parameter(parameter, place) {
            self.request.credentials.push(credential);
            return Ok(());
        }
        let is_spread = place == Place::Query
            && is_exploded_form(parameter)
            && self.may_be("object", &[&parameter["schema"]])?;
        if is_spread {
            return self.add_spread_object(key, place, &[&parameter["schema"]], is_required);
        }
        let input = self.parameter_input(key, place, parameter)?;
        self.request.inputs.push(input);
        Ok(())
    }

    /// Adds each property of an object as a field of its own, as the style `form` does by default.
    fn add_spread_object(
        &mut self,
        key: &str,
        place: Place,
        sources: &[&'a Value],
        is_required: bool,
    ) -> Result<(), SkipReason> {
        let fields = Shape::of(self.document, sources)?.fields()?;
        let key = excerpt(key);
        if fields.named.is_empty() {
            return self.omit(format!("the free-form parameter `{key}`"), is_required);
        }
        if fields.is_open {
            self.omit(format!("the unnamed fields of `{key}`"), false)?;
        }
        for (key, mut field) in fields.named {
            field.required &= is_required;
            let input = self.input(key, place, field);
            self.request.inputs.push(input);
        }
        Ok(())
    }

    fn parameter_input(
        &mut self,
        key: &str,
        place: Place,
        parameter: &'a Value,
    ) -> Result<Input<'a>, SkipReason> {
        let field = Field {
            alternatives: vec![vec![&parameter["schema"]]],
            required: parameter["required"] == true,
        };
        let mut input = self.input(key, place, field);
        input.description = text(&parameter["description"]);
        self.apply_style(&mut input, parameter)?;
        if entries(&parameter["content"]).any(|(media_type, _)| media_type.contains("json")) {
            input.written_as = Some("Write it as JSON.");
        }
        Ok(input)
    }

    /// Applies the `style` and `explode` of a parameter, or of a form field's encoding.
    fn apply_style(&self, input: &mut Input<'a>, encoding: &Value) -> Result<(), SkipReason> {
        let sources = &input.field.alternatives[0];
        let is_array = self.may_be("array", sources)?;
        if !is_array && !self.may_be("object", sources)? {
            return Ok(());
        }
        let is_list = is_array && !self.may_hold_objects(sources)?;
        let can_repeat = matches!(input.place, Place::Query | Place::Form | Place::Multipart);
        let explode = encoding["explode"].as_bool();
        match (text(&encoding["style"]), explode) {
            // An array of objects is numbered instead, as in `items[0][price]`.
            ("deepObject", _) if is_list && !input.key.ends_with("[]") => input.key.push_str("[]"),
            ("deepObject", _) => {}
            (_, Some(true)) | ("" | "form", None) if can_repeat => {}
            ("spaceDelimited", _) => input.written_as = Some("Separate values with spaces."),
            ("pipeDelimited", _) => input.written_as = Some("Separate values with `|`."),
            _ => input.written_as = Some("Separate values with commas."),
        }
        Ok(())
    }

    fn add_body(&mut self, operation: &Operation<'a>) -> Result<(), SkipReason> {
        let body = self
            .document
            .resolve(&operation.definition["requestBody"])?;
        let Some((first_type, _)) = entries(&body["content"]).next() else {
            return Ok(());
        };
        let is_required = body["required"] == true;
        let is_incidental =
            !is_required && (operation.is_read_only() || operation.method == "DELETE");
        let mut offered = Vec::new();
        for (name, media) in entries(&body["content"]) {
            if let Some(encoding) = Encoding::of(name) {
                offered.push((encoding, name, self.document.resolve(media)?));
            }
        }
        offered.sort_by_key(|(encoding, ..)| *encoding);
        let mut best = offered.first().copied();
        // No other encoding can carry a file.
        if let Some(&multipart @ (_, _, media)) = offered
            .iter()
            .find(|(encoding, ..)| *encoding == Encoding::Multipart)
            && self.has_file(media)?
        {
            best = Some(multipart);
        }
        let Some((encoding, media_type, media)) = best else {
            let what = format!("the body of type {}", excerpt(first_type));
            if is_incidental {
                return self.omit(what, is_required);
            }
            return Err(SkipReason::Unsupported(format!(
                "{what} is neither JSON nor a form"
            )));
        };
        let shape = Shape::of(self.document, &[&media["schema"]])?;
        if shape.get("format") == "binary" {
            return Err(SkipReason::Unsupported("its body is a file".into()));
        }
        let is_closed = shape.get("additionalProperties") == false;
        let fields = shape.fields()?;
        if fields.named.is_empty() && !is_required && (is_closed || operation.is_read_only()) {
            return Ok(());
        }
        if matches!(encoding, Encoding::Form | Encoding::Multipart) {
            if fields.named.is_empty() && !is_closed {
                return self.omit("the form with no named fields".into(), is_required);
            }
            let place = if encoding == Encoding::Form {
                Place::Form
            } else {
                Place::Multipart
            };
            return self.add_form(place, fields, &media["encoding"]);
        }
        self.request.json_type = match encoding {
            Encoding::MergePatch | Encoding::OtherJson => Some(media_type),
            _ => Some("application/json"),
        };
        // Only an input for the whole body can hold fields that the model names.
        if fields.is_open || (fields.named.is_empty() && !is_closed) {
            let field = Field {
                alternatives: vec![vec![&media["schema"]]],
                required: !is_incidental,
            };
            let mut input = self.input("body", Place::Body, field);
            input.description = text(&body["description"]);
            self.request.inputs.push(input);
            return Ok(());
        }
        for (key, field) in fields.named {
            let input = self.input(key, Place::Json, field);
            self.request.inputs.push(input);
        }
        Ok(())
    }

    fn add_form(
        &mut self,
        place: Place,
        fields: Fields<'a>,
        encodings: &Value,
    ) -> Result<(), SkipReason> {
        if fields.is_open {
            self.omit("the unnamed fields of its form".into(), false)?;
        }
        for (key, field) in fields.named {
            let encoding = &encodings[key];
            let sources = &field.alternatives[0];
            // Any of these keywords outranks `contentType`.
            let has_style = ["style", "explode", "allowReserved"]
                .iter()
                .any(|keyword| encoding.get(keyword).is_some());
            let is_object = self.may_be("object", sources)?;
            if has_style && is_object && is_exploded_form(encoding) {
                self.add_spread_object(key, place, sources, field.required)?;
                continue;
            }
            let is_json = match text(&encoding["contentType"]) {
                _ if has_style => false,
                "" => is_object || self.may_hold_objects(sources)?,
                media_type => {
                    media_type.contains("json") && (is_object || !self.may_be("string", sources)?)
                }
            };
            let files = self.files(sources)?.filter(|_| place == Place::Multipart);
            let mut input = self.input(key, place, field);
            match files {
                Some(content) => input.content = content,
                None if is_json => input.content = Content::Json,
                None => self.apply_style(&mut input, encoding)?,
            }
            self.request.inputs.push(input);
        }
        Ok(())
    }

    /// Tells whether a multipart field holds one file or several. Returns `None` if it holds no
    /// file.
    fn files(&self, sources: &[&'a Value]) -> Result<Option<Content>, SkipReason> {
        // In OpenAPI 3.1, a part with an empty schema holds raw bytes.
        let is_empty = |schema: &Value| schema.as_object().is_some_and(serde_json::Map::is_empty);
        if matches!(sources, [only] if is_empty(only)) {
            return Ok(Some(Content::File));
        }
        for shape in Shape::of(self.document, sources)?.with_branches()? {
            if shape.is_file() {
                return Ok(Some(Content::File));
            }
            let item = shape.get("items");
            if is_empty(item) || Shape::of(self.document, &[item])?.is_file() {
                return Ok(Some(Content::Files));
            }
        }
        Ok(None)
    }

    fn has_file(&self, media: &'a Value) -> Result<bool, SkipReason> {
        for field in Shape::of(self.document, &[&media["schema"]])?
            .fields()?
            .named
            .values()
        {
            if self.files(&field.alternatives[0])?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Marks the inputs whose keys differ only in characters that a name cannot hold.
    fn mark_ambiguous_names(&mut self) {
        let mut counts: HashMap<_, usize> = HashMap::new();
        for input in &self.request.inputs {
            *counts.entry(input_name(&input.key)).or_default() += 1;
        }
        for input in &mut self.request.inputs {
            let name = input_name(&input.key);
            input.is_ambiguous = name != input.key && (counts[&name] > 1 || !input.key.is_ascii());
        }
    }

    /// Creates an input. If its name is taken, it is prefixed with its location in the request.
    fn input(&mut self, key: &str, place: Place, field: Field<'a>) -> Input<'a> {
        let mut name = input_name(key);
        if !self.names.take_exactly(&name) {
            let prefix = match place {
                Place::Path => "path",
                Place::Query => "query",
                Place::Header => "header",
                Place::Json | Place::Form | Place::Multipart | Place::Body => "body",
            };
            name = self.names.take(&format!("{prefix}_{name}"), key);
        }
        Input {
            name,
            place,
            key: key.to_owned(),
            field,
            description: "",
            written_as: None,
            content: Content::Plain,
            is_ambiguous: false,
        }
    }

    /// Leaves a parameter or a body out, unless the operation cannot do without it.
    fn omit(&mut self, what: String, is_required: bool) -> Result<(), SkipReason> {
        if is_required {
            return Err(SkipReason::Unsupported(format!(
                "{what} cannot be expressed"
            )));
        }
        self.request.omissions.push(what);
        Ok(())
    }

    fn may_hold_objects(&self, sources: &[&'a Value]) -> Result<bool, SkipReason> {
        for shape in Shape::of(self.document, sources)?.with_branches()? {
            if self.may_be("object", &[shape.get("items")])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Omits fields whose name holds `{{`, which a template cannot express.
    fn omit_braced_keys(&mut self) -> Result<(), SkipReason> {
        for input in std::mem::take(&mut self.request.inputs) {
            if input.key.contains("{{") {
                let what = format!("the field `{}`", excerpt(&input.key));
                self.omit(what, input.field.required)?;
            } else {
                self.request.inputs.push(input);
            }
        }
        Ok(())
    }

    fn may_be(&self, kind: &str, sources: &[&'a Value]) -> Result<bool, SkipReason> {
        let shapes = Shape::of(self.document, sources)?.with_branches()?;
        Ok(shapes.iter().any(|shape| shape.types().contains(&kind)))
    }
}

fn is_exploded_form(encoding: &Value) -> bool {
    matches!(text(&encoding["style"]), "" | "form") && encoding["explode"] != false
}

impl Encoding {
    fn of(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next().unwrap_or_default();
        // It may become a header, in a template.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/+-._;= ".contains(c);
        match essence.trim().to_ascii_lowercase().as_str() {
            "application/json" => Some(Self::Json),
            "application/x-www-form-urlencoded" => Some(Self::Form),
            "multipart/form-data" => Some(Self::Multipart),
            "*/*" | "application/*" | "application/*+json" => Some(Self::Any),
            _ if !media_type.chars().all(is_plain) => None,
            "application/merge-patch+json" => Some(Self::MergePatch),
            other if other.ends_with("+json") || other == "text/json" => Some(Self::OtherJson),
            _ => None,
        }
    }
}
