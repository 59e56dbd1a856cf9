//! Reads enough of `sh` to know how each placeholder is quoted and which word it is part of.
//! What dash and bash read differently is refused.

use super::syntax::Piece;
use super::word::{Command, Part, Quoting, Script, Word};

const MAX_NESTING: usize = 32;
const LEADS_A_COMMAND: [&str; 10] = [
    "if", "then", "else", "elif", "while", "until", "do", "!", "{", "time",
];
const SIMPLIFY: &str =
    "use plain POSIX shell, or move the script to a file and pass the value as an argument";
const ASSIGN_FIRST: &str = "assign it first, as in `value={{name}}`, and use \"$value\" there";

pub struct ScanError {
    pub slot: Option<usize>,
    pub why: String,
    pub advice: &'static str,
}

type Scan<T = ()> = Result<T, ScanError>;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Char(char),
    Slot(usize),
}

struct HereDocument {
    command: usize,
    delimiter: String,
    quoted: bool,
    strip_tabs: bool,
    nesting: usize,
}

#[derive(Default)]
struct Scanner {
    tokens: Vec<Token>,
    at: usize,
    nesting: usize,
    awaited: Vec<HereDocument>,
    script: Script,
}

pub fn scan(pieces: &[Piece]) -> Scan<Script> {
    let mut scanner = Scanner::default();
    for piece in pieces {
        match piece {
            Piece::Text(text) => scanner.tokens.extend(text.chars().map(Token::Char)),
            Piece::Placeholder(slot) => scanner.tokens.push(Token::Slot(*slot)),
        }
    }
    scanner.list(false)?;
    Ok(scanner.script)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Scanner {
    fn peek(&self) -> Option<Token> {
        self.tokens.get(self.at).copied()
    }

    fn next(&mut self) -> Option<Token> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = text
            .chars()
            .enumerate()
            .all(|(ahead, c)| self.tokens.get(self.at + ahead) == Some(&Token::Char(c)));
        self.at += if found { text.chars().count() } else { 0 };
        found
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let mut text = String::new();
        while let Some(Token::Char(c)) = self.peek()
            && wanted(c)
        {
            text.push(c);
            self.at += 1;
        }
        text
    }

    /// Blames the placeholder that was just read, or else the next one.
    fn unclear<T>(&self, why: &str, advice: &'static str) -> Scan<T> {
        let (before, after) = self.tokens.split_at(self.at.saturating_sub(1));
        let slot = after.iter().chain(before.iter().rev()).find_map(|token| {
            if let Token::Slot(slot) = token {
                Some(*slot)
            } else {
                None
            }
        });
        Err(ScanError {
            slot,
            why: why.to_owned(),
            advice,
        })
    }

    fn place(&mut self, slot: usize, quoting: Quoting, word: &mut Word) {
        self.script.quoting.insert(slot, quoting);
        word.parts.push(Part::Slot(slot));
    }

    fn begin(&mut self, piped_from: Option<usize>) -> usize {
        self.script.commands.push(Command {
            piped_from,
            ..Command::default()
        });
        self.script.commands.len() - 1
    }

    /// Commands up to the end, or up to the `)` of a substitution.
    fn list(&mut self, substitution: bool) -> Scan {
        let mut current = self.begin(None);
        // The open subshells, as `(`, and the open `case` statements, as `c`.
        let mut open = Vec::new();
        loop {
            self.take_while(|c| c == ' ' || c == '\t');
            let in_test = self.script.commands[current]
                .words
                .first()
                .is_some_and(|word| word.text() == "[[")
                && self.script.commands[current]
                    .words
                    .last()
                    .is_some_and(|word| word.text() != "]]");
            if self.peek().is_none() {
                let unclosed = substitution || !self.awaited.is_empty();
                return if unclosed {
                    self.unclear("a `$(` or a here-document is never closed", "close it")
                } else {
                    Ok(())
                };
            } else if self.eat("\\\n")
                || (in_test
                    && ["&&", "||", "(", ")", "\n"]
                        .iter()
                        .any(|operator| self.eat(operator)))
            {
            } else if self.eat("#") {
                self.comment();
            } else if self.eat("\n") {
                self.here_documents()?;
                if !self.script.commands[current].words.is_empty() {
                    current = self.begin(None);
                }
            } else if self.eat("((") || self.eat("<(") || self.eat(">(") {
                return self.unclear(
                    "`((`, `<(` and `>(` are not POSIX, and shells read them differently",
                    SIMPLIFY,
                );
            } else if self.eat("&&") || self.eat("||") || self.eat(";") || self.eat("&") {
                current = self.begin(None);
            } else if self.eat("|") {
                current = self.begin(Some(current));
            } else if self.eat("(") {
                open.push('(');
                current = self.begin(self.script.commands[current].piped_from);
            } else if self.eat(")") {
                match open.last() {
                    Some('(') => drop(open.pop()),
                    Some(_) => {}
                    None if substitution => return Ok(()),
                    None => return self.unclear("a `)` closes nothing", "remove or quote it"),
                }
                current = self.begin(None);
            } else if !self.redirection(current)? {
                let word = self.word()?;
                self.add_word(current, word, &mut open)?;
            }
        }
    }

    fn add_word(&mut self, current: usize, word: Word, open: &mut Vec<char>) -> Scan {
        let text = word.text();
        let names_descriptor = matches!(self.peek(), Some(Token::Char('<' | '>')))
            && text.chars().all(|c| c.is_ascii_digit());
        let command = &mut self.script.commands[current];
        let (first, name) = (command.words.is_empty(), command.name());
        let keyword = if first && !word.quoted {
            text.as_str()
        } else {
            ""
        };
        match keyword {
            "case" => open.push('c'),
            "esac" if open.last() == Some(&'c') => drop(open.pop()),
            _ => {}
        }
        let assigned = text
            .split_once('=')
            .map(|(target, _)| target)
            .filter(|_| first || ["export", "local", "readonly"].contains(&name.as_str()));
        if LEADS_A_COMMAND.contains(&keyword) || (names_descriptor && !word.quoted) {
        } else if let Some(variable) = assigned.filter(|target| is_name(target)) {
            self.script
                .variables
                .push((variable.to_owned(), word.after(variable.len() + 1)));
        } else if first && assigned.is_some_and(|target| target.contains('[')) {
            return self.unclear("shell arrays are not POSIX", SIMPLIFY);
        } else if name == "case" && command.operands.is_empty() {
            command.operands.push(word);
        } else {
            command.words.push(word);
        }
        Ok(())
    }

    fn comment(&mut self) {
        while let Some(token) = self.peek().filter(|&token| token != Token::Char('\n')) {
            if let Token::Slot(slot) = token {
                self.script.quoting.insert(slot, Quoting::Comment);
            }
            self.at += 1;
        }
    }

    fn redirection(&mut self, current: usize) -> Scan<bool> {
        let Some(operator) = ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"]
            .into_iter()
            .find(|operator| self.eat(operator))
        else {
            return Ok(false);
        };
        self.take_while(|c| c == ' ' || c == '\t');
        let word = self.word()?;
        let literal = word.parts.iter().all(|part| matches!(part, Part::Text(_)));
        match operator {
            "<<" | "<<-" if !literal => {
                return self.unclear(
                    "a here-document's end mark must be plain text",
                    "use a fixed word such as EOF",
                );
            }
            ">&" | "<&" if word.slots().next().is_some() => {
                return self.unclear(
                    "it would name a file descriptor",
                    "redirect to a file with `>`",
                );
            }
            "<<" | "<<-" => {
                let (delimiter, quoted, strip_tabs) = (word.text(), word.quoted, operator == "<<-");
                self.awaited.push(HereDocument {
                    command: current,
                    delimiter,
                    quoted,
                    strip_tabs,
                    nesting: self.nesting,
                });
            }
            "<<<" => self.script.commands[current].fed.push(word),
            _ => {
                self.script.commands[current].reads_file |= operator == "<";
                self.script.commands[current].operands.push(word);
            }
        }
        Ok(true)
    }

    fn here_documents(&mut self) -> Scan {
        for document in std::mem::take(&mut self.awaited) {
            if document.nesting != self.nesting {
                return self.unclear(
                    "a here-document begins on one side of a `$(` and goes on at the other",
                    SIMPLIFY,
                );
            }
            let mut body = Word {
                quoted: true,
                ..Word::default()
            };
            while self.here_line(&document, &mut body)? {}
            self.script.commands[document.command].fed.push(body);
        }
        Ok(())
    }

    /// Reads one line of a here-document; false at its end mark.
    fn here_line(&mut self, document: &HereDocument, body: &mut Word) -> Scan<bool> {
        self.take_while(|c| document.strip_tabs && c == '\t');
        let start = self.at;
        if self.eat(&document.delimiter) && (self.eat("\n") || self.peek().is_none()) {
            return Ok(false);
        }
        self.at = start;
        loop {
            match self.next() {
                None => {
                    return self.unclear(
                        "a here-document is never closed",
                        "put its end mark alone on a line, with no spaces before it",
                    );
                }
                Some(Token::Slot(_)) if document.quoted => {
                    return self.unclear(
                        "nothing is expanded in a quoted here-document",
                        "remove the quotes from its end mark, or pass the value as an argument",
                    );
                }
                Some(Token::Char(c)) if document.quoted || c == '\n' => {
                    body.push(c);
                    if c == '\n' {
                        return Ok(true);
                    }
                }
                Some(token) => self.expanding(token, Quoting::HereDocument, body)?,
            }
        }
    }

    fn word(&mut self) -> Scan<Word> {
        let mut word = Word::default();
        while let Some(token) = self.peek() {
            if matches!(
                token,
                Token::Char(' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
            ) {
                break;
            }
            self.at += 1;
            match token {
                Token::Char(quote @ ('\'' | '"')) => self.quoted(quote, &mut word)?,
                _ => self.expanding(token, Quoting::Bare, &mut word)?,
            }
        }
        Ok(word)
    }

    fn quoted(&mut self, quote: char, word: &mut Word) -> Scan {
        word.quoted = true;
        loop {
            match self.next() {
                None => {
                    return self.unclear(&format!("a {quote} is never closed"), "close the quote");
                }
                Some(Token::Char(c)) if c == quote => return Ok(()),
                Some(token) if quote == '"' => self.expanding(token, Quoting::Double, word)?,
                Some(Token::Char(c)) => word.push(c),
                Some(Token::Slot(slot)) => self.place(slot, Quoting::Single, word),
            }
        }
    }

    /// One token of text in which `$`, `\` and backquotes are special.
    fn expanding(&mut self, token: Token, quoting: Quoting, word: &mut Word) -> Scan {
        match token {
            Token::Slot(slot) => self.place(slot, quoting, word),
            Token::Char('\\') => match self.next() {
                Some(Token::Slot(_)) => {
                    return self.unclear(
                        "it follows a backslash",
                        "remove the backslash, or double it",
                    );
                }
                Some(Token::Char('\n')) | None => {}
                Some(Token::Char(c)) => {
                    if quoting != Quoting::Bare
                        && !"$`\\".contains(c)
                        && (c, quoting) != ('"', Quoting::Double)
                    {
                        word.push('\\');
                    }
                    word.quoted = true;
                    word.push(c);
                }
            },
            Token::Char('`') => {
                self.opaque('`', "it is inside backquotes", "write `$(…)` instead")?;
                word.parts.push(Part::Output(0..0));
            }
            Token::Char('$') => {
                self.nesting += 1;
                if self.nesting > MAX_NESTING {
                    return self.unclear("substitutions are nested too deeply", SIMPLIFY);
                }
                self.dollar(quoting, word)?;
                self.nesting -= 1;
            }
            Token::Char(c) => word.push(c),
        }
        Ok(())
    }

    fn dollar(&mut self, quoting: Quoting, word: &mut Word) -> Scan {
        let part = if self.eat("((") {
            self.arithmetic()?;
            Part::Output(0..0)
        } else if self.eat("(") {
            let first = self.script.commands.len();
            self.list(true)?;
            Part::Output(first..self.script.commands.len())
        } else if self.eat("{") {
            self.parameter(quoting)?
        } else if self.eat("[") {
            return self.unclear("`$[` is not POSIX", "write `$((…))` instead");
        } else if quoting == Quoting::Bare && self.eat("'") {
            if self
                .opaque('\'', "it is inside `$'…'`", "close the quotes before it")?
                .contains("\\'")
            {
                return self.unclear("shells disagree on where `$'…\\'…'` ends", SIMPLIFY);
            }
            Part::Output(0..0)
        } else if let Some(Token::Slot(_)) = self.peek() {
            return self.unclear(
                "it follows a `$`",
                "remove the `$`, or write `\\$` for a dollar sign",
            );
        } else {
            let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
            if name.is_empty()
                && !["$", "#", "?", "!", "@", "*", "-"]
                    .iter()
                    .any(|special| self.eat(special))
            {
                word.push('$');
                return Ok(());
            }
            Part::Variable(name)
        };
        word.parts.push(part);
        Ok(())
    }

    /// The rest of a `${…}`.
    fn parameter(&mut self, quoting: Quoting) -> Scan<Part> {
        let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        let (start, mut rest) = (self.at, Word::default());
        loop {
            match self.next() {
                None => return self.unclear("a `${` is never closed", "close it"),
                Some(Token::Char('}')) => break,
                Some(Token::Char('\'')) if quoting != Quoting::Bare => {
                    return self.unclear("shells disagree on a ' inside a quoted `${…}`", SIMPLIFY);
                }
                Some(Token::Char(quote @ ('\'' | '"'))) => self.quoted(quote, &mut rest)?,
                Some(token) => self.expanding(token, quoting, &mut rest)?,
            }
        }
        if let Some(inside) = self.tokens[start..self.at]
            .iter()
            .position(|token| matches!(token, Token::Slot(_)))
        {
            self.at = start + inside + 1;
            return self.unclear("it is inside `${…}`", ASSIGN_FIRST);
        }
        Ok(Part::Variable(name))
    }

    fn arithmetic(&mut self) -> Scan {
        let (mut depth, mut expression) = (0, Word::default());
        while depth > 0 || !self.eat("))") {
            match self.next() {
                Some(Token::Char('(')) => depth += 1,
                Some(Token::Char(')')) if depth > 0 => depth -= 1,
                None | Some(Token::Char(')' | '\'' | '"')) => {
                    return self.unclear("this `$((` is not plain arithmetic", SIMPLIFY);
                }
                Some(Token::Char(c)) if c.is_ascii_alphabetic() || c == '_' => {
                    let rest = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
                    expression.parts.push(Part::Variable(format!("{c}{rest}")));
                }
                Some(token) => self.expanding(token, Quoting::Arithmetic, &mut expression)?,
            }
        }
        self.script.arithmetic.push(expression);
        Ok(())
    }

    /// Passes over text in which no placeholder may stand, and returns it.
    fn opaque(&mut self, end: char, why: &str, advice: &'static str) -> Scan<String> {
        let (mut text, mut escaped) = (String::new(), false);
        loop {
            match self.next() {
                None => {
                    return self.unclear(&format!("a {end} is never closed"), "close the quote");
                }
                Some(Token::Slot(_)) => return self.unclear(why, advice),
                Some(Token::Char(c)) if c == end && !escaped => return Ok(text),
                Some(Token::Char(c)) => {
                    escaped = c == '\\' && !escaped;
                    text.push(c);
                }
            }
        }
    }
}
