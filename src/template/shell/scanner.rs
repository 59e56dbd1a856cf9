//! The scanner's state, and its steps over characters.

use std::cell::OnceCell;
use std::rc::Rc;

use super::tree::{Part, Quoting, Script, Word};
use crate::template::syntax::Piece;

const MAX_NESTING: usize = 32;

/// The advice for syntax that cannot be read with certainty.
pub const SIMPLIFY: &str =
    "simplify it, or move the script to a file and pass the value as an argument";

/// Why a script cannot be read with certainty.
#[derive(Debug)]
pub struct ScanError {
    /// The placeholder that is nearest to the trouble.
    pub placeholder: Option<usize>,
    pub why: String,
    pub advice: &'static str,
}

/// The result of a step in scanning.
pub type Scanned<T = ()> = Result<T, ScanError>;

/// The unit that a script is read in.
#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Char(char),
    Placeholder(usize),
}

/// A here-document whose body begins on the next line.
pub struct HereDocument {
    pub body: Rc<OnceCell<Word>>,
    pub delimiter: String,
    pub quoted: bool,
    pub strip_tabs: bool,
    /// How many substitutions are open at its `<<`.
    pub substitutions: usize,
}

/// A position in a script, with what has been learned up to it.
#[derive(Default)]
pub struct Scanner {
    pub tokens: Vec<Token>,
    pub at: usize,
    pub nesting: usize,
    pub substitutions: usize,
    pub in_backquotes: bool,
    pub pending_documents: Vec<HereDocument>,
    pub script: Script,
}

impl Scanner {
    pub fn new(pieces: &[Piece]) -> Self {
        let mut scanner = Self::default();
        for piece in pieces {
            match piece {
                Piece::Text(text) => scanner.tokens.extend(text.chars().map(Token::Char)),
                Piece::Placeholder(index) => scanner.tokens.push(Token::Placeholder(*index)),
            }
        }
        scanner
    }

    pub fn peek(&self) -> Option<Token> {
        self.tokens.get(self.at).copied()
    }

    pub fn next(&mut self) -> Option<Token> {
        let token = self.peek()?;
        self.at += 1;
        Some(token)
    }

    pub fn peek_is(&self, text: &str) -> bool {
        let mut ahead = self.tokens[self.at..].iter();
        text.chars().all(|c| ahead.next() == Some(&Token::Char(c)))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek_is(text);
        if found {
            self.at += text.chars().count();
        }
        found
    }

    /// Reads the first of `choices` that comes next.
    pub fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|choice| self.eat(choice))
    }

    /// Returns whether `keyword` comes next, as a whole word.
    pub fn peek_is_keyword(&self, keyword: &str) -> bool {
        let following = self.tokens.get(self.at + keyword.len());
        self.peek_is(keyword) && following.is_none_or(|token| token.ends_word())
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.peek_is_keyword(keyword) && self.eat(keyword)
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let mut text = String::new();
        while let Some(Token::Char(c)) = self.peek()
            && wanted(c)
        {
            text.push(c);
            self.at += 1;
        }
        text
    }

    /// Skips spaces, tabs and continued lines.
    pub fn skip_blanks(&mut self) {
        while self.eat_any(&[" ", "\t", "\\\n"]).is_some() {}
    }

    /// Skips blanks, and then over a comment up to the end of its line.
    pub fn skip_blanks_and_comment(&mut self) {
        self.skip_blanks();
        if !self.peek_is("#") {
            return;
        }
        while !self.peek_is("\n")
            && let Some(token) = self.next()
        {
            if let Token::Placeholder(index) = token {
                self.script.quoting.push((index, Quoting::Comment));
            }
        }
    }

    /// Adds a placeholder to `word`, and notes how it is quoted.
    pub fn place(&mut self, index: usize, quoting: Quoting, word: &mut Word) {
        self.script.quoting.push((index, quoting));
        word.parts.push(Part::Placeholder(index));
    }

    pub fn needs_bash(&mut self, syntax: &str) {
        self.script.bash_only.get_or_insert_with(|| syntax.into());
    }

    /// Runs `step` one level deeper, within a limit that keeps the stack small.
    pub fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Scanned<T>) -> Scanned<T> {
        if self.nesting == MAX_NESTING {
            return self.fail("the script is nested too deeply", SIMPLIFY);
        }
        self.nesting += 1;
        let result = step(self);
        self.nesting -= 1;
        result
    }

    /// Fails, and blames the placeholder that was just read, or else the nearest one.
    pub fn fail<T>(&self, why: &str, advice: &'static str) -> Scanned<T> {
        let (before, after) = self.tokens.split_at(self.at.saturating_sub(1));
        let mut nearest_first = after.iter().chain(before.iter().rev());
        Err(ScanError {
            placeholder: nearest_first.find_map(|token| token.placeholder()),
            why: why.to_owned(),
            advice,
        })
    }
}

impl Token {
    /// Returns whether it ends an unquoted word.
    pub fn ends_word(self) -> bool {
        matches!(self, Self::Char(c) if " \t\n;&|()<>".contains(c))
    }

    pub fn placeholder(self) -> Option<usize> {
        match self {
            Self::Placeholder(index) => Some(index),
            Self::Char(_) => None,
        }
    }
}
