//! Reads a tools file together with all that it includes.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::format;
use crate::config::environment::Environment;
use crate::config::source::{Location, Source};
use crate::files::follow_links;
use crate::text::program;
use crate::types::error::Result;

const MAX_INCLUDED_FILES: usize = 1000;

pub struct ParsedFile {
    pub path: PathBuf,
    /// The same for every path that leads to the file.
    pub identity: PathBuf,
    pub source: Rc<Source>,
    pub tables: format::File,
    /// What in its `include` is unlikely to be meant.
    pub warnings: Vec<String>,
    /// What each entry of its `include` matches.
    pub matches: Vec<Matches>,
}

/// The identities of the files that a pattern matches, shared by all files that have the pattern.
pub type Matches = Rc<[PathBuf]>;

/// An entry of `include`, which may match files that do not exist yet.
#[derive(Clone)]
pub struct IncludePattern {
    /// Where the names before the first wildcard lead.
    root: PathBuf,
    rest: glob::Pattern,
}

impl IncludePattern {
    pub fn new(folder: &Path, pattern: &Path) -> Option<Self> {
        let has_no_wildcard = |name: &&OsStr| !name.to_string_lossy().contains(['*', '?', '[']);
        let fixed = PathBuf::from_iter(pattern.iter().take_while(has_no_wildcard));
        let rest = pattern.strip_prefix(&fixed).ok()?;
        Some(Self {
            root: follow_links(&identity(folder), &fixed)?,
            rest: glob::Pattern::new(&rest.to_string_lossy()).ok()?,
        })
    }

    pub fn matches(&self, path: &Path) -> bool {
        let options = glob::MatchOptions {
            case_sensitive: !cfg!(target_os = "macos"),
            require_literal_separator: true,
            require_literal_leading_dot: false,
        };
        let below = path.strip_prefix(&self.root);
        below.is_ok_and(|below| self.rest.matches_path_with(below, options))
    }
}

/// A file, and after it all that it includes, each once.
pub struct FileTree(pub Vec<ParsedFile>);

/// Returns the canonical path that identifies the file at `path`.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Refuses a path of an untrusted file that leaves its project, the `boundary`.
pub fn check_inside(path: &Path, boundary: Option<&Path>, location: &Location) -> Result<()> {
    let Some(boundary) = boundary else {
        return Ok(());
    };
    let existing = path
        .ancestors()
        .find_map(|folder| folder.canonicalize().ok());
    if existing.is_some_and(|existing| existing.starts_with(identity(boundary))) {
        return Ok(());
    }
    Err(location
        .error(
            "a file that is not trusted cannot reach outside its project",
            "",
        )
        .hint(format!(
            "read both files, then run `{} trust`, or name this one with --tools",
            program()
        )))
}

impl ParsedFile {
    pub fn new(path: PathBuf, source: Rc<Source>) -> Result<Self> {
        Ok(Self {
            identity: identity(&path),
            path,
            tables: source.parse()?,
            source,
            warnings: Vec::new(),
            matches: Vec::new(),
        })
    }

    fn read(path: PathBuf, environment: &Environment) -> Result<Self> {
        let source = Source::read(&path, environment.shorten(&path))?;
        Self::new(path, source)
    }

    /// Returns the folder that the file's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// Returns the files that its `include` names, in order. Patterns already in `expanded` are
    /// skipped, because files that include each other would otherwise take quadratic time.
    fn included(
        &mut self,
        expanded: &mut HashMap<PathBuf, Matches>,
        boundary: Option<&Path>,
        environment: &Environment,
    ) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for written in &self.tables.include {
            let location = self.source.at(written.span());
            let pattern = environment.expand(Path::new(written.as_str()));
            check_inside(&self.folder().join(&pattern), boundary, &location)?;
            let resolved = follow_links(&identity(self.folder()), &pattern);
            if let Some(known) = resolved.as_ref().and_then(|it| expanded.get(it)) {
                self.matches.push(known.clone());
                continue;
            }
            let matches = if written.contains(['*', '?', '[']) {
                self.glob(&pattern, &location)?
            } else {
                vec![self.folder().join(pattern)]
            };
            if matches.is_empty() {
                let warning = format!("{location}: `{}` matches no file", written.as_str());
                self.warnings.push(warning);
            }
            let identities: Matches = matches.iter().map(|path| identity(path)).collect();
            expanded.extend(resolved.map(|resolved| (resolved, identities.clone())));
            self.matches.push(identities);
            for path in matches {
                check_inside(&path, boundary, &location)?;
                if path.is_dir() {
                    let advice = format!("write \"{}/*.toml\"", written.trim_end_matches('/'));
                    return Err(location.error("this is a folder", advice));
                }
                if !path.is_file() {
                    let message = format!("there is no file {}", written.as_str());
                    return Err(location.error(message, "it is relative to this file"));
                }
                paths.push(path);
            }
        }
        Ok(paths)
    }

    fn glob(&self, pattern: &Path, location: &Location) -> Result<Vec<PathBuf>> {
        let folder = glob::Pattern::escape(&self.folder().to_string_lossy());
        let pattern = Path::new(&folder).join(pattern);
        // An editor's hidden lock and backup files are not meant.
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        let matches = glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|cause| location.error("this is not a valid glob", cause.msg))?;
        let files = matches.flatten().filter(|path| path.is_file());
        Ok(files.take(MAX_INCLUDED_FILES + 1).collect())
    }
}

impl FileTree {
    /// Reads `root` and its includes, without leaving any `boundary`. It skips `others`, which are
    /// loaded separately.
    pub fn read(
        root: &Path,
        others: &[PathBuf],
        boundary: Option<&Path>,
        environment: &Environment,
    ) -> Result<Self> {
        let mut files = vec![ParsedFile::read(root.to_owned(), environment)?];
        let mut seen: HashSet<_> = others.iter().cloned().collect();
        seen.insert(files[0].identity.clone());
        let mut expanded = HashMap::new();
        let mut next = 0;
        while let Some(file) = files.get_mut(next) {
            let top_of_file = file.source.at(0..0);
            for path in file.included(&mut expanded, boundary, environment)? {
                if files.len() > MAX_INCLUDED_FILES {
                    let message = format!("more than {MAX_INCLUDED_FILES} files are included");
                    return Err(top_of_file
                        .find("include")
                        .error(message, "narrow the glob"));
                }
                if seen.insert(identity(&path)) {
                    files.push(ParsedFile::read(path, environment)?);
                }
            }
            next += 1;
        }
        Ok(Self(files))
    }

    /// Returns the text that trust covers: the first file's, then each other's path and text.
    pub fn trusted_text(&self) -> String {
        let mut text = self.0[0].source.text.clone();
        for file in &self.0[1..] {
            // No TOML file holds a NUL.
            text += &format!("\0{}\0{}", file.identity.display(), file.source.text);
        }
        text
    }
}
