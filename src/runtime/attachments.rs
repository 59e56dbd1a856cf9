//! What the user gives the model beside a prompt: stdin, files, messages and a schema.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use rustix::fs::FileType;
use serde_json::{Value, json};

use super::host::Host;
use crate::config::{read_limited, read_text};
use crate::provider::wire::chat::read_messages;
use crate::secrets::{Secrets, is_environment_file};
use crate::text::{MIB, decode};
use crate::tool::output::is_binary;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::{Content, Given, Message, Part, Prompt};

const MAX_INPUT_BYTES: usize = 64 * MIB;
/// A shorter start of a prompt is not worth a part of its own.
const MIN_SHARED_BYTES: usize = 512;
/// After this long with nothing on stdin, the user is told what is being waited for.
const STDIN_NOTICE_DELAY: Duration = Duration::from_secs(2);
const STDIN: &str = "stdin";

/// Texts and images that wait for the message that they go with.
#[derive(Default)]
pub struct Attachments {
    texts: Vec<String>,
    /// Images and PDFs.
    files: Vec<Part>,
}

/// Reads inputs that share one limit. The path `-` is stdin.
pub struct InputReader<'a> {
    host: Host<'a>,
    /// The encoding of attached text that has no byte-order mark.
    pub encoding: &'static Encoding,
    room: usize,
    has_read_stdin: bool,
    /// The text of each environment file that has been attached.
    environment_files: Vec<String>,
}

impl Attachments {
    /// Builds one message from `prompt` and then the attachments. Returns None if both are empty.
    pub fn into_message(mut self, mut prompt: Prompt) -> Option<Message> {
        prompt.given.has_attachments = self.texts.iter().any(|text| !text.trim().is_empty());
        self.texts.insert(0, prompt.text);
        self.texts.retain(|text| !text.trim().is_empty());
        let mut parts = Vec::new();
        if !self.texts.is_empty() {
            parts.push(Part::Text(self.texts.join("\n\n")));
        }
        parts.extend(self.files);
        (!parts.is_empty()).then_some(Message::User(Content {
            parts,
            name: None,
            given: Some(prompt.given.into()),
            shared_parts: 0,
        }))
    }

    /// Builds the message of one row. What every row has goes first, so that a provider can cache
    /// it: these attachments, and the start of the prompt's template. The row's `own` files follow.
    pub fn into_row_message(self, own: Self, mut prompt: Prompt) -> Option<Message> {
        let mut shared = self.files;
        let mut text = String::from_iter(self.texts.iter().map(|text| format!("{text}\n\n")));
        let fixed = prompt
            .given
            .words
            .split(Given::GAP)
            .next()
            .unwrap_or_default();
        // A block of text cannot be blank, so the last word stays with the rest.
        let length = fixed.trim_end().rfind([' ', '\n']).map_or(0, |at| at + 1);
        if length >= MIN_SHARED_BYTES {
            text.extend(prompt.text.drain(..length));
        }
        if !text.trim().is_empty() {
            shared.push(Part::Text(text));
        }
        let mut message = own.into_message(prompt)?;
        if let Message::User(content) = &mut message {
            content.shared_parts = shared.len();
            content.parts.splice(..0, shared);
        }
        Some(message)
    }
}

impl<'a> InputReader<'a> {
    pub fn new(host: Host<'a>) -> Self {
        Self {
            host,
            encoding: UTF_8,
            room: MAX_INPUT_BYTES,
            has_read_stdin: false,
            environment_files: Vec::new(),
        }
    }

    /// Attaches a text file or an image.
    pub async fn attach_file(&mut self, path: &Path, to: &mut Attachments) -> Result<()> {
        let bytes = self.bytes(path).await?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(file) = Part::from_file(&name, &bytes) {
            to.files.push(file);
            return Ok(());
        }
        let (text, invalid_in) = self.text(&bytes, path)?;
        // A replaced byte could change a name or an amount.
        if let Some(encoding) = invalid_in {
            return Err(Error::file("read", path, format!("it is not {encoding}")).hint(
                "name its encoding, as in `--encoding windows-1252`, or convert it with `iconv`",
            ));
        }
        if is_environment_file(path) || path.canonicalize().is_ok_and(|it| is_environment_file(&it))
        {
            self.environment_files.push(text.clone());
        }
        to.texts.push(format!(
            "<file name={}>\n{text}\n</file>",
            json!(path.to_string_lossy())
        ));
        Ok(())
    }

    /// Adds the secrets of the attached environment files. Call it before the message is sent.
    pub fn share_secrets(&self, secrets: &Secrets) {
        for text in &self.environment_files {
            secrets.learn_variables(text);
        }
    }

    /// Attaches what is piped in, unless stdin is a terminal or has been read for something else.
    /// Returns how many bytes that was.
    pub async fn attach_stdin(&mut self, to: &mut Attachments) -> Result<usize> {
        let kind = rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        if self.has_read_stdin || matches!(kind, Ok(FileType::CharacterDevice) | Err(_)) {
            return Ok(0);
        }
        let bytes = self
            .stdin("stdin to end; pass --no-stdin if nothing is coming")
            .await?;
        match Part::from_file("stdin.pdf", &bytes) {
            Some(file) => to.files.push(file),
            None => to.texts.push(self.piped_text(&bytes)?),
        }
        Ok(bytes.len())
    }

    /// Reads an OpenAI messages array. Its reasoning is taken to have come from `origin`.
    pub async fn messages(&mut self, path: &Path, origin: &str) -> Result<Vec<Message>> {
        read_messages(&self.exact_text(path).await?, origin).map_err(|cause| {
            let message = format!("--messages is not an array of messages: {cause}");
            Error::usage(ErrorKind::InvalidMessages, message)
                .hint(r#"write it as [{"role": "user", "content": "…"}]"#)
        })
    }

    /// Reads a text in which no byte may be replaced, such as a call's arguments.
    pub async fn exact_text(&mut self, path: &Path) -> Result<String> {
        let bytes = self.bytes(path).await?;
        let decoded = decode(&bytes);
        if decoded.had_errors {
            let shown = if is_stdin(path) {
                Path::new(STDIN)
            } else {
                path
            };
            return Err(Error::file("read", shown, "it is not UTF-8").hint("convert it to UTF-8"));
        }
        Ok(decoded.text.into_owned())
    }

    /// Decodes text for the model to read. Also names its encoding, if bytes were not valid in it.
    fn text(&self, bytes: &[u8], path: &Path) -> Result<(String, Option<&'static str>)> {
        let (text, encoding, had_errors) = self.encoding.decode(bytes);
        if is_binary(text.as_bytes()) {
            return Err(Error::file("read", path, "it is not text")
                .hint("give text as UTF-8, a PDF, or an image (PNG, JPEG, GIF or WebP)"));
        }
        Ok((text.into_owned(), had_errors.then(|| encoding.name())))
    }

    /// A diff or a log may mix encodings, so that none is right. Both the user and the model are
    /// told of replaced bytes.
    fn piped_text(&self, bytes: &[u8]) -> Result<String> {
        let (mut text, invalid_in) = self.text(bytes, Path::new(STDIN))?;
        if let Some(encoding) = invalid_in {
            self.host.console.warn(&format!(
                "stdin has bytes that are not {encoding}; they are replaced, unless --encoding names theirs"
            ));
            text += &format!("\n[Bytes that are not {encoding} are shown as \u{fffd}.]");
        }
        Ok(text)
    }

    async fn bytes(&mut self, path: &Path) -> Result<Vec<u8>> {
        if is_stdin(path) {
            return self.stdin("the input on stdin").await;
        }
        let path = path.to_owned();
        let room = self.room;
        let reading = move || {
            let read = File::open(&path).and_then(|file| read_limited(file, room));
            read.map_err(|cause| Error::file("read", &path, cause))
        };
        let bytes = self.host.run_blocking(reading).await?;
        self.count(bytes)
    }

    async fn stdin(&mut self, awaited: &str) -> Result<Vec<u8>> {
        self.has_read_stdin = true;
        let room = self.room;
        let (began, beginning) = tokio::sync::oneshot::channel();
        let read = move || {
            let mut stdin = io::stdin().lock();
            let mut first = Vec::new();
            let count = stdin.by_ref().take(1).read_to_end(&mut first)?;
            let _ = began.send(());
            // A terminal would wait for a second end of file.
            if count == 0 {
                return Ok(Some(first));
            }
            read_limited(first.as_slice().chain(stdin), room)
        };
        let unreadable = |cause: io::Error| Error::file("read", Path::new(STDIN), cause);
        let reading = self.host.run_blocking(move || read().map_err(unreadable));
        let noting = async {
            if tokio::time::timeout(STDIN_NOTICE_DELAY, beginning)
                .await
                .is_err()
            {
                self.host.console.notice(&format!("waiting for {awaited}"));
            }
            std::future::pending().await
        };
        let bytes = tokio::select! {
            bytes = reading => bytes?,
            never = noting => never,
        };
        self.count(bytes)
    }

    fn count(&mut self, bytes: Option<Vec<u8>>) -> Result<Vec<u8>> {
        let Some(bytes) = bytes else {
            let message = "stdin and the attached files are over the limit of 64 MiB together";
            return Err(Error::usage(ErrorKind::TooLarge, message)
                .hint("send less, or give the model a tool that searches it"));
        };
        self.room -= bytes.len();
        Ok(bytes)
    }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdin")
}

/// Returns the schema that is `written`: the JSON itself, or the name of its file.
pub fn read_schema(written: &str) -> Result<Value> {
    let path = Path::new(written);
    let is_inline = written.trim_start().starts_with('{');
    let text = if is_inline {
        written.to_owned()
    } else {
        read_text(path, path)?
    };
    match serde_json::from_str(&text) {
        Ok(table) => Ok(Value::Object(table)),
        Err(cause) => {
            let message = format!("--schema is not a JSON object: {cause}");
            Err(Error::usage(ErrorKind::InvalidSchema, message)
                .hint(r#"write it as {"type": "object", …}"#))
        }
    }
}
