//! Fills a request for one call.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::compile::{Body, HttpTemplate, Node, Table, breaks_header};
use crate::template::filter::{Filter, plain_text};
use crate::template::input::Kind;
use crate::template::syntax::{Piece, Placeholder, fill};
use crate::template::url::{self, HOLE};
use crate::template::variables::{Variables, expand, expand_encoded, variables_in};
use crate::text::percent_encoded;
use crate::types::arguments::{Arguments, Json};

/// Everything about one request that its values decide.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    /// In place of `body`, for `multipart`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<Vec<Part>>,
}

/// One field of a multipart body. Its JSON is part of a call's fingerprint.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Part {
    pub name: String,
    pub value: PartValue,
}

#[derive(Debug, PartialEq, serde::Serialize)]
pub enum PartValue {
    Text(String),
    Json(String),
    /// The file that the `index`th value of a `path` input names.
    File {
        input: String,
        index: usize,
        path: String,
    },
}

/// What becomes of a nested table or array of `json` whose inputs are all absent.
#[derive(Clone, Copy, PartialEq)]
enum Emptied {
    LeftOut,
    Kept,
}

impl HttpTemplate {
    /// Fails unless the start of the URL is a web address once `variables` are expanded.
    pub fn check_origin(&self, variables: &Variables) -> Result<(), String> {
        let call = Call {
            template: self,
            arguments: &Arguments::default(),
            variables,
        };
        call.url_start()?;
        Ok(())
    }

    /// Fills in the values, and those of the `variables` that are given. An error is a sentence
    /// for the model.
    pub fn render(
        &self,
        arguments: &Arguments,
        variables: &Variables,
    ) -> Result<HttpRequest, String> {
        let call = Call {
            template: self,
            arguments,
            variables,
        };
        let mut headers = call.headers()?;
        let mut parts = None;
        let (body, content_type) = match &self.body {
            None => (None, ""),
            Some(Body::Multipart(table)) => {
                let parts = parts.insert(Vec::new());
                for (name, node) in table {
                    call.add_parts(name, node, parts)?;
                }
                (None, "")
            }
            Some(Body::Json(node)) => {
                // A server that takes an object expects one, even with no fields.
                let empty = matches!(node, Node::Table(_)).then(|| "{}".to_owned());
                (
                    call.json(node, Emptied::LeftOut).or(empty),
                    "application/json",
                )
            }
            Some(Body::Form(table)) => {
                (Some(call.form(table)?), "application/x-www-form-urlencoded")
            }
        };
        let is_content_type = |name: &str| name.eq_ignore_ascii_case("content-type");
        if body.is_some() && !headers.iter().any(|(name, _)| is_content_type(name)) {
            headers.push(("Content-Type".into(), content_type.into()));
        }
        Ok(HttpRequest {
            method: self.method.clone(),
            url: with_query(&call.url()?, &call.form(&self.query)?),
            headers,
            body,
            parts,
        })
    }

    /// Returns a `json` body for a fingerprint, which keeps emptied tables and arrays.
    pub fn fingerprinted_json(&self, arguments: &Arguments) -> Option<String> {
        let Some(Body::Json(node)) = &self.body else {
            return None;
        };
        let call = Call {
            template: self,
            arguments,
            variables: &Variables::new(),
        };
        call.json(node, Emptied::Kept)
    }
}

struct Call<'a> {
    template: &'a HttpTemplate,
    arguments: &'a Arguments,
    variables: &'a Variables,
}

/// A value of `query` or `form`, with its values filled in and encoded.
enum FormValue {
    Absent,
    Text(String),
    Array(Vec<FormValue>),
    Table(Vec<(String, FormValue)>),
}

impl Call<'_> {
    fn format_value(&self, placeholder: &Placeholder) -> String {
        let filter = placeholder.filter.unwrap_or(Filter::Raw);
        match placeholder.value(self.arguments) {
            Some(value) => filter.apply(&value, placeholder.input.kind),
            None => filter.absent().to_owned(),
        }
    }

    /// Fills `pieces`, and passes the result through `encode`.
    fn text(&self, pieces: &[Piece], encode: fn(&str) -> String) -> String {
        let written = |text: &str| expand_encoded(text, self.variables, encode);
        fill(pieces, written, |index| {
            encode(&self.format_value(&self.template.placeholders[index]))
        })
    }

    fn placeholders(&self, pieces: &[Piece]) -> Vec<&Placeholder> {
        let found = pieces.iter().filter_map(|piece| match piece {
            Piece::Text(_) => None,
            Piece::Placeholder(index) => Some(&self.template.placeholders[*index]),
        });
        found.collect()
    }

    /// Returns the placeholder that is the whole of `pieces`.
    fn only_placeholder(&self, pieces: &[Piece]) -> Option<&Placeholder> {
        match pieces {
            [Piece::Placeholder(index)] => Some(&self.template.placeholders[*index]),
            _ => None,
        }
    }

    fn is_left_out(&self, pieces: &[Piece]) -> bool {
        let is_alone = self.only_placeholder(pieces).is_some();
        self.placeholders(pieces).iter().any(|placeholder| {
            placeholder.value(self.arguments).is_none()
                && (is_alone || placeholder.may_give_nothing())
        })
    }

    fn url(&self) -> Result<String, String> {
        let pieces = &self.template.url;
        let mut filled = self.url_start()?;
        for (at, piece) in pieces.iter().enumerate().skip(1) {
            filled += &match piece {
                Piece::Text(text) => expand(text, self.variables),
                Piece::Placeholder(index) => {
                    let before = fill(&pieces[..at], str::to_owned, |_| HOLE.into());
                    let after = fill(&pieces[at + 1..], str::to_owned, |_| HOLE.into());
                    self.url_value(&self.template.placeholders[*index], &before, &after)?
                }
            };
        }
        Ok(filled)
    }

    /// Expands the URL up to its first value, and makes sure that this settles the server.
    fn url_start(&self) -> Result<String, String> {
        let (written, path) = url::split_origin(self.template.url_start());
        let mut origin = expand(written, self.variables);
        // An address is often kept with a `/` at its end.
        if path.starts_with('/') && origin.ends_with('/') {
            origin.pop();
        }
        let names = variables_in(written)?;
        let is_expanded = names.iter().all(|name| self.variables.contains_key(name));
        if is_expanded && !url::is_web_address(&origin) {
            return Err(format!(
                "the tool's `{written}` is not an address that begins with http:// or https://"
            ));
        }
        Ok(origin + &expand(path, self.variables))
    }

    fn url_value(
        &self,
        placeholder: &Placeholder,
        before: &str,
        after: &str,
    ) -> Result<String, String> {
        let name = &placeholder.name;
        let encoded = match placeholder.filter {
            Some(Filter::Raw) => return Ok(self.format_value(placeholder)),
            Some(filter) if filter.is_url() => self.format_value(placeholder),
            _ => percent_encoded(&self.format_value(placeholder)),
        };
        let dots = url::dots_beside(before, after);
        url::check_segments(name, &encoded, dots)?;
        // `/users/` is another resource than `/users/7`.
        let is_segment = dots.is_some() && before.ends_with('/') && !after.starts_with(HOLE);
        let may_be_empty = placeholder.filter == Some(Filter::UrlPath)
            || placeholder.input.default == Some(Value::from(""));
        if encoded.is_empty() && is_segment && !may_be_empty {
            return Err(format!(
                "`{name}` must not be empty, since it is a segment of the URL's path"
            ));
        }
        Ok(encoded)
    }

    fn headers(&self) -> Result<Vec<(String, String)>, String> {
        let mut headers = Vec::new();
        for (header, pieces) in &self.template.headers {
            if self.is_left_out(pieces) {
                continue;
            }
            for placeholder in self.placeholders(pieces) {
                let name = &placeholder.name;
                let text = self.format_value(placeholder);
                if text.contains(breaks_header) {
                    return Err(format!(
                        "`{name}` must not contain a line break or a control character, since it \
                         goes in a header"
                    ));
                }
                if header.eq_ignore_ascii_case("cookie") && pieces.len() > 1 && text.contains(';') {
                    return Err(format!(
                        "`{name}` must not contain `;`, which would begin another cookie"
                    ));
                }
            }
            let value = self.text(pieces, str::to_owned);
            if value.contains(breaks_header) {
                return Err(format!(
                    "a variable in the tool's header `{header}` holds a line break or a control \
                     character"
                ));
            }
            headers.push((header.clone(), value));
        }
        Ok(headers)
    }

    /// Writes `node` as JSON, unless it is left out. Going through text keeps numbers as written.
    fn json(&self, node: &Node, emptied: Emptied) -> Option<String> {
        // An empty list or object in an update would clear what is stored.
        let is_sent =
            |written: usize, filled: usize| filled > 0 || written == 0 || emptied == Emptied::Kept;
        match node {
            Node::Fixed(value) => Some(value.to_string()),
            Node::Text(pieces) => match self.only_placeholder(pieces) {
                Some(only) if matches!(only.filter, None | Some(Filter::Json)) => self.typed(only),
                Some(_) if self.is_left_out(pieces) => None,
                _ => Some(Value::from(self.text(pieces, str::to_owned)).to_string()),
            },
            Node::Array(nodes) => {
                let items: Vec<_> = nodes
                    .iter()
                    .filter_map(|node| self.json(node, emptied))
                    .collect();
                is_sent(nodes.len(), items.len()).then(|| format!("[{}]", items.join(",")))
            }
            Node::Table(table) => {
                let mut fields = Vec::new();
                for (name, node) in table {
                    if let Some(value) = self.json(node, emptied) {
                        fields.push(format!("{}:{value}", Value::from(name.as_str())));
                    }
                }
                is_sent(table.len(), fields.len()).then(|| format!("{{{}}}", fields.join(",")))
            }
        }
    }

    /// Returns a value as JSON of its own type.
    fn typed(&self, placeholder: &Placeholder) -> Option<String> {
        let input = &placeholder.input;
        match placeholder.value(self.arguments) {
            Some(value) => Some(Filter::Json.apply(&value, input.kind)),
            None if input.nullable && self.arguments.0.contains_key(&placeholder.name) => {
                Some("null".into())
            }
            None => None,
        }
    }

    /// Writes `table` as `name=value&…`.
    fn form(&self, table: &Table) -> Result<String, String> {
        let mut pairs = Vec::new();
        for (name, node) in table {
            pairs.extend(self.form_value(node)?.into_pairs(name));
        }
        Ok(pairs.join("&"))
    }

    /// Adds the parts of one field of a multipart body. They are named as those of a form are.
    fn add_parts(&self, name: &str, node: &Node, parts: &mut Vec<Part>) -> Result<(), String> {
        match node {
            Node::Table(table) => {
                for (key, node) in table {
                    self.add_parts(&format!("{name}[{key}]"), node, parts)?;
                }
            }
            Node::Array(nodes) => {
                let is_flat = nodes
                    .iter()
                    .all(|node| matches!(node, Node::Text(_) | Node::Fixed(_)));
                for (position, node) in nodes.iter().enumerate() {
                    let name = if is_flat {
                        name.to_owned()
                    } else {
                        format!("{name}[{position}]")
                    };
                    self.add_parts(&name, node, parts)?;
                }
            }
            Node::Text(_) | Node::Fixed(_) => {
                let only = match node {
                    Node::Text(pieces) => self.only_placeholder(pieces),
                    _ => None,
                };
                let encoded = self.form_value(node)?.into_pairs(name).join("&");
                for (index, (name, text)) in ::url::form_urlencoded::parse(encoded.as_bytes())
                    .into_owned()
                    .enumerate()
                {
                    let value = match only {
                        Some(only) if only.filter == Some(Filter::Json) => PartValue::Json(text),
                        Some(only) if only.filter.is_none() && only.input.is_path => {
                            PartValue::File {
                                input: only.name.clone(),
                                index,
                                path: text,
                            }
                        }
                        _ => PartValue::Text(text),
                    };
                    parts.push(Part { name, value });
                }
            }
        }
        Ok(())
    }

    fn form_value(&self, node: &Node) -> Result<FormValue, String> {
        Ok(match node {
            Node::Fixed(Value::Null) => FormValue::Absent,
            Node::Fixed(value) => FormValue::Text(percent_encoded(&value.to_string())),
            Node::Text(pieces) if self.is_left_out(pieces) => FormValue::Absent,
            Node::Text(pieces) => {
                if let Some(only) = self.only_placeholder(pieces)
                    && only.filter.is_none()
                    && let Some(value) = only.value(self.arguments)
                {
                    return FormValue::of(&value, &only.name, only.input.kind);
                }
                FormValue::Text(self.text(pieces, percent_encoded))
            }
            Node::Array(nodes) => {
                let items = nodes.iter().map(|node| self.form_value(node));
                FormValue::Array(items.collect::<Result<_, _>>()?)
            }
            Node::Table(table) => {
                let mut fields = Vec::new();
                for (name, node) in table {
                    fields.push((name.clone(), self.form_value(node)?));
                }
                FormValue::Table(fields)
            }
        })
    }
}

impl FormValue {
    fn of(value: &Json, name: &str, kind: Kind) -> Result<Self, String> {
        if value.is_null() {
            return Ok(Self::Absent);
        }
        if let Some(items) = value.items() {
            let items = items.iter().map(|item| Self::of(item, name, kind));
            return Ok(Self::Array(items.collect::<Result<_, _>>()?));
        }
        let Ok(object) = serde_json::from_str::<IndexMap<String, &RawValue>>(value.text()) else {
            return Ok(Self::Text(percent_encoded(&plain_text(value, kind))));
        };
        let mut fields = Vec::new();
        for (key, raw) in object {
            if key.contains(['[', ']']) {
                return Err(format!(
                    "the keys in `{name}` must not contain `[` or `]`, which would nest a field"
                ));
            }
            fields.push((key, Self::of(&Json::lenient(raw.get()), name, kind)?));
        }
        Ok(Self::Table(fields))
    }

    /// Returns the encoded `name=value` pairs of a field. An array of scalars repeats the name.
    fn into_pairs(self, name: &str) -> Vec<String> {
        let name = percent_encoded(name);
        let mut pairs = Vec::new();
        match self {
            Self::Array(items) if items.iter().all(Self::is_scalar) => {
                for item in items {
                    item.flatten(&name, &mut pairs);
                }
            }
            value => value.flatten(&name, &mut pairs),
        }
        pairs
    }

    fn is_scalar(&self) -> bool {
        matches!(self, Self::Absent | Self::Text(_))
    }

    /// Adds a pair for each scalar within, named as in `a[b][0][c]`.
    fn flatten(self, name: &str, pairs: &mut Vec<String>) {
        let nested = |key: &str| format!("{name}{}", percent_encoded(&format!("[{key}]")));
        match self {
            Self::Absent => {}
            Self::Text(text) => pairs.push(format!("{name}={text}")),
            Self::Array(mut items) => {
                items.retain(|item| !matches!(item, Self::Absent));
                for (position, item) in items.into_iter().enumerate() {
                    item.flatten(&nested(&position.to_string()), pairs);
                }
            }
            Self::Table(fields) => {
                for (key, value) in fields {
                    value.flatten(&nested(&key), pairs);
                }
            }
        }
    }
}

fn with_query(address: &str, query: &str) -> String {
    if query.is_empty() {
        return address.to_owned();
    }
    let (address, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
    let separator = if !address.contains('?') {
        "?"
    } else if address.ends_with(['?', '&']) {
        ""
    } else {
        "&"
    };
    format!("{address}{separator}{query}{fragment}")
}
