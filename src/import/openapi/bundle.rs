//! Gathers the files that a document refers to, so that every `$ref` points inside it.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::document::{child, each_object, parse_text};
use crate::config::read_limited;
use crate::text::{MIB, decode};

/// The key of the document that holds the other files, by their paths.
const FILES: &str = "x-bundled-files";
/// Beside a `$ref` that was not followed, the reason. It matters only if a tool needs that `$ref`.
pub const NOT_FOLLOWED: &str = "x-not-followed";

const MAX_FILES: usize = 5000;
const MAX_BYTES: usize = 64 * MIB;
/// YAML's aliases make many values of few bytes.
const MAX_VALUES: usize = 4_000_000;
const TOO_LARGE: &str = "the files are over the limit of 64 MiB or 4,000,000 values in all";

#[derive(Default)]
struct Bundler {
    /// The document's folder, with links resolved. A document from a pipe has none.
    folder: Option<PathBuf>,
    /// For each file that was met, the reference to its top, or why it was not read.
    met: HashMap<PathBuf, Result<String, String>>,
    /// Files whose own references are still as written.
    waiting: VecDeque<(PathBuf, Value)>,
    bytes: usize,
    values: usize,
}

/// Adds to `root`, which was read from `path`, the files in and below its folder that it refers to.
pub fn bundle(root: &mut Value, path: Option<&Path>) {
    let mut bundler = Bundler::default();
    let path = path.and_then(|path| path.canonicalize().ok());
    let path = path.filter(|path| path.is_file()).unwrap_or_default();
    bundler.folder = path.parent().map(Path::to_owned);
    bundler.met.insert(path.clone(), Ok("#".into()));
    bundler.redirect(root, &path);
    let mut files = Map::new();
    while let Some((path, mut value)) = bundler.waiting.pop_front() {
        bundler.redirect(&mut value, &path);
        files.insert(bundler.name(&path), value);
    }
    if let Some(root) = root.as_object_mut() {
        root.insert(FILES.into(), files.into());
    }
}

/// Spells a reference into a gathered file as a path and a fragment again.
pub fn as_written(reference: &str) -> String {
    let Some(rest) = reference.strip_prefix(&format!("#/{FILES}/")) else {
        return reference.to_owned();
    };
    let (name, pointer) = rest.split_once('/').unwrap_or((rest, ""));
    format!("{}#/{pointer}", name.replace("~1", "/").replace("~0", "~"))
}

impl Bundler {
    /// Points the references in `value`, the contents of `file`, at where their targets will be.
    fn redirect(&mut self, value: &mut Value, file: &Path) {
        each_object(value, &mut |object| {
            if let Some(Value::String(reference)) = object.get_mut("$ref") {
                match self.follow(reference, file) {
                    Ok(inside) => *reference = inside,
                    Err(cause) => drop(object.insert(NOT_FOLLOWED.into(), cause.into())),
                }
            }
            let discriminator = object.get_mut("discriminator");
            if let Some(Value::Object(mapping)) = discriminator.and_then(|it| it.get_mut("mapping"))
            {
                for target in mapping.values_mut() {
                    // A target may also be the name of a schema.
                    if let Value::String(reference) = target
                        && reference.contains(['#', '/', '.'])
                        && let Ok(inside) = self.follow(reference, file)
                    {
                        *reference = inside;
                    }
                }
            }
        });
    }

    fn follow(&mut self, reference: &str, file: &Path) -> Result<String, String> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let path = match address {
            "" => file.to_owned(),
            _ => self.locate(address, file)?,
        };
        let top = match self.met.get(&path) {
            Some(known) => known.clone(),
            None => {
                let top = self.read(&path);
                self.met.insert(path, top.clone());
                top
            }
        };
        if !fragment.is_empty() && !fragment.starts_with('/') {
            // An anchor leads nowhere, and must not be taken for part of the file's name.
            return Ok(format!("#{fragment}"));
        }
        Ok(top? + fragment)
    }

    /// Returns the real path of the file that `file` calls `address`, if it may be read.
    fn locate(&self, address: &str, file: &Path) -> Result<PathBuf, String> {
        if address.starts_with("//") || url::Url::parse(address).is_ok() {
            return Err("nothing is fetched".into());
        }
        let (Some(folder), Some(base)) = (&self.folder, file.parent()) else {
            return Err("a document that is piped in has no folder".into());
        };
        let path = base.join(&*percent_decode_str(address).decode_utf8_lossy());
        let path = path.canonicalize().map_err(|cause| cause.to_string())?;
        if !path.starts_with(folder) {
            return Err("it is outside the document's folder".into());
        }
        if !path.is_file() {
            return Err("it is not a regular file".into());
        }
        Ok(path)
    }

    fn read(&mut self, path: &Path) -> Result<String, String> {
        if self.met.len() > MAX_FILES {
            return Err(format!("there are more than {MAX_FILES} files"));
        }
        if self.values > MAX_VALUES {
            return Err(TOO_LARGE.into());
        }
        let room = MAX_BYTES - self.bytes;
        let bytes = File::open(path).and_then(|file| read_limited(file, room));
        let Some(bytes) = bytes.map_err(|cause| cause.to_string())? else {
            self.bytes = MAX_BYTES;
            return Err(TOO_LARGE.into());
        };
        self.bytes += bytes.len();
        let decoded = decode(&bytes);
        if decoded.had_errors {
            return Err("it is not UTF-8".into());
        }
        let value = parse_text(&decoded.text).map_err(|cause| format!("it is {cause}"))?;
        self.values += count_values(&value);
        if self.values > MAX_VALUES {
            return Err(TOO_LARGE.into());
        }
        self.waiting.push_back((path.to_owned(), value));
        Ok(child(&format!("#/{FILES}"), &self.name(path)))
    }

    fn name(&self, path: &Path) -> String {
        let below = self
            .folder
            .as_ref()
            .and_then(|it| path.strip_prefix(it).ok());
        below.unwrap_or(path).to_string_lossy().into_owned()
    }
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(object) => object.values().map(count_values).sum(),
        _ => 0,
    }
}
