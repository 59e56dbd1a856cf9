//! What the process was started with: its variables and its folders.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use directories::{BaseDirs, ProjectDirs};

use crate::files::{folder_of, write_atomically};
use crate::types::error::{Error, ErrorKind, Result};

/// The variables and folders of this process.
#[derive(Clone, Debug)]
pub struct Environment {
    pub variables: BTreeMap<OsString, OsString>,
    /// The working folder of the run, which `resume` may change.
    pub cwd: PathBuf,
    /// The folder from which the paths in options and variables start.
    pub started_in: PathBuf,
    pub home: Option<PathBuf>,
    folders: Option<ProjectDirs>,
}

impl Environment {
    pub fn current() -> Result<Self> {
        let gone = |cause| {
            Error::usage(
                ErrorKind::Folder,
                format!("cannot use the working folder: {cause}"),
            )
            .hint("change to a folder that exists")
        };
        let cwd = std::env::current_dir().map_err(gone)?;
        Ok(Self {
            variables: std::env::vars_os().collect(),
            cwd: cwd.clone(),
            started_in: cwd,
            home: BaseDirs::new().map(|dirs| dirs.home_dir().to_owned()),
            folders: ProjectDirs::from("", "", "atlas-tools"),
        })
    }

    /// An empty variable counts as unset, because CI systems set a missing secret to nothing.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables
            .get(std::ffi::OsStr::new(name))?
            .to_str()
            .map(str::trim)
            .filter(|value| !value.is_empty())
    }

    pub fn config_path(&self, name: &str) -> Option<PathBuf> {
        Some(self.folders.as_ref()?.config_dir().join(name))
    }

    pub fn cache_path(&self, name: &str) -> Option<PathBuf> {
        Some(self.folders.as_ref()?.cache_dir().join(name))
    }

    pub fn data_path(&self, name: &str) -> Result<PathBuf> {
        let homeless = || {
            Error::usage(ErrorKind::Folder, "there is no home folder to keep data in")
                .hint("set HOME")
        };
        Ok(self
            .folders
            .as_ref()
            .ok_or_else(homeless)?
            .data_dir()
            .join(name))
    }

    /// Expands a leading `~`, because no shell has done so for a path that is written in a file.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        }
    }

    /// Returns `path` relative to the working folder, if it lies inside it.
    pub fn shorten<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.cwd).unwrap_or(path)
    }

    /// Returns `path` with `~` in place of the home folder.
    pub fn with_tilde(&self, path: &str) -> String {
        match self
            .home
            .as_ref()
            .and_then(|home| Path::new(path).strip_prefix(home).ok())
        {
            Some(rest) => Path::new("~").join(rest).display().to_string(),
            None => path.to_owned(),
        }
    }

    /// Returns the tools files that `$ATLAS_TOOLS` names.
    pub fn tools_files(&self) -> Vec<PathBuf> {
        let listed = std::env::split_paths(self.get("ATLAS_TOOLS").unwrap_or_default());
        let listed = listed.filter(|path| !path.as_os_str().is_empty());
        listed
            .map(|path| self.started_in.join(self.expand(&path)))
            .collect()
    }

    /// Makes `folder` and its parents, for this user alone.
    pub fn make_private(folder: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)
    }
}

/// Replaces a small file in one step, so that no reader sees half of it.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    Environment::make_private(folder_of(path))?;
    write_atomically(path, contents, 0o600)
}
