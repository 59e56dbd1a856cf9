//! The rules for calls, once they have been checked, and how they are described to people.

use std::fmt;

use globset::{Glob, GlobMatcher};
use serde_json::Value;

use super::format::Action;
use super::glob::{LazyGlob, NameGlobs};
use super::path_pattern::PathPattern;
use super::spec::Origin;
use crate::config::source::Location;
use crate::text::count;
use crate::types::error::Error;
use crate::types::schema::Schema;

/// A rule for calls, from a tools file or from `--deny`.
pub struct Rule {
    pub tool: NameGlobs,
    /// What each named input must be.
    pub args: Vec<Condition>,
    pub after: Option<NameGlobs>,
    pub after_calls: Option<u32>,
    pub action: Action,
    pub reason: Option<String>,
    /// None for `--deny`.
    pub location: Option<Location>,
    pub origin: Origin,
}

/// What one input must be, for a rule to hold.
pub struct Condition {
    pub input: String,
    /// One of them must match.
    pub patterns: Vec<ValuePattern>,
    pub written: Value,
}

/// One thing that a value may be, for a rule to hold.
pub enum ValuePattern {
    Glob {
        /// For a plain string, in which `*` crosses `/`.
        text: LazyGlob,
        /// For a path. The error counts only if the input turns out to be one.
        path: Result<Box<PathPattern>, Box<Error>>,
    },
    /// A number or a boolean.
    Equal(Value),
    Schema(Box<Schema>),
    /// A table with `from` in an `allow` rule, or with `not_from` in any other.
    Sourced {
        sources: Vec<ValueSource>,
        is_negated: bool,
        /// The table's other keywords.
        schema: Box<Schema>,
    },
}

/// Where a value may come from.
pub enum ValueSource {
    Prompt,
    Input(String),
    /// The results of the tools that match.
    Tools(GlobMatcher),
}

impl fmt::Display for ValueSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Prompt => write!(formatter, "prompt"),
            Self::Input(name) => write!(formatter, "inputs.{name}"),
            Self::Tools(tools) => write!(formatter, "tools.{}", tools.glob()),
        }
    }
}

impl Condition {
    pub fn sources(&self) -> Vec<&ValueSource> {
        let mut all = Vec::new();
        for pattern in &self.patterns {
            if let ValuePattern::Sourced { sources, .. } = pattern {
                all.extend(sources);
            }
        }
        all
    }

    fn describe(&self) -> String {
        let [
            ValuePattern::Sourced {
                sources,
                is_negated,
                schema,
            },
        ] = &self.patterns[..]
        else {
            return format!("when {} is {}", self.input, self.written);
        };
        let sources = Vec::from_iter(sources.iter().map(ValueSource::to_string)).join(" or ");
        let verb = if *is_negated {
            "does not come"
        } else {
            "comes"
        };
        let mut text = format!("when {} {verb} from {sources}", self.input);
        if schema.written.as_object().is_some_and(|it| !it.is_empty()) {
            text += &format!(" and is {}", schema.written);
        }
        text
    }
}

impl Rule {
    /// Returns the rule for one glob of `--deny`.
    pub fn denying(glob: &str) -> Result<Self, globset::Error> {
        Ok(Self {
            tool: NameGlobs(vec![Glob::new(glob.trim())?.compile_matcher()]),
            args: Vec::new(),
            after: None,
            after_calls: None,
            action: Action::Deny,
            reason: None,
            location: None,
            origin: Origin::Named,
        })
    }

    /// Returns where the rule was written.
    pub fn name(&self) -> String {
        match &self.location {
            Some(location) => location.to_string(),
            None => format!("--deny {}", self.tool),
        }
    }

    /// Returns whether the rule applies to every call of its tools.
    pub fn is_unconditional(&self) -> bool {
        self.args.is_empty() && self.after.is_none() && self.after_calls.is_none()
    }

    /// Describes the rule's conditions. Returns an empty string if it has none.
    pub fn conditions(&self) -> String {
        let mut conditions = Vec::new();
        for condition in &self.args {
            conditions.push(condition.describe());
        }
        if let Some(after) = &self.after {
            conditions.push(format!("after {after}"));
        }
        if let Some(calls) = self.after_calls {
            conditions.push(format!("after {}", count(calls as usize, "call")));
        }
        conditions.join(" and ")
    }
}
