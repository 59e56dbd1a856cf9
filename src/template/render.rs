//! Fills a command for one call.

use std::collections::BTreeMap;

use super::command::{Body, Template};
use super::flow::Echo;
use super::guard::is_echo_option;
use super::shell::{Quoting, Shell};
use super::syntax::{self, Piece};
use super::variables::{Variables, expand};
use crate::secrets::Masker;
use crate::text::{shell_word, shell_words, visible};
use crate::types::arguments::Arguments;

/// Stands in for an `echo` that would change a value. It takes a format, and the number of its
/// own arguments to drop.
const EXACT_ECHO: &str =
    r#"_atlas_echo() ( IFS=' '; format=$1; shift "$2"; printf "$format" "$*" ); "#;

/// Everything about one run of a command that its values decide.
#[derive(Debug)]
pub struct Invocation {
    pub argv: Vec<String>,
    /// The program and arguments that `argv` starts, if it is a shell that does nothing else.
    pub without_shell: Option<Vec<String>>,
    /// How many words after the first of `argv` are the options of a `#!/bin/sh` line.
    pub sh_options: usize,
    pub stdin: Option<String>,
    pub env: Vec<(String, String)>,
}

/// The words that each placeholder gives.
type Values = Vec<Vec<String>>;

impl Template {
    /// Fills in the values, and those of the `variables` that are given. An error is a sentence
    /// for the model.
    pub fn render(
        &self,
        arguments: &Arguments,
        variables: &Variables,
    ) -> Result<Invocation, String> {
        let values = self.values(arguments)?;
        let argv = match &self.body {
            Body::Direct(elements) => direct_argv(elements, &values),
            Body::Script {
                pieces,
                shell,
                options,
            } => self.shell_argv(pieces, *shell, options, &values),
        };
        let mut env = Vec::new();
        for (name, pieces) in &self.env {
            let value = fill(pieces, &values, |text| expand(text, variables));
            env.push((name.clone(), value));
        }
        if argv.is_empty() {
            return Err("the command would be empty".into());
        }
        let mut passed = argv.iter().chain(env.iter().map(|(_, value)| value));
        if passed.any(|text| text.contains('\0')) {
            return Err("a value contains a NUL character, which no command line can hold".into());
        }
        let stdin = self.stdin.as_deref();
        let stdin = stdin.map(|pieces| fill(pieces, &values, str::to_owned));
        let plain_words = self.plain_words.as_deref();
        Ok(Invocation {
            argv,
            sh_options: self.sh_options,
            without_shell: plain_words.map(|words| direct_argv(words, &values)),
            stdin,
            env,
        })
    }

    /// Formats the command as a person would have typed it, with every character of every value
    /// visible.
    pub fn show(&self, arguments: &Arguments, masker: &Masker) -> Result<String, String> {
        let mut values = self.values(arguments)?;
        for word in values.iter_mut().flatten() {
            masker.apply(word);
        }
        let shown = match &self.body {
            Body::Script { pieces, .. } => self.script(pieces, &values, |quoting, word| {
                visible(&quote_for_display(quoting, word))
            }),
            Body::Direct(elements) => {
                let argv = direct_argv(elements, &values);
                let line = shell_words(&argv);
                if values.iter().flatten().any(|value| value.contains('\n')) {
                    visible(&line)
                } else {
                    // These line ends are the tool's own, as in a script for `python3 -c`.
                    let lines: Vec<_> = line.split('\n').map(visible).collect();
                    lines.join("\n")
                }
            }
        };
        Ok(masker.masked(shown.trim()))
    }

    fn values(&self, arguments: &Arguments) -> Result<Values, String> {
        let is_empty = |index: usize| self.placeholders[index].is_empty(arguments);
        let placeholders = self.placeholders.iter();
        placeholders
            .map(|bound| bound.words(arguments, &is_empty))
            .collect()
    }

    /// Builds the shell's command line. Values travel as arguments. The script's first line copies
    /// them to variables, since a function or `set` would replace the arguments. Only those
    /// variables' names are written in.
    fn shell_argv(
        &self,
        pieces: &[Piece],
        shell: Shell,
        options: &[String],
        values: &Values,
    ) -> Vec<String> {
        let echoes = self.findings.echoes.iter();
        let inexact: BTreeMap<_, _> = echoes
            .filter(|(_, echo)| would_change(echo, shell, values))
            .collect();
        let pieces = replace_echoes(pieces, &inexact);

        let mut passed = Vec::new();
        let body = self.script(&pieces, values, |quoting, word| {
            passed.push(word.to_owned());
            let variable = format!("${{_atlas{}}}", passed.len());
            match quoting {
                Quoting::Bare => format!("\"{variable}\""),
                Quoting::Single => format!("'\"{variable}\"'"),
                _ => variable,
            }
        });
        let mut script = String::new();
        for number in 1..=passed.len() {
            script += &format!("_atlas{number}=${{{number}}} ");
        }
        if !passed.is_empty() {
            script += "; set --; ";
        }
        if !inexact.is_empty() {
            script += EXACT_ECHO;
        }
        script += &body;

        let mut argv = vec![shell.name().to_owned()];
        argv.extend_from_slice(options);
        argv.extend(["-c".to_owned(), script, shell.name().to_owned()]);
        argv.extend(passed);
        argv
    }

    /// Writes a script, in which `write_word` writes each word of a value.
    fn script(
        &self,
        pieces: &[Piece],
        values: &Values,
        mut write_word: impl FnMut(Quoting, &str) -> String,
    ) -> String {
        syntax::fill(pieces, str::to_owned, |index| {
            let bound = &self.placeholders[index];
            if bound.quoting == Quoting::Comment {
                return bound.placeholder.name.clone();
            }
            let words = values[index]
                .iter()
                .map(|word| write_word(bound.quoting, word));
            words.collect::<Vec<_>>().join(" ")
        })
    }
}

fn direct_argv(elements: &[Vec<Piece>], values: &Values) -> Vec<String> {
    let mut argv = Vec::new();
    for pieces in elements {
        match pieces[..] {
            [Piece::Placeholder(index)] => argv.extend_from_slice(&values[index]),
            _ => argv.push(fill(pieces, values, str::to_owned)),
        }
    }
    argv
}

fn fill(pieces: &[Piece], values: &Values, written: impl Fn(&str) -> String) -> String {
    syntax::fill(pieces, written, |index| values[index].concat())
}

/// Formats `word` as a person would type it in a place with this quoting.
fn quote_for_display(quoting: Quoting, word: &str) -> String {
    let special = match quoting {
        Quoting::Single => return word.replace('\'', r"'\''"),
        Quoting::Double => "\\$`\"",
        Quoting::HereDocument => "\\$`",
        _ => return shell_word(word).into_owned(),
    };
    let mut escaped = String::new();
    for c in word.chars() {
        if special.contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Returns whether the shell's own `echo` might not print these values exactly.
fn would_change(echo: &Echo, shell: Shell, values: &Values) -> bool {
    let mut words = echo.placeholders.iter().flat_map(|&index| &values[index]);
    words.any(|word| is_echo_option(word) || (shell == Shell::Sh && word.contains('\\')))
}

/// Puts a call of [`EXACT_ECHO`] before each of `echoes`.
fn replace_echoes(pieces: &[Piece], echoes: &BTreeMap<&usize, &Echo>) -> Vec<Piece> {
    let mut replaced = Vec::new();
    let mut offset = 0;
    for piece in pieces {
        let Piece::Text(text) = piece else {
            replaced.push(piece.clone());
            offset += 1;
            continue;
        };
        let mut edited = String::new();
        for c in text.chars() {
            if let Some(echo) = echoes.get(&offset) {
                // The format, this number, `echo` itself, and its options.
                edited += &format!("_atlas_echo '{}' {} ", echo.format, 3 + echo.options);
            }
            edited.push(c);
            offset += 1;
        }
        replaced.push(Piece::Text(edited));
    }
    replaced
}
