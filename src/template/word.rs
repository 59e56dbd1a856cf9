//! A script as the checks see it: commands made of words, with their quotes removed.

use std::collections::HashMap;
use std::ops::Range;

use super::syntax::Piece;

/// Stands for a placeholder or an expansion when a word is viewed as plain text.
pub const HOLE: char = '\u{fffc}';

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

#[derive(Clone, Debug)]
pub enum Part {
    Text(String),
    Slot(usize),
    Variable(String),
    /// The output of these commands of the script.
    Output(Range<usize>),
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub parts: Vec<Part>,
    pub quoted: bool,
}

#[derive(Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// Words that must stay one word: the files of redirections and the subject of `case`.
    pub operands: Vec<Word>,
    /// Here-documents and here-strings.
    pub fed: Vec<Word>,
    pub piped_from: Option<usize>,
    pub reads_file: bool,
}

#[derive(Debug, Default)]
pub struct Script {
    pub commands: Vec<Command>,
    pub quoting: HashMap<usize, Quoting>,
    /// Every assignment, and the tool's `env`.
    pub variables: Vec<(String, Word)>,
    pub arithmetic: Vec<Word>,
    pub stdin: Option<Word>,
}

impl Script {
    pub fn direct(words: Vec<Word>) -> Self {
        Self {
            commands: vec![Command {
                words,
                ..Command::default()
            }],
            ..Self::default()
        }
    }
}

impl Command {
    /// The program's name without its folder.
    pub fn name(&self) -> String {
        self.words.first().map(Word::program).unwrap_or_default()
    }
}

impl Word {
    pub fn of(pieces: &[Piece]) -> Self {
        let parts = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Part::Text(text.clone()),
            Piece::Placeholder(slot) => Part::Slot(*slot),
        });
        Self {
            parts: parts.collect(),
            quoted: false,
        }
    }

    pub fn push(&mut self, c: char) {
        match self.parts.last_mut() {
            Some(Part::Text(text)) => text.push(c),
            _ => self.parts.push(Part::Text(c.into())),
        }
    }

    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    pub fn program(&self) -> String {
        self.text()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_owned()
    }

    /// Each placeholder, after its position among the parts.
    pub fn slots(&self) -> impl Iterator<Item = (usize, usize)> {
        self.parts.iter().enumerate().filter_map(|(at, part)| {
            if let Part::Slot(slot) = part {
                Some((at, *slot))
            } else {
                None
            }
        })
    }

    pub fn only_slot(&self) -> Option<usize> {
        if let [Part::Slot(slot)] = self.parts[..] {
            Some(slot)
        } else {
            None
        }
    }

    /// The word without the first `length` bytes of its leading text.
    pub fn after(&self, length: usize) -> Self {
        let mut rest = self.clone();
        if let Some(Part::Text(text)) = rest.parts.first_mut() {
            *text = text.get(length..).unwrap_or_default().to_owned();
            if text.is_empty() {
                rest.parts.remove(0);
            }
        }
        rest
    }
}

pub fn text_of(parts: &[Part]) -> String {
    let mut text = String::new();
    for part in parts {
        match part {
            Part::Text(literal) => text.push_str(literal),
            _ => text.push(HOLE),
        }
    }
    text
}
