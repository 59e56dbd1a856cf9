//! The `[[tests]]` of a tools file, once they have been checked.

use std::path::PathBuf;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Map, Value};

use super::format::{Action, EarlierCall, ExpectedCall, MockEntry};
use crate::config::source::Location;
use crate::types::message::Given;

/// One of the `[[tests]]`.
pub struct TestSpec {
    pub name: String,
    pub location: Location,
    pub kind: TestKind,
    /// The share of its runs that must pass.
    pub min_pass: f64,
}

impl TestSpec {
    /// Returns whether the test asks a live model. While `is_recording`, one with `replay` does too.
    pub fn needs_a_model(&self, is_recording: bool) -> bool {
        matches!(&self.kind, TestKind::Model(test) if is_recording || test.replay.is_none())
    }

    pub fn has_cases(&self) -> bool {
        matches!(&self.kind, TestKind::Model(test) if test.cases.is_some())
    }

    /// Returns the path of the recording. For a test with `cases`, it is a folder of recordings.
    pub fn replay(&self) -> Option<&PathBuf> {
        match &self.kind {
            TestKind::Model(test) => test.replay.as_ref(),
            TestKind::Tool(_) => None,
        }
    }

    /// Returns the tools that the test refers to, without those that its cases name.
    pub fn tools_named(&self) -> Vec<&str> {
        let mut names = Vec::new();
        match &self.kind {
            TestKind::Tool(test) => {
                names.push(test.tool.as_str());
                names.extend(test.earlier.iter().map(|call| call.tool.as_str()));
            }
            TestKind::Model(test) => {
                names.extend(test.calls.iter().flatten().map(|call| call.tool.as_str()));
                names.retain(|name| !(self.has_cases() && name.contains("{{")));
                let mocked = test.mock.keys().map(String::as_str);
                names.extend(mocked.filter(|name| *name != ModelTest::OTHER_TOOLS));
            }
        }
        names
    }
}

pub enum TestKind {
    Tool(ToolTest),
    Model(ModelTest),
}

/// A test that needs no model.
pub struct ToolTest {
    pub tool: String,
    pub args: Map<String, Value>,
    pub output: Option<Regex>,
    pub exit_code: Option<i32>,
    /// The verdict to expect. With one, nothing runs.
    pub action: Option<Action>,
    /// The calls that the rules count as having run.
    pub earlier: Vec<EarlierCall>,
    /// What the rules take the user to have written and given.
    pub given: Given,
}

/// A test that runs the loop, with a live model or a recording.
pub struct ModelTest {
    pub prompt: TestPrompt,
    /// The data set. With one, the test's texts may hold placeholders for a row's fields.
    pub cases: Option<PathBuf>,
    pub mock: IndexMap<String, Vec<MockEntry>>,
    /// A tool's `select` applies to its mock too.
    pub filters_mocks: bool,
    /// A recording, or with `cases` a folder of them.
    pub replay: Option<PathBuf>,
    pub calls: Option<Vec<ExpectedCall>>,
    /// A regular expression, once its placeholders are filled.
    pub answer: Option<String>,
    pub data: Map<String, Value>,
    /// jq expressions, in which nothing is a placeholder.
    pub assertions: Vec<String>,
}

impl ModelTest {
    /// The key of the mock for every tool that has none of its own.
    pub const OTHER_TOOLS: &str = "*";

    pub fn mock_of(&self, tool: &str) -> Option<&Vec<MockEntry>> {
        self.mock.get(tool).or(self.mock.get(Self::OTHER_TOOLS))
    }
}

pub enum TestPrompt {
    Text(String),
    Task {
        name: String,
        args: Map<String, Value>,
    },
    Recorded,
}
