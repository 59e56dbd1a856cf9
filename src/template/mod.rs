//! Placeholders: how a model's values reach a command without becoming part of it.
//!
//! A template is compiled once, when its file loads. `syntax` finds the placeholders, `shell`
//! finds how each is quoted, `placement` and `code` refuse the places where a value would not stay
//! data, and what remains is a `Site` for each. `render` fills the sites for one call.

mod code;
mod error;
mod filter;
mod http;
mod input;
mod interpreters;
mod lints;
mod placement;
mod prompt;
mod render;
mod shell;
mod site;
mod syntax;
mod url;
mod variables;
mod word;

use indexmap::IndexMap;

pub use self::error::{Field, TemplateError};
pub use self::http::{HttpRequest, HttpSource, HttpTemplate};
pub use self::input::{Input, Inputs, Kind};
pub use self::prompt::{PromptTemplate, fill_prompt, prompt_fields, prompt_takes_whole_row};
pub use self::render::Invocation;
use self::site::BoundPlaceholder;
use self::syntax::{Parser, Piece};
pub use self::variables::{Variables, expand, variables_in};
use self::word::{Script, Word};

/// A tool's command, as written.
pub enum Source<'a> {
    Shell { script: &'a str, shell: Shell },
    Direct(&'a [String]),
}

/// The shell that runs a command that is a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    #[default]
    Sh,
    Bash,
}

impl Shell {
    fn name(self) -> &'static str {
        match self {
            Self::Sh => "sh",
            Self::Bash => "bash",
        }
    }
}

#[derive(Debug)]
enum Program {
    Shell(Vec<Piece>),
    Direct(Vec<Vec<Piece>>),
}

/// A command with its stdin and variables, ready to take values.
#[derive(Debug)]
pub struct Template {
    program: Program,
    stdin: Option<Vec<Piece>>,
    env: Vec<(String, Vec<Piece>)>,
    sites: Vec<BoundPlaceholder>,
    shell: Shell,
    variables: Vec<String>,
}

impl Template {
    pub fn compile(
        command: &Source,
        stdin: Option<&str>,
        env: &IndexMap<String, String>,
        inputs: &Inputs,
    ) -> Result<Self, Box<TemplateError>> {
        let mut parser = Parser::new(inputs);
        let shell = match command {
            Source::Shell { shell, .. } => *shell,
            Source::Direct(_) => Shell::Sh,
        };
        let mut parse = |text: &str, field: Field| parser.parse(text, &field);
        let program = match command {
            Source::Shell { script: text, .. } => Program::Shell(parse(text, Field::Command)?),
            Source::Direct(words) => Program::Direct(
                words
                    .iter()
                    .map(|word| parse(word, Field::Command))
                    .collect::<Result<_, _>>()?,
            ),
        };
        let stdin = stdin.map(|text| parse(text, Field::Stdin)).transpose()?;
        let env = env
            .iter()
            .map(|(name, text)| Ok((name.clone(), parse(text, Field::Env(name.clone()))?)));
        let env: Vec<_> = env.collect::<Result<_, Box<TemplateError>>>()?;
        let slots = parser.placeholders;
        let mut variables = Vec::new();
        for (name, pieces) in &env {
            variables::collect(pieces, &Field::Env(name.clone()), &mut variables)?;
        }
        lints::refuse(command, &slots, inputs)?;
        if slots.is_empty() {
            return Ok(Self {
                program,
                stdin,
                env,
                sites: Vec::new(),
                shell,
                variables,
            });
        }

        let mut script = match &program {
            Program::Shell(pieces) => shell::scan(pieces).map_err(|unclear| {
                let slot = &slots[unclear.slot.unwrap_or(0)];
                slot.error(
                    format!(
                        "`{}` cannot be placed safely: {}",
                        slot.written, unclear.why
                    ),
                    unclear.advice,
                )
            })?,
            Program::Direct(words) => {
                Script::direct(words.iter().map(|pieces| Word::of(pieces)).collect())
            }
        };
        script.stdin = stdin.as_deref().map(Word::of);
        script.variables.extend(
            env.iter()
                .map(|(name, pieces)| (name.clone(), Word::of(pieces))),
        );
        let sites = placement::place(&script, slots, inputs)?;
        code::check(&script, &sites)?;
        Ok(Self {
            program,
            stdin,
            env,
            sites,
            shell,
            variables,
        })
    }

    /// Lists the environment variables that `env` uses.
    pub fn variables(&self) -> Vec<String> {
        self.variables.clone()
    }

    fn script_model(&self) -> Script {
        match &self.program {
            Program::Shell(pieces) => shell::scan(pieces).unwrap_or_default(),
            Program::Direct(words) => {
                Script::direct(words.iter().map(|pieces| Word::of(pieces)).collect())
            }
        }
    }

    /// Whether the command has a pipeline.
    pub fn has_pipeline(&self) -> bool {
        self.script_model()
            .commands
            .iter()
            .any(|command| command.piped_from.is_some())
    }

    /// Lists the program that an array starts.
    pub fn programs(&self) -> Vec<String> {
        match &self.program {
            Program::Direct(words) => match words.first().map(Vec::as_slice) {
                Some([Piece::Text(name)]) => vec![name.clone()],
                _ => Vec::new(),
            },
            Program::Shell(_) => Vec::new(),
        }
    }

    /// Lists the origins of the URLs that are written in the command.
    pub fn hosts(&self) -> Vec<String> {
        let script = self.script_model();
        let words = script
            .commands
            .iter()
            .flat_map(|command| &command.words)
            .map(Word::text);
        words
            .filter(|word| url::has_web_scheme(word))
            .map(|word| url::shown_origin(&word))
            .collect()
    }
}

#[cfg(test)]
mod tests;
