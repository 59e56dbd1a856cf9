//! A rule's pattern for a `path` input.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use indexmap::IndexSet;

use super::format::Action;
use super::glob::LazyGlob;
use super::include::identity;
use crate::config::environment::Environment;
use crate::config::source::Location;
use crate::files::{follow_links, repository_root, without_dots};
use crate::template::{Token, tokens};
use crate::types::error::Result;

const GLOB_CHARACTERS: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// A pattern, split at its first name that has a wildcard.
pub struct PathPattern {
    /// The names before that one, with `~` and variables expanded.
    fixed: PathBuf,
    /// What must follow `fixed`. None if nothing does.
    rest: Option<LazyGlob>,
    /// It belongs to a `deny` or `ask` rule, and so matches broadly.
    is_restrictive: bool,
    /// The folders besides a tool's own from which a relative pattern matches.
    bases: Vec<PathBuf>,
}

/// A pattern, with the places where it begins as they are now.
pub struct PathMatcher<'a> {
    pattern: &'a PathPattern,
    roots: IndexSet<PathBuf>,
}

impl PathPattern {
    /// Compiles a pattern that was `written` at `location`, in a file that belongs to `bases`.
    pub(super) fn new(
        written: &str,
        action: Action,
        bases: Vec<PathBuf>,
        environment: &Environment,
        location: &Location,
    ) -> Result<Self> {
        if written.starts_with('!') {
            let advice = "`!` excludes nothing; allow what you mean, or write `\\!` for that name";
            return Err(location.error("a path pattern cannot begin with `!`", advice));
        }
        let is_restrictive = action != Action::Allow;
        let mut pattern = expand(written, environment, location)?;
        if is_restrictive {
            // The folder itself is covered as well, and with it all that is inside.
            if let Some(folder) = pattern.strip_suffix("**").filter(|it| it.ends_with('/')) {
                pattern = folder.to_owned();
            }
        } else if pattern.ends_with('/') {
            pattern += "**";
        }
        let mut fixed = PathBuf::from(if pattern.starts_with('/') { "/" } else { "" });
        let mut rest = Vec::new();
        for name in pattern.split('/').filter(|name| !["", "."].contains(name)) {
            if rest.is_empty() && !name.contains(GLOB_CHARACTERS) {
                fixed.push(name);
            } else if name == ".." {
                let advice = "write the folder's own path";
                return Err(location.error("`..` cannot follow a wildcard", advice));
            } else {
                rest.push(with_literal_brackets(name));
            }
        }
        let glob = GlobBuilder::new(&rest.join("/"))
            .literal_separator(true)
            .empty_alternates(true)
            // macOS's file system ignores case, so `.ENV` would read `.env` there.
            .case_insensitive(cfg!(target_os = "macos"))
            .build()
            .map_err(|cause| {
                location.error("this is not a valid glob", cause.kind().to_string())
            })?;
        Ok(Self {
            fixed,
            rest: (!rest.is_empty()).then(|| LazyGlob::new(glob)),
            is_restrictive,
            bases,
        })
    }

    pub fn is_absolute(&self) -> bool {
        self.fixed.is_absolute()
    }

    /// Finds where the pattern begins for a tool that works in `cwd`.
    pub fn matcher(&self, cwd: &Path) -> PathMatcher<'_> {
        let mut bases = vec![cwd];
        if self.is_restrictive {
            bases.extend(self.bases.iter().map(PathBuf::as_path));
            let repositories: Vec<_> = bases.iter().filter_map(|it| repository_root(it)).collect();
            bases.extend(repositories);
        }
        let mut roots = IndexSet::new();
        for base in IndexSet::<_>::from_iter(bases) {
            let base = identity(base);
            roots.insert(without_dots(&base, &self.fixed));
            // As in `.gitignore`, `/secrets/` may mean the project's own.
            if self.is_restrictive
                && let Ok(relative) = self.fixed.strip_prefix("/")
                && !self.fixed.exists()
            {
                roots.insert(without_dots(&base, relative));
            }
            // A link in the project, which anyone may have made, must not widen an `allow`.
            if self.is_restrictive || self.is_absolute() {
                roots.extend(follow_links(&base, &self.fixed));
            }
        }
        PathMatcher {
            pattern: self,
            roots,
        }
    }
}

impl PathMatcher<'_> {
    pub fn is_match(&self, path: &Path) -> bool {
        let mut relatives = self.roots.iter().filter_map(|root| below(path, root));
        relatives.any(|relative| self.matches_rest(&relative))
    }

    fn matches_rest(&self, relative: &Path) -> bool {
        match (&self.pattern.rest, self.pattern.is_restrictive) {
            (None, true) => true,
            (None, false) => relative.as_os_str().is_empty(),
            (Some(rest), true) => {
                rest.is_match(relative) || {
                    let mut folders = relative.ancestors().skip(1);
                    folders.any(|folder| !folder.as_os_str().is_empty() && rest.is_match(folder))
                }
            }
            (Some(rest), false) => rest.is_match(relative),
        }
    }
}

/// Returns the part of `path` that follows `root`, if it begins with that.
fn below(path: &Path, root: &Path) -> Option<PathBuf> {
    if cfg!(target_os = "macos") {
        let lowered = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        return Some(lowered(path).strip_prefix(lowered(root)).ok()?.to_owned());
    }
    Some(path.strip_prefix(root).ok()?.to_owned())
}

/// Expands a leading `~` and each `${NAME}`. Their values are never read as wildcards.
fn expand(written: &str, environment: &Environment, location: &Location) -> Result<String> {
    let mut pattern = String::new();
    let mut rest = written;
    if written == "~" || written.starts_with("~/") {
        let Some(home) = &environment.home else {
            return Err(location.error("there is no home folder for `~`", "set HOME"));
        };
        pattern = escaped(&home.to_string_lossy());
        rest = &written[1..];
    }
    for token in tokens(rest) {
        match token {
            Token::Text(text) => pattern += refuse_bare_variable(text, location)?,
            Token::Variable(name) => {
                let Some(value) = environment.get(name) else {
                    let message = format!("this rule needs {name}, which is not set");
                    return Err(location.error(message, "set it, or write the path"));
                };
                pattern += &escaped(&environment.expand(Path::new(value)).to_string_lossy());
            }
            Token::Malformed(_) => {
                let advice = "write `${NAME}`, or `$${` for a literal `${`";
                return Err(location.error("malformed variable", advice));
            }
        }
    }
    Ok(pattern)
}

/// Refuses `$HOME/…`, which would be taken as a folder of that very name and match nothing.
fn refuse_bare_variable<'a>(text: &'a str, location: &Location) -> Result<&'a str> {
    let is_capitals = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    for name in text.split('/').filter_map(|name| name.strip_prefix('$')) {
        if !name.is_empty() && is_capitals(name) {
            let advice = format!("write `${{{name}}}`, or `\\${name}` for that name");
            return Err(location.error(format!("`${name}` is not expanded here"), advice));
        }
    }
    Ok(text)
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if GLOB_CHARACTERS.contains(&c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Lets a name such as `[id]` match itself too, since web frameworks name folders that way.
fn with_literal_brackets(name: &str) -> String {
    if !name.contains('[') || name.contains(['{', '}', ',', '\\']) {
        return name.to_owned();
    }
    let literal = name.replace('[', "\\[").replace(']', "\\]");
    if globset::Glob::new(name).is_ok() {
        format!("{{{name},{literal}}}")
    } else if name.contains(']') {
        literal
    } else {
        name.to_owned()
    }
}
