//! The files that decide what may run. No call changes one unasked.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::Environment;
use crate::config::tools::{IncludePattern, ToolsFiles};
use crate::files::follow_links;

#[derive(Default)]
pub struct SettingsFiles {
    /// Files, and folders with all that is in them.
    paths: Vec<PathBuf>,
    includes: Vec<IncludePattern>,
}

impl SettingsFiles {
    pub fn new(files: &ToolsFiles, environment: &Environment) -> Self {
        let mut paths = Vec::from_iter(files.files.iter().map(|file| file.path.clone()));
        for name in ["config.toml", "tools.toml"] {
            paths.extend(environment.config_path(name));
        }
        // Trust records and logs are there.
        paths.extend(environment.data_path("").ok());
        for path in &mut paths {
            *path = environment.cwd.join(&*path);
        }
        Self {
            paths,
            includes: files.includes.clone(),
        }
    }

    /// `path` has its links followed, and need not exist.
    pub fn contains(&self, path: &Path) -> bool {
        let inode = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let written = inode(path);
        let covers = |own: &PathBuf| {
            follow_links(Path::new("/"), own).is_some_and(|own| path.starts_with(own))
                || (written.is_some() && written == inode(own))
        };
        self.paths.iter().any(covers) || self.includes.iter().any(|it| it.matches(path))
    }
}
