//! Checks the `http` table of a tool.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::template::error::{Compiled, Field, TemplateError};
use crate::template::input::Inputs;
use crate::template::syntax::{self, Parser, Piece, Placeholder};
use crate::template::{lints, url, variables};

/// Headers that say where a request goes, or where it ends.
const FRAMING_HEADERS: &[&str] = &["host", "content-length", "transfer-encoding"];

/// A tool's `http` table, as written.
pub struct HttpSource<'a> {
    pub url: &'a str,
    pub method: Option<&'a str>,
    pub query: &'a Map<String, Value>,
    pub form: Option<&'a Map<String, Value>>,
    pub multipart: Option<&'a Map<String, Value>>,
    pub json: Option<&'a Value>,
    pub headers: &'a IndexMap<String, String>,
}

/// A request, ready to take values.
#[derive(Debug)]
pub struct HttpTemplate {
    pub(super) method: String,
    pub(super) url: Vec<Piece>,
    pub(super) query: Table,
    pub(super) body: Option<Body>,
    pub(super) headers: Vec<(String, Vec<Piece>)>,
    pub(super) placeholders: Vec<Placeholder>,
    /// Those of the URL, the query and the body come first.
    variables: Vec<String>,
    target_variable_count: usize,
    warnings: Vec<String>,
}

pub(super) type Table = Vec<(String, Node)>;

#[derive(Debug)]
pub(super) enum Body {
    Form(Table),
    Multipart(Table),
    Json(Node),
}

/// A value of `query` or of a body, in which each string is a template.
#[derive(Debug)]
pub(super) enum Node {
    Text(Vec<Piece>),
    /// A number, a boolean or null.
    Fixed(Value),
    Array(Vec<Node>),
    Table(Table),
}

impl HttpTemplate {
    /// Parses a request, and refuses one in which a value could choose where it goes.
    pub fn compile(source: &HttpSource, inputs: &Inputs) -> Result<Self, Box<TemplateError>> {
        let mut compiler = Compiler {
            parser: Parser::new(inputs),
            variables: Vec::new(),
            warnings: Vec::new(),
        };
        let url = compiler.url(source.url.trim())?;
        let query = compiler.table(source.query, "query")?;
        let body = compiler.body(source)?;
        let target_variable_count = compiler.variables.len();
        let mut headers = Vec::new();
        for (name, text) in source.headers {
            headers.push((name.clone(), compiler.header(name, text)?));
        }
        let default_method = if body.is_some() { "POST" } else { "GET" };
        Ok(Self {
            method: method(source.method.unwrap_or(default_method))?,
            url,
            query,
            body,
            headers,
            placeholders: compiler.parser.placeholders,
            variables: compiler.variables,
            target_variable_count,
            warnings: compiler.warnings,
        })
    }

    /// Returns the method, in capitals.
    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn variables(&self) -> Vec<String> {
        self.variables.clone()
    }

    /// Lists the variables that the request uses outside its headers.
    pub fn target_variables(&self) -> Vec<String> {
        self.variables[..self.target_variable_count].to_vec()
    }

    /// Returns the origin of the URL, or the `$VAR` that holds it.
    pub fn hosts(&self) -> Vec<String> {
        let origin = url::shown_origin(self.url_start());
        vec![origin.replace(['{', '}'], "")]
    }

    /// Lists what is allowed but unlikely to be meant, for `check` to mention.
    pub fn warnings(&self, inputs: &Inputs) -> Vec<String> {
        let mut warnings = lints::unused_inputs(inputs, &self.placeholders);
        warnings.extend_from_slice(&self.warnings);
        warnings
    }

    /// Returns the URL up to its first placeholder, which is past the host and the port.
    pub(super) fn url_start(&self) -> &str {
        syntax::texts(&self.url).next().unwrap_or_default()
    }
}

struct Compiler<'a> {
    parser: Parser<'a>,
    variables: Vec<String>,
    warnings: Vec<String>,
}

impl Compiler<'_> {
    /// Parses one string of the table `key`.
    fn text(&mut self, text: &str, key: &str) -> Compiled<Vec<Piece>> {
        let first = self.parser.placeholders.len();
        let pieces = self.parser.parse(text, &Field::Http)?;
        variables::collect(&pieces, &Field::Http, &mut self.variables)?;
        for warning in variables::missing_braces(&pieces, key) {
            // A body may be GraphQL, whose variables are written in this way.
            if !matches!(key, "url" | "query" | "headers") {
                self.warnings.push(warning);
                continue;
            }
            let (message, advice) = warning.split_once("; ").unwrap_or_default();
            return Err(Field::Http.error(text, message, advice));
        }

        let own = &self.parser.placeholders[first..];
        if !matches!(key, "json" | "url")
            && let Some(optional) = own.iter().find(|it| it.may_give_nothing())
            && let Some(other) = own.iter().find(|it| it.name != optional.name)
        {
            let message = format!(
                "without `{}`, a field of `{key}` would be left out, and `{}` with it",
                optional.name, other.name
            );
            return Err(optional.error(message, "give it a `default`, or a field of its own"));
        }
        Ok(pieces)
    }

    fn url(&mut self, text: &str) -> Compiled<Vec<Piece>> {
        let pieces = self.text(text, "url")?;
        let start = match pieces.first() {
            Some(Piece::Text(start)) => start.as_str(),
            _ => "",
        };
        let (origin, path) = url::split_origin(start);
        if let Some(first) = self.parser.placeholders.first()
            && path.is_empty()
        {
            return Err(first.error(
                format!("`{}` would help choose the server", first.written),
                "a placeholder goes after the `/` that ends the host and the port",
            ));
        }
        let is_address = if origin.contains("${") {
            origin.starts_with("${") || url::has_web_scheme(origin)
        } else {
            url::is_web_address(origin)
        };
        if !is_address {
            return Err(Field::Http.error(
                text,
                "`url` is not a web address",
                "begin it with http://, https:// or a variable such as ${API_URL}",
            ));
        }
        let placeholders = &self.parser.placeholders;
        if let Some(optional) = placeholders.iter().find(|it| it.may_give_nothing()) {
            return Err(optional.error(
                format!(
                    "`{}` may be absent, which would change the URL",
                    optional.name
                ),
                "give it a `default`, or move it to `query`, which leaves an absent input out",
            ));
        }
        Ok(pieces)
    }

    fn body(&mut self, source: &HttpSource) -> Compiled<Option<Body>> {
        match (source.form, source.multipart, source.json) {
            (None, None, None) => Ok(None),
            (Some(form), None, None) => Ok(Some(Body::Form(self.table(form, "form")?))),
            (None, Some(parts), None) => {
                let mut headers = source.headers.keys();
                if let Some(name) = headers.find(|name| name.eq_ignore_ascii_case("content-type")) {
                    let message = "a `multipart` body sets its own type, with its boundary";
                    return Err(Field::Http.error(name, message, "remove the header"));
                }
                Ok(Some(Body::Multipart(self.table(parts, "multipart")?)))
            }
            (None, None, Some(json)) => {
                let node = self.node(json, "json")?;
                if let Node::Text(pieces) = &node
                    && let Some(Piece::Text(start)) = pieces.first()
                    && start.trim_start().starts_with(['{', '['])
                {
                    return Err(Field::Http.error(
                        "json",
                        "this `json` would be sent as one string",
                        "write it as a table, such as json = { text = \"{{text}}\" }",
                    ));
                }
                Ok(Some(Body::Json(node)))
            }
            (form, ..) => Err(Field::Http.error(
                if form.is_some() { "form" } else { "multipart" },
                "a request has only one body",
                "keep one of `form`, `multipart` and `json`",
            )),
        }
    }

    fn table(&mut self, fields: &Map<String, Value>, key: &str) -> Compiled<Table> {
        let mut table = Vec::new();
        for (name, value) in fields {
            if name.contains("{{") {
                return Err(Field::Http.error(
                    name,
                    "a field's name takes no placeholder",
                    "to let the model name fields, use an input of type `object`",
                ));
            }
            table.push((name.clone(), self.node(value, key)?));
        }
        Ok(table)
    }

    fn node(&mut self, value: &Value, key: &str) -> Compiled<Node> {
        Ok(match value {
            Value::String(text) => Node::Text(self.text(text, key)?),
            Value::Object(fields) => Node::Table(self.table(fields, key)?),
            Value::Array(items) => {
                let nodes = items.iter().map(|item| self.node(item, key));
                Node::Array(nodes.collect::<Compiled<_>>()?)
            }
            fixed => Node::Fixed(fixed.clone()),
        })
    }

    fn header(&mut self, name: &str, text: &str) -> Compiled<Vec<Piece>> {
        let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        if name.is_empty() || !name.chars().all(is_token) {
            let message = format!("`{name}` cannot be a header's name");
            return Err(Field::Http.error(name, message, "use letters, digits and `-`"));
        }
        if text.contains(breaks_header) {
            let message = format!("the header `{name}` holds a line break or a control character");
            return Err(Field::Http.error(name, message, "write it on one line"));
        }
        let first = self.parser.placeholders.len();
        let pieces = self.text(text, "headers")?;
        if let Some(placeholder) = self.parser.placeholders.get(first)
            && FRAMING_HEADERS.contains(&name.to_ascii_lowercase().as_str())
        {
            let message = format!("the header `{name}` takes no placeholder");
            return Err(placeholder.error(message, "remove the header"));
        }
        Ok(pieces)
    }
}

pub(super) fn breaks_header(c: char) -> bool {
    c.is_ascii_control() && c != '\t'
}

fn method(written: &str) -> Compiled<String> {
    if written.is_empty() || !written.chars().all(|c| c.is_ascii_alphabetic()) {
        return Err(Field::Http.error(
            "method",
            format!("`{written}` is not an HTTP method"),
            "write one such as GET, POST, PUT, PATCH or DELETE",
        ));
    }
    Ok(written.to_ascii_uppercase())
}
