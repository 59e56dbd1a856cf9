//! Reads a batch's input, a line at a time.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use tokio::sync::mpsc;

use crate::template::fill_prompt;
use crate::text::{MIB, digest_bits, without_bom};
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, ErrorKind, Result};

const MAX_LINE: usize = 64 * MIB;

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u64,
    of: u64,
}

pub struct Row {
    pub id: Json,
    pub line: u64,
    pub prompt: Result<String>,
    /// Changes with the row's id, its content and the prompt that is made from it.
    pub key: u128,
    /// Its size, with that of the lines passed over before it.
    pub bytes: u64,
}

pub struct Rows {
    /// None stands for a line over the limit.
    lines: mpsc::Receiver<io::Result<Option<Vec<u8>>>>,
    template: Option<String>,
    shard: Option<Shard>,
    /// The line on which each id came first.
    ids: HashMap<[u32; 3], u32>,
    /// How often each row without an id has come.
    repeats: HashMap<[u32; 3], u32>,
    line: u64,
    count: u64,
    bytes: u64,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, of)| index.trim().parse().ok().zip(of.trim().parse().ok()));
        numbers
            .map(|(index, of)| Self { index, of })
            .filter(|shard| shard.index < shard.of)
            .ok_or("expected I/N with I from 0 to N-1, such as 0/4")
    }
}

/// 96 bits keep the tables small, and leave no real chance of a collision.
fn short_digest(text: &str) -> [u32; 3] {
    let bits = digest_bits(text);
    [0, 32, 64].map(|shift| (bits >> shift) as u32)
}

fn read_line(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    reader
        .take(MAX_LINE as u64 + 1)
        .read_until(b'\n', &mut line)?;
    if line.len() <= MAX_LINE {
        return Ok(Some(line));
    }
    if !line.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
    }
    Ok(None)
}

/// What to do about a line that is not a row.
fn remedy(line: &str) -> &'static str {
    match () {
        () if line.starts_with('[') || line.ends_with(',') => {
            "; if the input is an array, `jq -c '.[]'` makes rows of it"
        }
        () if line.contains('\r') => "; save the file with LF or CRLF line ends",
        () => "; each line must be one whole JSON object",
    }
}

impl Rows {
    /// Reads on a thread of its own, so that a slow writer holds up no running row.
    pub fn new(
        input: impl Read + Send + 'static,
        template: Option<String>,
        shard: Option<Shard>,
    ) -> Self {
        let (sender, lines) = mpsc::channel(16);
        std::thread::spawn(move || {
            let mut reader = BufReader::new(input);
            loop {
                let line = read_line(&mut reader);
                if line
                    .as_ref()
                    .is_ok_and(|line| line.as_ref().is_some_and(Vec::is_empty))
                    || sender.blocking_send(line).is_err()
                {
                    return;
                }
            }
        });
        Self {
            lines,
            template,
            shard,
            ids: HashMap::new(),
            repeats: HashMap::new(),
            line: 0,
            count: 0,
            bytes: 0,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Row>> {
        while let Some(line) = self.lines.recv().await {
            let line = line.map_err(|cause| {
                Error::usage(ErrorKind::Input, format!("cannot read the input: {cause}"))
            })?;
            self.line += 1;
            self.bytes += line.as_ref().map_or(MAX_LINE, Vec::len) as u64;
            let line = line.as_deref().map(|line| without_bom(line).trim_ascii());
            if line.is_some_and(<[u8]>::is_empty) {
                continue;
            }
            // Every shard reads every row, so that each sees the same duplicates.
            let row = self.read(line);
            self.count += 1;
            if self
                .shard
                .is_none_or(|shard| (self.count - 1) % shard.of == shard.index)
            {
                return Ok(Some(Row {
                    bytes: std::mem::take(&mut self.bytes),
                    ..row
                }));
            }
        }
        Ok(None)
    }

    fn read(&mut self, line: Option<&[u8]>) -> Row {
        let text = line
            .ok_or("over the limit of 64 MiB")
            .and_then(|line| str::from_utf8(line).map_err(|_| "not UTF-8; save the file as UTF-8"));
        let fields = text.map_err(str::to_owned).and_then(|text| {
            if text == "null" {
                Err("not a JSON object".into())
            } else {
                Arguments::parse(text)
            }
        });
        let fields =
            fields.map_err(|problem| format!("the row is {problem}{}", text.map_or("", remedy)));
        let id = fields
            .as_ref()
            .ok()
            .and_then(|fields| fields.get("id"))
            .cloned();
        let mut prompt = fields
            .as_ref()
            .map_err(String::clone)
            .and_then(|fields| self.prompt(fields));
        let mut content = fields
            .map(|fields| fields.json().value())
            .unwrap_or_default();
        content.sort_all_objects();
        let content =
            serde_json::json!([content, prompt.as_ref().ok(), id.as_ref().map(Json::plain)])
                .to_string();
        let mut repeat = 0;
        if let Some(id) = &id {
            let first = *self
                .ids
                .entry(short_digest(&id.plain()))
                .or_insert(self.line as u32);
            if first != self.line as u32 {
                prompt = Err(format!(
                    "duplicate id {}: line {first} has it too",
                    crate::text::clip(id.text(), 100)
                ));
                repeat = self.line;
            }
        } else {
            // Known by content and not by line, so that adding a line above does not repeat it.
            let seen = self.repeats.entry(short_digest(&content)).or_default();
            repeat = u64::from(std::mem::replace(seen, *seen + 1));
        }
        Row {
            id: id.unwrap_or_else(|| Json::of(&self.line.into())),
            line: self.line,
            prompt: prompt.map_err(|problem| {
                Error::usage(
                    ErrorKind::InvalidRow,
                    format!("line {}: {problem}", self.line),
                )
            }),
            key: digest_bits(format!("{repeat} {content}")),
            bytes: 0,
        }
    }

    fn prompt(&self, fields: &Arguments) -> Result<String, String> {
        let prompt = match &self.template {
            Some(template) => fill_prompt(template, fields)?,
            None => fields
                .get("prompt")
                .and_then(Json::string)
                .ok_or("the row has no `prompt` string; add one, or make it with --prompt 'Classify {{text}}'")?,
        };
        if prompt.trim().is_empty() {
            Err("the prompt is empty".into())
        } else {
            Ok(prompt)
        }
    }
}
