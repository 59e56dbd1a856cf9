//! Keeps a saved session's long outputs in the cache folder, for the runs that continue it.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use super::store::MAX_KEPT_BYTES;
use crate::config::Environment;
use crate::files::folder_of;
use crate::text::{MIB, digest};

/// The folder of one session's outputs. Other sessions' folders are beside it.
#[derive(Clone)]
pub struct OutputCache {
    folder: PathBuf,
}

impl OutputCache {
    /// Returns the cache of the session whose log is at `log`, if there is a cache folder.
    pub fn for_log(log: &Path, environment: &Environment) -> Option<Self> {
        let log = log.canonicalize().ok()?;
        let name = digest(log.as_os_str().as_encoded_bytes());
        Some(Self {
            folder: environment.cache_path("outputs")?.join(&name[..32]),
        })
    }

    /// Saves the output of the call with this key, and then keeps the whole cache within its limit.
    pub fn save(&self, key: &str, text: impl Read) -> io::Result<()> {
        Environment::make_private(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut BufReader::with_capacity(MIB / 8, text), &mut file)?;
        file.persist(self.path(key))?;
        remove_oldest(folder_of(&self.folder), MAX_KEPT_BYTES)
    }

    pub fn open(&self, key: &str) -> io::Result<File> {
        File::open(self.path(key))
    }

    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Returns the file for a key, which comes from a log and so could be any text.
    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(&digest(key)[..32])
    }
}

/// Removes the oldest files in the folders of `root`, until the rest take at most `limit` bytes.
fn remove_oldest(root: &Path, limit: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for folder in fs::read_dir(root)?.flatten() {
        for file in fs::read_dir(folder.path()).into_iter().flatten().flatten() {
            // Another process may have just removed it.
            if let Ok(metadata) = file.metadata() {
                files.push((metadata.modified()?, metadata.len(), file.path()));
            }
        }
    }
    files.sort();
    let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
    for (_, size, path) in files {
        if total <= limit {
            break;
        }
        total -= size;
        let _ = fs::remove_file(&path);
        // This fails unless the folder is now empty.
        let _ = fs::remove_dir(folder_of(&path));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::{File, fs, remove_oldest};

    #[test]
    fn the_oldest_outputs_of_any_session_go_first() {
        let root = tempfile::tempdir().unwrap();
        let files = [("a/new", 3), ("a/old", 2), ("b/oldest", 1)];
        for (name, seconds) in files {
            fs::create_dir_all(root.path().join(&name[..1])).unwrap();
            let file = File::create(root.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
                .unwrap();
        }
        remove_oldest(root.path(), 19).unwrap();
        assert_eq!(
            ["a/new", "a/old", "b"].map(|name| root.path().join(name).exists()),
            [true, false, false]
        );
    }
}
