//! Converts a whole document: names its operations, picks those wanted, and reports on them.

use std::path::PathBuf;

use globset::Glob;
use indexmap::{IndexMap, IndexSet};

use super::address::{Server, is_base_url};
use super::credentials::{Credential, Credentials, Place, is_header_name};
use super::document::{Document, Operation, SkipReason, excerpt, text};
use super::request::Request;
use super::schema::one_line;
use super::tool::ToolWriter;
use crate::import::invalid;
use crate::import::names::{Names, reference, sanitize};
use crate::import::output::{Imported, section};
use crate::secrets::is_secret_name;
use crate::text::{MIB, count, suggest};
use crate::types::error::{Error, ErrorKind, Result};

const MAX_TOOLS_FILE_BYTES: usize = 8 * MIB;
const ONLY_HINT: &str = "choose the ones you need with --only GLOB,…";

/// The choices of whoever imports.
#[derive(Default)]
pub struct Options {
    /// The document's file. Without one, no `$ref` to another file is followed.
    pub path: Option<PathBuf>,
    /// Globs for the names of the tools that are wanted. With none, all are.
    pub only: Vec<String>,
    /// Stands in for the document's servers.
    pub base_url: Option<String>,
    /// `Name: value` lines for headers that every tool sends.
    pub headers: Vec<String>,
}

struct Conversion<'a> {
    writer: ToolWriter<'a>,
    credentials: Credentials<'a>,
    base_url: Option<&'a str>,
    imported: Imported,
    /// What each variable that the tools use should hold.
    variables: IndexMap<String, String>,
    /// How to send each credential that some tool may go without, and so does.
    optional_credentials: IndexSet<String>,
    tools: usize,
    shortened_tools: usize,
    is_authenticated: bool,
}

/// Converts an OpenAPI 3 or Swagger 2 document, in JSON or YAML, into a tools file.
pub fn convert(source: &str, options: &Options) -> Result<Imported> {
    let base_url = options.base_url.as_deref().map(base_url).transpose()?;
    let headers = options.headers.iter().map(|line| header(line));
    let headers = headers.collect::<Result<Vec<_>>>()?;
    let document = Document::parse(source, options.path.as_deref())?;
    let mut imported = Imported::default();
    let operations = name(
        document
            .operations(&mut imported.warnings)
            .map_err(refusal)?,
    );
    let operations = select(operations, &options.only)?;

    let mut conversion = Conversion {
        writer: ToolWriter::new(&document, &headers),
        credentials: Credentials::new(&document),
        base_url,
        imported,
        optional_credentials: IndexSet::new(),
        variables: IndexMap::new(),
        tools: 0,
        shortened_tools: 0,
        is_authenticated: !headers.is_empty(),
    };
    for (name, operation) in &operations {
        match conversion.add(name, operation) {
            Ok(()) => {}
            Err(reason @ SkipReason::RemoteReference { .. }) => return Err(refusal(reason)),
            Err(reason) => conversion.warn(format!("{name} is left out: {reason}")),
        }
        // The margin is for the comment at the top.
        if conversion.imported.toml.len() > MAX_TOOLS_FILE_BYTES - 64 * 1024 {
            let message = "these tools would be over a tools file's limit of 8 MiB";
            return Err(Error::usage(ErrorKind::TooLarge, message).hint(ONLY_HINT));
        }
    }
    conversion.finish()
}

impl<'a> Conversion<'a> {
    fn add(&mut self, name: &str, operation: &Operation<'a>) -> Result<(), SkipReason> {
        let mut request = Request::of(self.writer.document, operation, &self.credentials)?;
        let headers = self.writer.headers;
        let is_given = |place: Place, key: &str| {
            let mut given = headers.iter();
            place == Place::Header && given.any(|(name, _)| name.eq_ignore_ascii_case(key))
        };
        request
            .inputs
            .retain(|input| !is_given(input.place, &input.key));
        request
            .credentials
            .retain(|known| !is_given(known.place, &known.key));

        let base_url = self.base_url(operation);
        let tool = self.writer.write(operation, &mut request, &base_url)?;
        self.imported.toml.push('\n');
        self.imported
            .toml
            .push_str(&section("tools", name, &tool.keys));
        self.tools += 1;
        self.shortened_tools += usize::from(tool.is_shortened);
        for credential in request.credentials {
            self.is_authenticated = true;
            self.variables
                .insert(credential.variable, credential.meaning);
        }
        for Credential {
            place,
            key,
            template,
            ..
        } in request.optional_credentials
        {
            if !is_given(place, &key) {
                self.optional_credentials.insert(match place {
                    Place::Header => format!("import again with `--header '{key}: {template}'`"),
                    _ => format!("add `{} = \"{template}\"` to their `query`", excerpt(&key)),
                });
            }
        }
        for omission in request.omissions {
            self.warn(format!("{name} goes without {omission}"));
        }
        Ok(())
    }

    fn base_url(&mut self, operation: &Operation) -> String {
        if let Some(given) = self.base_url {
            return given.to_owned();
        }
        match Server::of(self.writer.document, operation) {
            Server::Absolute(address) => address,
            Server::Relative { path, example } => {
                let variable = self.credentials.variable("URL");
                let template = reference(&variable) + &path;
                let example = example.map(|origin| format!(", in the form {origin}"));
                let meaning = format!(
                    "the server's address{}, or import again with --base-url",
                    example.unwrap_or_default()
                );
                self.variables.insert(variable, meaning);
                template
            }
        }
    }

    fn warn(&mut self, warning: String) {
        self.imported.warnings.push(warning);
    }

    fn finish(mut self) -> Result<Imported> {
        if self.tools == 0 {
            let mut error = invalid("the document has no operation that can be a tool");
            error.hints = self.imported.warnings.into_iter().take(10).collect();
            return Err(error);
        }
        if self.shortened_tools > 0 {
            let tools = count(self.shortened_tools, "tool");
            self.warn(format!(
                "the inputs of {tools} are described in less detail, to fit 16 KiB"
            ));
        }
        let title = one_line(text(&self.writer.document.root["info"]["title"]), 70);
        let mut comment = match title.as_str() {
            "" => "# Imported from an OpenAPI document.\n".to_owned(),
            title => format!("# Imported from OpenAPI: {title}\n"),
        };
        for (variable, meaning) in &self.variables {
            let step = one_line(&format!("set {variable} to {meaning}"), 300);
            comment.push_str(&format!("# To use it, {step}.\n"));
            self.imported.next_steps.push(step);
        }
        for remedy in &self.optional_credentials {
            let step = format!(
                "tools for which credentials are optional send none; to send them, {remedy}"
            );
            self.imported.next_steps.push(one_line(&step, 400));
        }
        if !self.is_authenticated && self.optional_credentials.is_empty() {
            let step = "these tools send no credentials; if the API needs some, import again with \
                        `--header 'Authorization: Bearer ${NAME}'`";
            self.imported.next_steps.push(step.into());
        }
        self.imported.toml.insert_str(0, &comment);
        Ok(self.imported)
    }
}

/// Names every operation, so that no name depends on which others are wanted.
fn name(operations: Vec<Operation>) -> IndexMap<String, Operation> {
    let mut names = Names::default();
    // A valid id keeps its name, even if an earlier id sanitises to the same one.
    let mut exact = Vec::new();
    for operation in &operations {
        let id = text(&operation.definition["operationId"]);
        exact.push(sanitize(id) == id && names.take_exactly(id));
    }
    let mut named = IndexMap::new();
    for (operation, is_exact) in operations.into_iter().zip(exact) {
        let id = text(&operation.definition["operationId"]);
        let signature = operation.signature();
        let name = if is_exact {
            id.to_owned()
        } else if id.contains(|c: char| c.is_ascii_alphanumeric()) {
            names.take(id, &signature)
        } else {
            let method = operation.method.to_ascii_lowercase();
            names.take(&format!("{method} {}", operation.path), &signature)
        };
        named.insert(name, operation);
    }
    named
}

fn select<'a>(
    mut operations: IndexMap<String, Operation<'a>>,
    globs: &[String],
) -> Result<IndexMap<String, Operation<'a>>> {
    let mut matchers = Vec::new();
    for written in globs {
        // Sanitised like a name, so that `issues/*` finds what the document calls `issues/list`.
        let glob = Glob::new(&written.trim().replace(['/', '.'], "_"))
            .map_err(|cause| invalid_option(format!("--only holds an invalid glob: {cause}")))?;
        let matcher = glob.compile_matcher();
        if !operations.keys().any(|name| matcher.is_match(name)) {
            let advice = suggest(written, operations.keys().map(String::as_str));
            return Err(invalid_option(format!("--only `{written}` matches no tool")).hint(advice));
        }
        matchers.push(matcher);
    }
    if !matchers.is_empty() {
        operations.retain(|name, _| matchers.iter().any(|matcher| matcher.is_match(name)));
    }
    Ok(operations)
}

fn base_url(written: &str) -> Result<&str> {
    let address = written.trim().trim_end_matches('/');
    let is_usable = is_base_url(address) || address.contains("${");
    if is_usable && !address.contains("{{") {
        return Ok(address);
    }
    Err(invalid_option("--base-url is not the address of a server")
        .hint("write it as https://host/path or '${NAME}', with no password and no query"))
}

fn header(line: &str) -> Result<(String, String)> {
    let example = "write it as `--header 'Authorization: Bearer ${NAME}'`, in single quotes";
    let (name, value) = line.split_once(':').unwrap_or_default();
    if !is_header_name(name) || value.contains(char::is_control) {
        return Err(invalid_option("--header is not a name, a colon and a value").hint(example));
    }
    if is_secret_name(name) && !value.contains("${") {
        let message = format!("--header would copy the secret in `{name}` into the file");
        return Err(invalid_option(message).hint(example));
    }
    Ok((name.to_owned(), value.trim().replace("{{", "{{{{")))
}

fn invalid_option(message: impl Into<String>) -> Error {
    Error::usage(ErrorKind::InvalidOptions, message)
}

fn refusal(reason: SkipReason) -> Error {
    let error = invalid(reason.to_string());
    match reason {
        SkipReason::RemoteReference { .. } => error
            .hint("name the document as a file, and keep what it refers to in or below its folder"),
        _ => error,
    }
}
