//! Compiles a tool's command, with its stdin and its variables.

use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;

use super::binding::BoundPlaceholder;
use super::error::{Compiled, Field, TemplateError};
use super::flow::{self, Findings, Subject};
use super::input::Inputs;
use super::shell::{self, Command, Node, Part, Quoting, Script, Shell, Word};
use super::syntax::{Parser, Piece, Placeholder};
use super::{lints, variables};

/// Besides letters and digits, all that such a script may hold. Of these, a shell reads only the
/// quotes and the white space.
const PLAIN_MARKS: &str = "'\" \t\n_-./,:@%+=";

/// A tool's command, as written.
pub enum Source<'a> {
    /// A script. A `#!` line that names bash outranks `shell`.
    Shell { script: &'a str, shell: Shell },
    /// A program and its arguments, which no shell reads.
    Direct(&'a [String]),
}

/// A command with its stdin and variables, ready to take values.
#[derive(Debug)]
pub struct Template {
    pub(super) body: Body,
    /// The words of a script that only starts one program.
    pub(super) plain_words: Option<Vec<Vec<Piece>>>,
    /// How many options a `#!` line has, unless it names bash.
    pub(super) sh_options: usize,
    pub(super) stdin: Option<Vec<Piece>>,
    pub(super) env: Vec<(String, Vec<Piece>)>,
    pub(super) placeholders: Vec<BoundPlaceholder>,
    pub(super) findings: Findings,
    variables: Vec<String>,
}

#[derive(Debug)]
pub(super) enum Body {
    Script {
        pieces: Vec<Piece>,
        shell: Shell,
        /// The options of a `#!` line.
        options: Vec<String>,
    },
    Direct(Vec<Vec<Piece>>),
}

impl Template {
    /// Parses a command, and refuses one in which a value could not stay data.
    pub fn compile(
        command: &Source,
        stdin: Option<&str>,
        env: &IndexMap<String, String>,
        inputs: &Inputs,
    ) -> Result<Self, Box<TemplateError>> {
        let mut parser = Parser::new(inputs);
        let mut body = Body::parse(command, &mut parser)?;
        let stdin = stdin
            .map(|text| parser.parse(text, &Field::Stdin))
            .transpose()?;
        let mut parsed_env = Vec::new();
        let mut variables = Vec::new();
        for (name, text) in env {
            let field = Field::Env(name.clone());
            let pieces = parser.parse(text, &field)?;
            variables::collect(&pieces, &field, &mut variables)?;
            parsed_env.push((name.clone(), pieces));
        }
        let text = command.text();
        lints::refuse_misspelled_placeholders(&text, &parser.placeholders, inputs)?;

        let script = body.scan(&parser.placeholders)?;
        let mut placeholders = bind(parser.placeholders, &script);
        lints::refuse_dropped_flags(&text, &placeholders)?;
        let subject = Subject {
            body: &script.body,
            length: text.len(),
            shell: body.shell(),
            options: match &body {
                Body::Script { options, .. } => options,
                Body::Direct(_) => &[],
            },
            stdin: stdin.as_deref(),
            env: &parsed_env,
        };
        let mut findings = flow::trace(&subject, &mut placeholders)?;
        // A script with no placeholder is run even if it could not be scanned.
        findings.has_pipeline |= matches!(*script.body, Node::Empty) && text.contains('|');
        // Such a script looks at the status of each stage itself.
        if text.contains("PIPESTATUS") {
            findings.hides_failure = None;
        }
        let names_bash = shell::shebang(&text).is_some_and(|line| line.program == "bash");
        Ok(Self {
            sh_options: if names_bash { 0 } else { subject.options.len() },
            plain_words: body.plain_words(&script),
            body,
            stdin,
            env: parsed_env,
            placeholders,
            findings,
            variables,
        })
    }

    pub fn variables(&self) -> Vec<String> {
        self.variables.clone()
    }

    /// Returns whether the command has a pipeline, in which an early stage can fail unseen.
    pub fn has_pipeline(&self) -> bool {
        self.findings.has_pipeline
    }

    /// Returns a program such as `tail` that ends a pipeline, and so hides an earlier stage's failure.
    pub fn hides_failure(&self) -> Option<&str> {
        self.findings.hides_failure.as_deref()
    }

    /// Lists the programs that the command starts by name on this machine.
    pub fn programs(&self) -> Vec<String> {
        self.findings.programs.clone()
    }

    /// Lists the inputs whose value is run as a whole program.
    pub fn program_inputs(&self) -> &[String] {
        &self.findings.program_inputs
    }

    /// Lists the origins of the URLs in the command, or the `$VAR`s that hold them.
    pub fn hosts(&self) -> Vec<String> {
        self.findings.hosts.clone()
    }

    /// Lists what is allowed but unlikely to be meant, for `check` to mention.
    pub fn warnings(&self, inputs: &Inputs) -> Vec<String> {
        let placeholders = self.placeholders.iter().map(|bound| &bound.placeholder);
        let mut warnings = lints::unused_inputs(inputs, placeholders);
        if let Body::Direct(elements) = &self.body {
            warnings.extend(lints::shell_operators(elements));
        }
        for (name, pieces) in &self.env {
            warnings.extend(variables::missing_braces(pieces, &format!("env.{name}")));
        }
        warnings.extend_from_slice(&self.findings.warnings);
        warnings
    }
}

impl Source<'_> {
    fn text(&self) -> String {
        match self {
            Self::Shell { script, .. } => (*script).to_owned(),
            Self::Direct(words) => words.join(" "),
        }
    }
}

impl Body {
    fn parse(source: &Source, parser: &mut Parser) -> Compiled<Self> {
        let (script, mut shell) = match source {
            Source::Shell { script, shell } => (script, *shell),
            Source::Direct(words) => {
                lints::refuse_unsplit_array(words)?;
                let elements = words.iter().map(|word| parser.parse(word, &Field::Command));
                return Ok(Self::Direct(elements.collect::<Compiled<_>>()?));
            }
        };
        let mut options = Vec::new();
        if let Some(shebang) = shell::shebang(script) {
            if shebang.program == "bash" {
                shell = Shell::Bash;
            } else if !["sh", "dash", "ash"].contains(&shebang.program) {
                return Err(Field::Command.error(
                    "#!",
                    format!("a string runs in sh or bash, not in `{}`", shebang.program),
                    "use an array, such as [\"python3\", \"-c\", \"…\", \"{{name}}\"]",
                ));
            }
            // `-` and `--` would end the options before `-c`.
            let words = shebang.options.iter().take_while(|it| !it.starts_with('#'));
            let words = words.filter(|it| !["-", "--"].contains(it));
            options.extend(words.map(|option| (*option).to_owned()));
            if shell == Shell::Sh && shebang.options.contains(&"pipefail") {
                return Err(shell::bash_only_error("pipefail"));
            }
        }
        Ok(Self::Script {
            pieces: parser.parse(script, &Field::Command)?,
            shell,
            options,
        })
    }

    fn shell(&self) -> Option<Shell> {
        match self {
            Self::Script { shell, .. } => Some(*shell),
            Self::Direct(_) => None,
        }
    }

    /// Returns the words of a script that needs no shell. A script for bash always gets bash, which
    /// may read a start-up file.
    fn plain_words(&self, script: &Script) -> Option<Vec<Vec<Piece>>> {
        match self {
            Self::Script {
                pieces,
                shell: Shell::Sh,
                ..
            } => plain_words(pieces, script),
            _ => None,
        }
    }

    fn scan(&mut self, placeholders: &[Placeholder]) -> Compiled<Script> {
        let (pieces, shell) = match self {
            Self::Script { pieces, shell, .. } => (pieces, *shell),
            Self::Direct(elements) => return Ok(direct_script(elements)),
        };
        let mut script = scan_script(pieces, placeholders)?;
        if unquote_flags(pieces, &script, placeholders) {
            script = scan_script(pieces, placeholders)?;
        }
        match &script.bash_only {
            Some(syntax) if shell == Shell::Sh => Err(shell::bash_only_error(syntax)),
            _ => Ok(script),
        }
    }
}

fn scan_script(pieces: &[Piece], placeholders: &[Placeholder]) -> Compiled<Script> {
    shell::scan(pieces).or_else(|error| {
        let Some(blamed) = placeholders.get(error.placeholder.unwrap_or(0)) else {
            return Ok(Script::default());
        };
        let message = format!(
            "`{}` cannot be placed safely: {}",
            blamed.written, error.why
        );
        Err(blamed.error(message, error.advice))
    })
}

fn direct_script(elements: &[Vec<Piece>]) -> Script {
    let words: Vec<_> = elements.iter().map(|pieces| Word::of(pieces)).collect();
    Script {
        alone: words.iter().filter_map(Word::only_placeholder).collect(),
        body: Rc::new(Node::Command(Command {
            words,
            ..Command::default()
        })),
        ..Script::default()
    }
}

/// Takes the quotes off each `"{{name}}"` whose input has a flag that is written nowhere else,
/// since the flag needs a word of its own. Returns whether there was one.
fn unquote_flags(pieces: &mut [Piece], script: &Script, placeholders: &[Placeholder]) -> bool {
    let mut changed = false;
    for at in 2..pieces.len() {
        let [
            Piece::Text(before),
            Piece::Placeholder(index),
            Piece::Text(after),
        ] = &mut pieces[at - 2..=at]
        else {
            continue;
        };
        let Some(flag) = &placeholders[*index].input.flag else {
            continue;
        };
        let previous_word = before.split_whitespace().nth_back(1);
        let is_same_input = |other: &usize| placeholders[*other].name == placeholders[*index].name;
        let is_written = previous_word == Some(flag) || script.alone.iter().any(is_same_input);
        if script.alone_in_quotes.contains(index) && !is_written {
            before.pop();
            after.remove(0);
            changed = true;
        }
    }
    changed
}

fn bind(placeholders: Vec<Placeholder>, script: &Script) -> Vec<BoundPlaceholder> {
    let mut bound = Vec::new();
    for (index, placeholder) in placeholders.into_iter().enumerate() {
        bound.push(BoundPlaceholder {
            placeholder,
            quoting: Quoting::Bare,
            spreads: script.alone.contains(&index),
            escapes: BTreeSet::new(),
            guards: Vec::new(),
        });
    }
    for &(index, quoting) in &script.quoting {
        bound[index].quoting = quoting;
    }
    bound
}

/// Returns the program and its arguments, if a shell would do nothing with the script but start
/// that.
fn plain_words(pieces: &[Piece], script: &Script) -> Option<Vec<Vec<Piece>>> {
    let Node::Sequence(nodes) = &*script.body else {
        return None;
    };
    let [Node::Command(command)] = &nodes[..] else {
        return None;
    };
    let Some(Piece::Text(start)) = pieces.first() else {
        return None;
    };
    // An assignment or `time` may come before the name.
    let begins_with_name = start.split_whitespace().next() == Some(command.name());
    if !begins_with_name || shell::is_builtin(command.name()) || !pieces.iter().all(is_plain) {
        return None;
    }
    command.words.iter().map(pieces_of).collect()
}

fn is_plain(piece: &Piece) -> bool {
    match piece {
        Piece::Text(text) => text
            .chars()
            .all(|c| c.is_alphanumeric() || PLAIN_MARKS.contains(c)),
        Piece::Placeholder(_) => true,
    }
}

fn pieces_of(word: &Word) -> Option<Vec<Piece>> {
    let piece_of = |part: &Part| match part {
        Part::Text(text) => Some(Piece::Text(text.clone())),
        Part::Placeholder(index) => Some(Piece::Placeholder(*index)),
        _ => None,
    };
    word.parts.iter().map(piece_of).collect()
}
