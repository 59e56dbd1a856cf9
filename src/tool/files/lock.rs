//! Keeps two processes of ours from writing one file at once.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use crate::tool::prepare::ValidCall;

const POLL: Duration = Duration::from_millis(2);

/// Locks the folder of the file that a built-in writes, since a write replaces the file itself. The
/// lock lasts as long as what is returned. An error is a message for the model.
pub async fn lock_for(call: &ValidCall) -> Result<Option<File>, String> {
    let Some(path) = call.written_path().filter(|_| call.tool.builtin.is_some()) else {
        return Ok(None);
    };
    let began = Instant::now();
    let nearest_folder = || path.absolute.ancestors().skip(1).find(|it| it.is_dir());
    while began.elapsed() < call.tool.limits.timeout {
        let folder = nearest_folder();
        let Some(Ok(file)) = folder.map(File::open) else {
            return Ok(None);
        };
        match file.try_lock() {
            // Whoever held it may have made the file's own folder.
            Ok(()) if folder == nearest_folder() => return Ok(Some(file)),
            Ok(()) | Err(TryLockError::WouldBlock) => drop(file),
            // Some network file systems have no locks.
            Err(TryLockError::Error(_)) => return Ok(None),
        }
        tokio::time::sleep(POLL).await;
    }
    let name = &path.relative;
    Err(format!(
        "{name} was not changed: another process holds a lock on its folder"
    ))
}
