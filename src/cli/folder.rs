//! `-C`: starting in another folder.

use std::path::Path;

use crate::text::name_folder_in_hints;
use crate::types::error::{Error, ErrorKind, Result};

/// Does what `cd` would have done. Call it before any thread starts, or any path is used.
pub fn enter(folder: &Path) -> Result<()> {
    let entered = std::env::set_current_dir(folder).and_then(|()| std::env::current_dir());
    let entered = entered.map_err(|cause| {
        let message = format!("cannot start in {}: {cause}", folder.display());
        Error::usage(ErrorKind::Folder, message).hint("give -C a folder that exists")
    })?;
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("PWD", &entered) };
    name_folder_in_hints(&entered.to_string_lossy());
    Ok(())
}

/// Enters the folder of a command line that is being completed, and so cannot be parsed.
pub fn enter_for_completion() {
    let words = Vec::from_iter(std::env::args_os());
    if let Some(pair) = words.windows(2).rfind(|pair| pair[0] == "-C") {
        let _ = enter(Path::new(&pair[1]));
    }
}
