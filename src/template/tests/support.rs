//! One set of inputs for every test, and ways to compile and run a command with them.

use std::process::{Command, Stdio};

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::template::{Input, Inputs, Invocation, Shell, Source, Template, Variables};
use crate::types::arguments::Arguments;

pub fn inputs() -> Inputs {
    let mut inputs = Input::all_of(&json!({
        "properties": {
            "any": { "type": "string", "x-allow-dash": true },
            "text": { "type": "string" },
            "word": { "type": "string", "pattern": "^\\w+$" },
            "plain": { "type": "string", "pattern": "^[a-z.@-]+$" },
            "path": { "type": "string" },
            "n": { "type": "integer" },
            "signed": { "type": "integer", "minimum": -9 },
            "pick": { "enum": ["-a", "b/c"] },
            "list": { "type": "array", "items": { "type": "string" } },
            "object": { "type": "object" },
            "maybe": { "type": "string" },
            "nullable": { "type": ["string", "null"] },
            "limit": { "type": "integer" },
            "loud": { "type": "boolean" },
            "ns": { "type": "string" },
        },
        "required": ["any", "text", "word", "plain", "path", "n", "signed", "pick", "list", "object"],
    }));
    inputs["path"].is_path = true;
    inputs["limit"].flag = Some("--limit=".into());
    inputs["loud"].flag = Some("-v".into());
    inputs["ns"].flag = Some("-n".into());
    inputs
}

pub fn arguments(value: &Value) -> Arguments {
    Arguments::parse(&value.to_string()).unwrap()
}

/// A tool as it is written.
#[derive(Debug, Default)]
pub struct Tool {
    script: String,
    array: Vec<String>,
    shell: Shell,
    stdin: Option<String>,
    env: IndexMap<String, String>,
}

pub fn sh(script: &str) -> Tool {
    Tool {
        script: script.into(),
        ..Tool::default()
    }
}

pub fn bash(script: &str) -> Tool {
    Tool {
        shell: Shell::Bash,
        ..sh(script)
    }
}

pub fn array(words: &[&str]) -> Tool {
    Tool {
        array: words.iter().map(|&word| word.into()).collect(),
        ..Tool::default()
    }
}

impl Tool {
    pub fn stdin(mut self, text: &str) -> Self {
        self.stdin = Some(text.into());
        self
    }

    pub fn env(mut self, name: &str, text: &str) -> Self {
        self.env.insert(name.into(), text.into());
        self
    }

    /// Compiles the tool. An error is the message with its advice.
    pub fn compile(&self) -> Result<Template, String> {
        let source = if self.array.is_empty() {
            Source::Shell {
                script: &self.script,
                shell: self.shell,
            }
        } else {
            Source::Direct(&self.array)
        };
        Template::compile(&source, self.stdin.as_deref(), &self.env, &inputs())
            .map_err(|error| format!("{}; {}", error.message, error.advice))
    }

    #[track_caller]
    pub fn render(&self, values: &Value) -> Result<Invocation, String> {
        match self.compile() {
            Ok(template) => template.render(&arguments(values), &Variables::new()),
            Err(error) => panic!("{self:?} was refused: {error}"),
        }
    }

    /// Runs one call, and returns all that it printed.
    #[track_caller]
    pub fn output(&self, values: &Value) -> String {
        match self.render(values) {
            Ok(invocation) => run(&invocation),
            Err(error) => panic!("{self:?} refused {values}: {error}"),
        }
    }
}

/// Runs a call in a folder of its own, in which it must leave no file called `made`.
pub fn run(invocation: &Invocation) -> String {
    let (output, has_acted) = try_run(invocation);
    assert!(!has_acted, "a value ran in {invocation:?}");
    output
}

/// Runs a call in a folder of its own. Returns all that it printed, and whether it made `made`.
pub fn try_run(invocation: &Invocation) -> (String, bool) {
    let folder = tempfile::tempdir().unwrap();
    let stdin = folder.path().join("would-match-a-glob");
    std::fs::write(&stdin, invocation.stdin.as_deref().unwrap_or_default()).unwrap();
    let output = Command::new(&invocation.argv[0])
        .args(&invocation.argv[1..])
        .envs(invocation.env.iter().cloned())
        .current_dir(&folder)
        .stdin(Stdio::from(std::fs::File::open(stdin).unwrap()))
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (printed, folder.path().join("made").exists())
}

#[track_caller]
pub fn refused(tool: Tool, words: &str) {
    let refusal = tool.compile().err().unwrap_or_default();
    assert!(refusal.contains(words), "{tool:?}: {refusal:?}");
}

#[track_caller]
pub fn accepted(tool: Tool) {
    assert_eq!(tool.compile().err(), None, "{tool:?}");
}
