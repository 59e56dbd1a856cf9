//! Sorts the words of a command line into options and operands, as its program will.

use super::program::{Operands, Program, Role};
use crate::template::expansion::Expansion;
use crate::template::syntax::is_listed;
use crate::template::variables::is_name;

/// An operand, an option, or an option's value.
#[derive(Clone, Debug)]
pub struct Argument {
    pub word: Expansion,
    pub role: Role,
    /// The option whose value it is, if any.
    pub option: String,
    /// A dash at its start would make it an option.
    pub may_be_option: bool,
}

/// The arguments of one program.
#[derive(Default)]
pub struct CommandLine {
    /// The options' values, and the options that take none.
    pub options: Vec<Argument>,
    pub operands: Vec<Argument>,
    /// The words after the operand that ends the options.
    pub rest: Vec<Expansion>,
}

/// An option that takes a value, as it was found in a word.
struct Found {
    name: String,
    role: Role,
    /// Where the value begins, if it is in the same word.
    attached: Option<usize>,
}

impl Argument {
    /// Makes an operand whose role is not known.
    pub fn operand(word: &Expansion, may_be_option: bool) -> Self {
        Self {
            word: word.clone(),
            role: Role::Other,
            option: String::new(),
            may_be_option,
        }
    }

    fn value_of(option: &Found, word: Expansion) -> Self {
        Self {
            word,
            role: option.role,
            option: option.name.clone(),
            may_be_option: false,
        }
    }
}

impl CommandLine {
    /// Whether an option with no value is given as `long`, or as `letter` in a cluster.
    pub fn has_switch(&self, letter: char, long: &str) -> bool {
        let mut switches = self.options.iter().filter(|it| it.option.is_empty());
        switches.any(|switch| {
            let text = switch.word.prefix();
            text == long || (!text.starts_with("--") && text.contains(letter))
        })
    }

    /// The value of the first of the options `names` that is given.
    pub fn value(&self, names: &str) -> Option<&Expansion> {
        let found = self.options.iter().find(|it| is_listed(names, &it.option));
        found.map(|argument| &argument.word)
    }

    /// Whether the value of some option has this role.
    pub fn has_option(&self, role: Role) -> bool {
        self.options.iter().any(|option| option.role == role)
    }

    /// The operands and all that follows them.
    pub fn tail(&self) -> Vec<Expansion> {
        let operands = self.operands.iter().map(|operand| &operand.word);
        operands.chain(&self.rest).cloned().collect()
    }
}

impl Program {
    /// Reads all of a command line that is this program's own.
    pub fn read(&self, words: &[Expansion]) -> CommandLine {
        let operands = match self.operands {
            Operands::Subcommand
            | Operands::Script
            | Operands::Shell
            | Operands::Code
            | Operands::Xargs
            | Operands::Parallel => 1,
            Operands::Command { after } => after + 1,
            Operands::AfterTarget if self.is_remote => 2,
            _ => usize::MAX,
        };
        self.read_until(words, operands)
    }

    /// Reads a command line until it has this many `operands`.
    pub fn read_until(&self, words: &[Expansion], operands: usize) -> CommandLine {
        let is_wrapper = matches!(self.operands, Operands::Command { .. });
        let mut line = CommandLine::default();
        let mut options_ended = false;
        let mut words = words.iter().peekable();
        while line.operands.len() < operands
            && let Some(word) = words.next()
        {
            let text = word.text();
            let is_option = (text.starts_with('-') && text != "-")
                || (text.starts_with('+') && self.operands == Operands::Shell);
            if let Some(flag) = &word.flag {
                line.options.push(match self.find_option(flag) {
                    Some(found) => Argument::value_of(&found, word.clone()),
                    None => Argument::operand(word, !options_ended),
                });
            } else if is_wrapper && text.split_once('=').is_some_and(|(name, _)| is_name(name)) {
                line.options.push(Argument {
                    role: Role::Environment,
                    ..Argument::operand(word, !options_ended)
                });
            } else if options_ended || !is_option {
                line.operands.push(Argument::operand(word, !options_ended));
            } else if text == "--" {
                options_ended = true;
            } else if let Some(found) = self.find_option(&text) {
                if let Some(start) = found.attached {
                    line.options
                        .push(Argument::value_of(&found, word.after(start)));
                    continue;
                }
                let count = 1 + usize::from(is_listed(self.pair_options, &found.name));
                // In `node -p -e CODE`, the code is that of the second option.
                let is_value = |next: &&Expansion| {
                    found.role != Role::Code || !is_listed(self.code_options, &next.text())
                };
                for _ in 0..count {
                    if let Some(value) = words.next_if(is_value) {
                        line.options.push(Argument::value_of(&found, value.clone()));
                    }
                }
            } else {
                line.options.push(Argument::operand(word, !options_ended));
            }
        }
        line.rest = words.cloned().collect();
        line
    }

    /// Finds an option that takes a value in `text`: alone, before a `=`, or in a cluster.
    fn find_option(&self, text: &str) -> Option<Found> {
        if self.single_dash || !text.starts_with('-') || text.starts_with("--") {
            let name = text.split('=').next()?;
            let attached = (name.len() < text.len()).then_some(name.len() + 1);
            return self.option(&name.to_lowercase(), attached, text);
        }
        if let Some(found) = self.option(text, None, text) {
            return Some(found);
        }
        let letters = text.char_indices().skip(1);
        let mut letters = letters.take_while(|&(_, c)| c.is_ascii_alphanumeric() || c == '#');
        letters.find_map(|(at, letter)| {
            let attached = (at + 1 < text.len()).then_some(at + 1);
            self.option(&format!("-{letter}"), attached, text)
        })
    }

    fn option(&self, name: &str, mut attached: Option<usize>, text: &str) -> Option<Found> {
        let role = if is_listed(self.code_options, name) {
            Role::Code
        } else if is_listed(self.file_options, name) {
            Role::CodeFile
        } else if is_listed(self.data_options, name) || is_listed(self.pair_options, name) {
            Role::Data
        } else if is_listed(self.attached_options, name) {
            attached.get_or_insert(text.len());
            Role::Data
        } else {
            let mut others = self.other_options.iter();
            others.find(|options| is_listed(options.names, name))?.role
        };
        Some(Found {
            name: name.to_owned(),
            role,
            attached,
        })
    }
}
