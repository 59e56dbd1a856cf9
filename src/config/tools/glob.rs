//! The globs of rules, and of lists of tools' names.

use std::cell::OnceCell;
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
