//! Ways to write a file so that a crash cannot lose or tear it.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::types::error::{Error, ErrorKind, Result};

/// The path of the file `OUTPUT.extension`.
pub fn sidecar(output: &Path, extension: &str) -> PathBuf {
    output.with_added_extension(extension)
}

/// Writes the file at `path` whole or not at all.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |cause: io::Error| unwritable(path, cause);
    // A link stays a link.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let temporary = temporary_beside(&target).map_err(failed)?;
    let file = temporary.as_file();
    if let Ok(old) = fs::metadata(&target) {
        file.set_permissions(old.permissions()).map_err(failed)?;
    }
    let mut writer = BufWriter::new(file);
    write(&mut writer)?;
    writer.flush().map_err(failed)?;
    drop(writer);
    file.sync_data().map_err(failed)?;
    temporary
        .persist(&target)
        .map_err(|refusal| failed(refusal.error))?;
    sync_folder_of(&target);
    Ok(())
}

/// Makes a temporary file in the folder of `path`, with the permissions of any new file.
pub fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder_of(path))
}

/// Puts the name of a new file on disk, on the file systems that can sync a folder.
pub fn sync_folder_of(path: &Path) {
    if let Ok(folder) = File::open(folder_of(path)) {
        let _ = folder.sync_all();
    }
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

/// The error for a write that failed while the batch ran.
pub fn unwritable(path: &Path, cause: impl Display) -> Error {
    let message = format!("cannot write {}: {cause}", path.display());
    Error::failed(ErrorKind::Output, message)
        .hint("make room on the disk, then run the same command again")
}
