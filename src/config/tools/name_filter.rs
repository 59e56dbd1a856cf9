//! Chooses tools by name, as `--only` and a task's `only` do.

use globset::GlobSet;

use super::glob::globs;

/// The names that match some glob, and no glob that begins with `!`.
#[derive(Clone)]
pub struct NameFilter {
    /// If there are none, every name is included.
    included: GlobSet,
    excluded: GlobSet,
}

impl NameFilter {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut included = Vec::new();
        let mut excluded = Vec::new();
        for pattern in patterns {
            match pattern.trim().strip_prefix('!') {
                Some(glob) => excluded.push(glob.to_owned()),
                None => included.push(pattern.clone()),
            }
        }
        Ok(Self {
            included: globs(&included)?,
            excluded: globs(&excluded)?,
        })
    }

    pub fn is_match(&self, name: &str) -> bool {
        (self.included.is_empty() || self.included.is_match(name)) && !self.excluded.is_match(name)
    }
}
