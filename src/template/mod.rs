//! Placeholders: how a model's values reach a command without becoming part of it.
//!
//! A template is compiled once, when its file loads. `syntax` finds the placeholders, `shell`
//! finds how each is quoted, `placement` and `code` refuse the places where a value would not stay
//! data, and what remains is a `Site` for each. `render` fills the sites for one call.

mod code;
mod input;
mod interpreters;
mod lints;
mod placement;
mod render;
mod shell;
mod site;
mod syntax;
mod word;

use indexmap::IndexMap;

pub use self::input::{Input, Inputs, Kind};
pub use self::render::{Invocation, fill_prompt};
use self::site::BoundPlaceholder;
pub use self::syntax::Field;
use self::syntax::{Piece, Placeholder};
use self::word::{Script, Word};

/// A tool's command, as written.
pub enum Source<'a> {
    Shell(&'a str),
    Direct(&'a [String]),
}

/// A template that cannot be used safely.
#[derive(Debug)]
pub struct TemplateError {
    pub field: Field,
    /// The text to point at, and how many times it has come earlier in the field.
    pub at: (String, usize),
    pub message: String,
    pub advice: String,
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
}

impl Template {
    pub fn compile(
        command: &Source,
        stdin: Option<&str>,
        env: &IndexMap<String, String>,
        inputs: &Inputs,
    ) -> Result<Self, Box<TemplateError>> {
        let mut slots: Vec<Placeholder> = Vec::new();
        let mut parse = |text: &str, field: Field| syntax::parse(text, &field, inputs, &mut slots);
        let program = match command {
            Source::Shell(text) => Program::Shell(parse(text, Field::Command)?),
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
        lints::refuse(command, &slots, inputs)?;
        if slots.is_empty() {
            return Ok(Self {
                program,
                stdin,
                env,
                sites: Vec::new(),
            });
        }

        let mut script = match &program {
            Program::Shell(pieces) => shell::scan(pieces).map_err(|unclear| {
                let slot = &slots[unclear.slot.unwrap_or(0)];
                slot.mistake(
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
        })
    }
}

#[cfg(test)]
mod tests;
