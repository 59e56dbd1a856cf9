//! What the user gives the model: words, stdin, files, messages and a schema.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use serde_json::{Value, json};

use super::context::Context;
use crate::config::read_limited;
use crate::provider::wire::chat::read_messages;
use crate::text::{MIB, without_bom};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::{Content, Image, Message, Part};

const LIMIT: usize = 64 * MIB;
const SILENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct InputOptions {
    /// What to ask. Piped stdin is added to it
    #[arg(allow_negative_numbers = true)]
    prompt: Vec<String>,
    /// Attach a text file or an image; repeatable
    #[arg(short, long, value_name = "FILE", help_heading = "Request")]
    file: Vec<PathBuf>,
    /// Begin with an OpenAI messages array
    #[arg(long, value_name = "FILE|-", help_heading = "Request")]
    messages: Option<PathBuf>,
    /// Do not read stdin
    #[arg(long, help_heading = "Request")]
    no_stdin: bool,
}

/// Reads inputs that share one limit.
pub struct Reader<'a> {
    context: &'a Context,
    room: usize,
}

impl InputOptions {
    /// Empty if nothing was given. Reasoning in `--messages` is taken to have come from `origin`.
    pub async fn read(&self, origin: &str, context: &Context) -> Result<Vec<Message>> {
        let mut reader = Reader::new(context);
        let mut messages = Vec::new();
        if let Some(path) = &self.messages {
            let invalid = |cause| {
                Error::usage(
                    ErrorKind::InvalidMessages,
                    format!("--messages is not an array of messages: {cause}"),
                )
            };
            let read = read_messages(&reader.text(path).await?, origin);
            messages = read.map_err(|cause| {
                invalid(cause).hint(r#"write it as [{"role": "user", "content": "…"}]"#)
            })?;
        }
        let (mut texts, mut images) = (vec![self.prompt.join(" ")], Vec::new());
        let is_named = self
            .file
            .iter()
            .chain(&self.messages)
            .any(|path| is_stdin(path));
        if !self.no_stdin && !is_named && stdin_has_data() {
            texts.push(as_text(
                reader
                    .stdin("stdin to end; pass --no-stdin if nothing is coming")
                    .await?,
                Path::new("stdin"),
            )?);
        }
        for path in &self.file {
            let bytes = reader.bytes(path).await?;
            match image_type(&bytes) {
                Some(kind) => images.push(format!(
                    "data:image/{kind};base64,{}",
                    BASE64_STANDARD.encode(bytes)
                )),
                None => texts.push(format!(
                    "<file name={}>\n{}\n</file>",
                    json!(path.to_string_lossy()),
                    as_text(bytes, path)?
                )),
            }
        }
        texts.retain(|text| !text.trim().is_empty());
        let text = (!texts.is_empty()).then(|| texts.join("\n\n"));
        if images.is_empty() {
            messages.extend(text.map(Message::user));
        } else {
            let images = images.into_iter().map(|url| {
                Part::Image(Image {
                    url: url.into(),
                    detail: None,
                })
            });
            let parts = text.map(Part::Text).into_iter().chain(images).collect();
            messages.push(Message::User(Content { parts, name: None }));
        }
        Ok(messages)
    }
}

impl<'a> Reader<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            room: LIMIT,
        }
    }

    /// `-` is stdin.
    pub async fn text(&mut self, path: &Path) -> Result<String> {
        as_text(
            self.bytes(path).await?,
            if is_stdin(path) {
                Path::new("stdin")
            } else {
                path
            },
        )
    }

    async fn bytes(&mut self, path: &Path) -> Result<Vec<u8>> {
        if is_stdin(path) {
            return self.stdin("the input on stdin").await;
        }
        let (path, room) = (path.to_owned(), self.room);
        let reading = move || {
            File::open(&path)
                .and_then(|file| read_limited(file, room))
                .map_err(|cause| Error::file("read", &path, cause))
        };
        self.count(self.context.aside(reading).await?)
    }

    async fn stdin(&mut self, awaited: &str) -> Result<Vec<u8>> {
        let (room, (began, beginning)) = (self.room, tokio::sync::oneshot::channel());
        let reading = self.context.aside(move || {
            let (mut stdin, mut first) = (io::stdin().lock(), Vec::new());
            let read = stdin
                .by_ref()
                .take(1)
                .read_to_end(&mut first)
                .and_then(|count| {
                    let _ = began.send(());
                    read_limited(
                        first
                            .as_slice()
                            .chain(stdin.take(if count == 0 { 0 } else { u64::MAX })),
                        room,
                    )
                });
            read.map_err(|cause| Error::file("read", Path::new("stdin"), cause))
        });
        let noting = async {
            if tokio::time::timeout(SILENCE, beginning).await.is_err() {
                self.context
                    .screen
                    .remark(&format!("waiting for {awaited}"));
            }
            std::future::pending().await
        };
        let bytes = tokio::select! { bytes = reading => bytes?, never = noting => never };
        self.count(bytes)
    }

    fn count(&mut self, bytes: Option<Vec<u8>>) -> Result<Vec<u8>> {
        let too_large = || {
            Error::usage(
                ErrorKind::TooLarge,
                "stdin and the attached files are over the limit of 64 MiB together",
            )
            .hint("send less, or give the model a tool that searches it")
        };
        bytes
            .inspect(|bytes| self.room -= bytes.len())
            .ok_or_else(too_large)
    }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdin")
}

/// Neither a terminal nor `/dev/null`.
fn stdin_has_data() -> bool {
    let kind = rustix::fs::fstat(io::stdin())
        .map(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode));
    kind.is_ok_and(|kind| kind != rustix::fs::FileType::CharacterDevice)
}

fn as_text(mut bytes: Vec<u8>, path: &Path) -> Result<String> {
    bytes.drain(..bytes.len() - without_bom(&bytes).len());
    let not_text = |cause| {
        Error::file("read", path, cause)
            .hint("give text as UTF-8, and an image (PNG, JPEG, GIF or WebP) with --file")
    };
    String::from_utf8(bytes).map_err(not_text)
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xff, 0xd8, 0xff, ..] => Some("jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("webp"),
        _ => None,
    }
}

/// `written` is the JSON itself, or its file.
pub fn schema(written: &str) -> Result<Value> {
    let path = Path::new(written);
    let text = if written.trim_start().starts_with('{') {
        written.to_owned()
    } else {
        let bytes = File::open(path)
            .and_then(|file| read_limited(file, 8 * MIB))
            .map_err(|cause| Error::file("read", path, cause))?;
        as_text(
            bytes.ok_or_else(|| Error::file("read", path, "it is over the limit of 8 MiB"))?,
            path,
        )?
    };
    let invalid = |cause| {
        Error::usage(
            ErrorKind::InvalidSchema,
            format!("--schema is not a JSON object: {cause}"),
        )
        .hint(r#"write it as {"type": "object", …}"#)
    };
    serde_json::from_str(&text)
        .map(Value::Object)
        .map_err(invalid)
}
