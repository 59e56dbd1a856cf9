//! The globs of rules, and of lists of tools' names.

use std::cell::OnceCell;
use std::fmt;
use std::path::Path;

use globset::{Glob, GlobMatcher, GlobSet};

/// A glob that is compiled when it is first needed. Most of a file's are not, in any one run.
pub struct LazyGlob {
    glob: Glob,
    matcher: OnceCell<Box<GlobMatcher>>,
}

impl LazyGlob {
    pub fn new(glob: Glob) -> Self {
        Self {
            glob,
            matcher: OnceCell::new(),
        }
    }

    pub fn pattern(&self) -> &str {
        self.glob.glob()
    }

    /// Returns whether it has a `*` or a `?` that is not escaped.
    pub fn has_wildcard(&self) -> bool {
        let mut characters = self.pattern().chars();
        while let Some(c) = characters.next() {
            if c == '\\' {
                characters.next();
            } else if c == '*' || c == '?' {
                return true;
            }
        }
        false
    }

    pub fn is_match(&self, text: impl AsRef<Path>) -> bool {
        self.matcher
            .get_or_init(|| self.glob.compile_matcher().into())
            .is_match(text)
    }
}

pub fn globs(patterns: &[String]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSet::builder();
    for pattern in patterns {
        set.add(Glob::new(pattern.trim())?);
    }
    set.build()
}

/// The globs that a rule lists for tools' names.
#[derive(Clone)]
pub struct NameGlobs(pub Vec<GlobMatcher>);

impl NameGlobs {
    pub fn is_match(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.is_match(name))
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|matcher| matcher.glob().glob())
    }
}

impl fmt::Display for NameGlobs {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.patterns()).join(", "))
    }
}
