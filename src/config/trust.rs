//! Records which project files the user has vouched for, by path and content.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Environment, write_private};
use crate::text::digest;
use crate::types::error::{Error, Result};

#[derive(Serialize, Deserialize, PartialEq)]
struct Record {
    version: u32,
    path: String,
    sha256: String,
}

fn record(file: &Path, text: &str) -> Record {
    Record {
        version: 1,
        path: file.to_string_lossy().into_owned(),
        sha256: digest(text),
    }
}

fn record_path(environment: &Environment, file: &Path) -> Result<PathBuf> {
    environment.data_path(&format!(
        "trust/{}.json",
        digest(file.as_os_str().as_encoded_bytes())
    ))
}

pub fn holds(environment: &Environment, file: &Path, text: &str) -> bool {
    let stored = record_path(environment, file)
        .ok()
        .and_then(|path| std::fs::read(path).ok());
    stored
        .and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok())
        .is_some_and(|stored| stored == record(file, text))
}

pub fn grant(environment: &Environment, file: &Path, text: &str) -> Result<()> {
    let path = record_path(environment, file)?;
    let contents = serde_json::json!(record(file, text)).to_string();
    write_private(&path, contents.as_bytes()).map_err(|cause| {
        Error::file("write", &path, cause).hint("naming the file with --tools needs no record")
    })
}

/// Returns whether there was a record.
pub fn revoke(environment: &Environment, file: &Path) -> Result<bool> {
    let path = record_path(environment, file)?;
    match std::fs::remove_file(&path) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
        Err(cause) => Err(Error::file("remove", &path, cause)),
    }
}
