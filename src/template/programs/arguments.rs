//! Sorts the words of a command line into options and operands, as its program will.

use super::{Operands, Program, Role};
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
    /// How many of the first operands follow an unknown option, and so may be its value.
    pub uncertain: usize,
    /// The words after the operand that ends the options.
    pub rest: Vec<Expansion>,
}

impl Argument {
    pub fn operand(word: &Expansion, may_be_option: bool) -> Self {
        Self {
            word: word.clone(),
            role: Role::Other,
            option: String::new(),
            may_be_option,
        }
    }

    fn with_word(&self, word: &Expansion) -> Self {
        let mut argument = self.clone();
        argument.word = word.clone();
        argument
    }
}

impl CommandLine {
    /// Returns whether one of the options `names` is given with no value, alone or in a cluster.
    pub fn has_switch(&self, names: &str) -> bool {
        let mut switches = self.options.iter().filter(|it| it.option.is_empty());
        switches.any(|switch| {
            let start = switch.word.prefix();
            let is_named = |letter| is_listed(names, &format!("-{letter}"));
            is_listed(names, &switch.word.text())
                || (!start.starts_with("--") && start.chars().any(is_named))
        })
    }

    /// Returns whether an option gives code, or says where it is.
    pub fn has_code(&self) -> bool {
        let mut roles = self.options.iter().map(|it| it.role);
        roles.any(|role| matches!(role, Role::Code | Role::CodeFile))
    }

    /// Returns the value of the first of the options `names` that is given.
    pub fn value(&self, names: &str) -> Option<&Expansion> {
        let found = self.options.iter().find(|it| is_listed(names, &it.option));
        found.map(|argument| &argument.word)
    }

    /// Returns the operands and all that follows them.
    pub fn tail(&self) -> Vec<Expansion> {
        let operands = self.operands.iter().map(|operand| &operand.word);
        operands.chain(&self.rest).cloned().collect()
    }
}

impl Program {
    /// Reads the part of a command line that is this program's own.
    pub fn read(&self, words: &[Expansion]) -> CommandLine {
        let operands = match self.operands {
            Operands::Subcommand | Operands::Script | Operands::Shell | Operands::AllCode => 1,
            Operands::Xargs | Operands::Parallel => 1,
            Operands::Command(after) => after + 1,
            Operands::TargetThenCode if self.is_remote() => 2,
            _ => usize::MAX,
        };
        let mut line = self.read_until(words, operands);
        if let Operands::Each(role) | Operands::CodeThen(role) = self.operands {
            for operand in &mut line.operands {
                operand.role = role;
            }
        }
        if matches!(self.operands, Operands::CodeThen(_)) && !line.has_code() {
            // An empty word is the suffix that BSD's `sed -i` needs.
            line.operands.retain(|it| it.word.literal() != Some(""));
            for operand in line.operands.iter_mut().take(line.uncertain + 1) {
                operand.role = Role::Code;
            }
        }
        line
    }

    /// Reads a command line until it has this many words that are certainly `operands`.
    pub fn read_until(&self, words: &[Expansion], operands: usize) -> CommandLine {
        let is_wrapper = matches!(self.operands, Operands::Command(_));
        let takes_code = matches!(
            self.operands,
            Operands::Script | Operands::CodeThen(_) | Operands::Subcommand
        );
        let mut line = CommandLine::default();
        let mut options_ended = false;
        let mut after_unknown_option = false;
        let mut words = words.iter().peekable();
        while line.operands.len() - line.uncertain < operands
            && let Some(word) = words.next()
        {
            let text = word.text();
            let mut argument = Argument::operand(word, !options_ended);
            let may_be_value = std::mem::take(&mut after_unknown_option);
            let is_option = (text.starts_with('-') && text != "-")
                || (text.starts_with('+') && self.operands == Operands::Shell);
            if let Some(flag) = &word.flag {
                let found = self.find_option(flag).map(|(it, _)| it.with_word(word));
                line.options.push(found.unwrap_or(argument));
            } else if is_wrapper && text.split_once('=').is_some_and(|(name, _)| is_name(name)) {
                argument.role = Role::Environment;
                line.options.push(argument);
            } else if options_ended || !is_option {
                let is_first = line.uncertain == line.operands.len();
                if may_be_value && is_first && Self::subcommand(self.names, &text).is_none() {
                    line.uncertain += 1;
                }
                line.operands.push(argument);
            } else if text == "--" || text == "--end-of-options" {
                options_ended = true;
            } else if let Some((mut found, attached)) = self.find_option(&text) {
                if let Some(start) = attached {
                    line.options.push(found.with_word(&word.after(start)));
                    continue;
                }
                let mut count = 1;
                if found.role == Role::TextPair {
                    found.role = Role::Text;
                    count = 2;
                }
                // In `node -p -e CODE`, the code is the value of the second option.
                let is_value = |next: &&Expansion| {
                    found.role != Role::Code || self.role_of(&next.text()) != Some(Role::Code)
                };
                for _ in 0..count {
                    let value = words.next_if(is_value);
                    line.options.extend(value.map(|it| found.with_word(it)));
                }
            } else {
                after_unknown_option = takes_code && !self.is_switch(&text);
                line.options.push(argument);
            }
        }
        line.rest = words.cloned().collect();
        line
    }

    /// Returns whether the option `text` is known not to take the next word.
    fn is_switch(&self, text: &str) -> bool {
        let is_known = |name: &str| self.role_of(name) == Some(Role::Switch);
        let mut letters = text.chars().skip(1);
        text.contains('=')
            || (text.starts_with("--") && is_known(&text.to_lowercase()))
            || letters.all(|it| is_known(&format!("-{it}")))
    }

    /// Finds an option that takes a value in `text`: alone, before a `=`, or in a cluster. Returns
    /// it without its value, and where that begins if it is in the same word.
    fn find_option(&self, text: &str) -> Option<(Argument, Option<usize>)> {
        let found = |name: String, start: usize, is_attached: bool| {
            let mut found = Argument::operand(&Expansion::default(), false);
            found.role = self.role_of(&name).filter(|&role| role != Role::Switch)?;
            found.option = name;
            let is_attached = is_attached || found.role == Role::AttachedData;
            Some((found, is_attached.then_some(start)))
        };
        if self.single_dash || !text.starts_with(['-', '+']) || text.starts_with("--") {
            let name = text.split('=').next()?;
            return found(name.to_lowercase(), name.len() + 1, name != text);
        }
        let (sign, cluster) = text.split_at(1);
        let is_letter = |&c: &char| c.is_ascii_alphanumeric() || c == '#';
        let letters = cluster.chars().take_while(is_letter);
        let mut options = letters.map(|letter| format!("{sign}{letter}")).zip(2..);
        found(text.to_owned(), text.len(), false)
            .or_else(|| options.find_map(|(name, end)| found(name, end, end < text.len())))
    }

    fn role_of(&self, option: &str) -> Option<Role> {
        let mut groups = self.options.iter();
        groups.find(|it| is_listed(it.1, option)).map(|it| it.0)
    }
}
