//! A script as the checks see it: commands made of words, with their quotes removed.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::rc::Rc;

use crate::template::syntax::Piece;
use crate::template::variables::{Token, tokens};

/// A scanned script.
#[derive(Debug, Default)]
pub struct Script {
    pub body: Rc<Node>,
    /// How each placeholder is quoted.
    pub quoting: Vec<(usize, Quoting)>,
    /// The placeholders that are a whole unquoted word in a list of words.
    pub alone: HashSet<usize>,
    /// The placeholders that are a whole argument, in a pair of quotes.
    pub alone_in_quotes: Vec<usize>,
    /// The first piece of syntax that bash has and `sh` lacks.
    pub bash_only: Option<String>,
}

/// What surrounds a placeholder.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Quoting {
    #[default]
    Bare,
    Single,
    Double,
    HereDocument,
    Arithmetic,
    Comment,
}

/// A command, simple or compound. Compound ones keep only whether their parts may be skipped.
#[derive(Debug, Default, PartialEq)]
pub enum Node {
    #[default]
    Empty,
    Command(Command),
    Sequence(Vec<Node>),
    Pipeline(Vec<Node>),
    /// A branch, a loop or a subshell: what it assigns may or may not hold afterwards.
    Optional(Box<Node>),
    /// Gives a variable each of the words in turn, as the head of a `for` does.
    Each(String, Vec<Word>),
    /// Words that are compared and not split: those of `case` and of `[[ … ]]`.
    Comparison(Vec<Word>),
    Arithmetic(Word),
    Function(String, Rc<Node>),
    Redirected(Box<Node>, Vec<Redirect>),
}

/// A simple command.
#[derive(Debug, Default, PartialEq)]
pub struct Command {
    /// Those before the first word, and those that `export` and the like take.
    pub assignments: Vec<Assignment>,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
    /// Where the first word begins, counted in characters and placeholders. Unknown in backquotes.
    pub offset: Option<usize>,
}

/// `name=value`, or one of bash's variants of it.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    pub subscript: Option<Word>,
    pub appends: bool,
    pub value: Assigned,
}

/// The right side of an assignment.
#[derive(Debug, PartialEq)]
pub enum Assigned {
    Scalar(Word),
    Array(Vec<Word>),
}

/// A redirection of a command's input or output.
#[derive(Debug, PartialEq)]
pub enum Redirect {
    /// A redirection of input. `word` is a file, or `&` and a descriptor.
    Read { word: Word, is_stdin: bool },
    /// A redirection of output. `word` is a file, or `&` and a descriptor. Descriptors above 2 count
    /// as `stderr`.
    Write {
        word: Word,
        stdout: bool,
        stderr: bool,
    },
    /// A here-document or a here-string. The former is filled in when its line has ended.
    Feed {
        text: Rc<OnceCell<Word>>,
        is_stdin: bool,
    },
}

impl Redirect {
    pub fn replaces_stdin(&self) -> bool {
        match self {
            Self::Read { is_stdin, .. } | Self::Feed { is_stdin, .. } => *is_stdin,
            Self::Write { .. } => false,
        }
    }
}

impl Node {
    /// Returns the name of the program that it starts, if it is a simple command.
    pub fn program(&self) -> &str {
        match self {
            Self::Command(command) => command.name().rsplit('/').next().unwrap_or_default(),
            Self::Redirected(body, _) => body.program(),
            _ => "",
        }
    }
}

/// One word, before the shell expands it.
#[derive(Debug, Default, PartialEq)]
pub struct Word {
    pub parts: Vec<Part>,
    /// Some of it is quoted.
    pub quoted: bool,
}

/// A part of a word.
#[derive(Debug, PartialEq)]
pub enum Part {
    Text(String),
    Placeholder(usize),
    Parameter(Parameter),
    Substitution {
        body: Node,
        quoted: bool,
    },
    /// `<(…)`, or `>(…)` if `is_written`: the name of a pipe from or to a command.
    ProcessSubstitution {
        body: Node,
        is_written: bool,
    },
    Arithmetic(Word),
}

/// `$name`, or `${name…}`.
#[derive(Debug, Default, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub quoted: bool,
    pub subscript: Option<Word>,
    pub operation: Operation,
}

/// What a `${…}` does with its variable.
#[derive(Debug, Default, PartialEq)]
pub enum Operation {
    #[default]
    Value,
    /// `${#name}`.
    Length,
    /// `${!name[@]}`.
    Keys,
    /// `${name:-word}`, or `${name:=word}` if it `assigns`.
    Default { word: Word, assigns: bool },
    /// `${name%word}` and `${name%%word}`.
    TrimEnd(Word),
    /// `${name:+word}`.
    Alternative(Word),
    /// `${name:?word}`.
    Require(Word),
    /// `${name#word}`, `${name/word}` and the like.
    Edit(Word),
    /// `${name:from:length}`, whose operands are arithmetic.
    Slice(Word),
    /// `${!name}` and `${name@P}`, which read the value as code.
    Evaluate,
}

impl Word {
    /// Builds a word from text that no shell reads.
    pub fn of(pieces: &[Piece]) -> Self {
        let parts = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Part::Text(text.clone()),
            Piece::Placeholder(index) => Part::Placeholder(*index),
        });
        Self {
            parts: parts.collect(),
            quoted: false,
        }
    }

    /// Builds a word from a value of the tool's `env`, in which `${NAME}` is a variable.
    pub fn of_env(pieces: &[Piece]) -> Self {
        let mut word = Self::default();
        for piece in pieces {
            let Piece::Text(text) = piece else {
                word.parts
                    .extend(Self::of(std::slice::from_ref(piece)).parts);
                continue;
            };
            word.parts
                .extend(tokens(text).into_iter().map(|token| match token {
                    Token::Text(text) | Token::Malformed(text) => Part::Text(text.to_owned()),
                    Token::Variable(name) => Part::Parameter(Parameter {
                        name: name.to_owned(),
                        ..Parameter::default()
                    }),
                }));
        }
        word
    }

    pub fn push(&mut self, c: char) {
        match self.parts.last_mut() {
            Some(Part::Text(text)) => text.push(c),
            _ => self.parts.push(Part::Text(c.into())),
        }
    }

    /// Returns its text, if that is all that it has.
    pub fn literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Returns whether the word is exactly `"${name[@]}"`, or `"$@"` if `name` is `@`.
    pub fn is_all_of(&self, name: &str) -> bool {
        let [Part::Parameter(parameter)] = &self.parts[..] else {
            return false;
        };
        let key = parameter.subscript.as_ref().and_then(Self::literal);
        parameter.name == name
            && parameter.quoted
            && matches!(parameter.operation, Operation::Value)
            && (name == "@" || key == Some("@"))
    }

    pub fn only_placeholder(&self) -> Option<usize> {
        match self.parts[..] {
            [Part::Placeholder(index)] => Some(index),
            _ => None,
        }
    }
}

impl Command {
    /// Returns the first word if it is plain text, and otherwise an empty string.
    pub fn name(&self) -> &str {
        self.words.first().and_then(Word::literal).unwrap_or("")
    }

    /// Returns its offset, if that is known, and whether the text of its words has a backslash.
    pub fn echo_offset(&self) -> Option<(usize, bool)> {
        let mut parts = self.words.iter().flat_map(|word| &word.parts);
        let has_backslash = parts.any(|it| matches!(it, Part::Text(text) if text.contains('\\')));
        Some((self.offset?, has_backslash))
    }

    /// Returns whether it is `export` or another builtin whose arguments are assignments.
    pub fn declares(&self) -> bool {
        ["export", "local", "readonly", "declare", "typeset"].contains(&self.name())
    }
}
