//! Scans words: their quotes, and all that begins with `$`.

use super::scanner::{SIMPLIFY, Scanned, Scanner, Token};
use super::tree::{Node, Operation, Parameter, Part, Quoting, Word};
use crate::template::syntax::Piece;
use crate::template::variables::is_name_character;

const SPECIAL_PARAMETERS: &[&str] = &["@", "*", "#", "?", "$", "!", "-"];
const EXTENDED_GLOBS: &[&str] = &["?(", "*(", "+(", "@("];
const ASSIGN_FIRST: &str = "assign it first, as in `value={{name}}`, and use \"$value\" there";

impl Scanner {
    pub fn peek_is_word(&self) -> bool {
        self.peek_is("<(")
            || self.peek_is(">(")
            || self.peek().is_some_and(|token| !token.ends_word())
    }

    /// Reads a word, which is empty if none begins here.
    pub fn word(&mut self) -> Scanned<Word> {
        let mut word = Word::default();
        while self.peek_is_word() {
            if let Some(opener) = self.eat_any(&["<(", ">("]) {
                self.needs_bash(opener);
                word.parts.push(Part::ProcessSubstitution {
                    body: self.nested(Self::substitution)?,
                    is_written: opener == ">(",
                });
            } else if let Some(opener) = self.eat_any(EXTENDED_GLOBS) {
                self.needs_bash(opener);
                let choices = self.opaque(')', "it is inside an extended glob", ASSIGN_FIRST)?;
                word.parts.push(Part::Text(format!("{opener}{choices})")));
            } else if let Some(token) = self.next() {
                self.quoted_or_expanding(token, Quoting::Bare, &mut word)?;
            }
        }
        Ok(word)
    }

    fn quoted_or_expanding(&mut self, token: Token, quoting: Quoting, word: &mut Word) -> Scanned {
        match token {
            Token::Char(quote @ ('\'' | '"')) => self.quoted(quote, word),
            _ => self.expanding(token, quoting, word),
        }
    }

    fn quoted(&mut self, quote: char, word: &mut Word) -> Scanned {
        word.quoted = true;
        loop {
            match self.next() {
                None => return self.fail(&format!("a {quote} is never closed"), "close the quote"),
                Some(Token::Char(c)) if c == quote => return Ok(()),
                Some(token) if quote == '"' => self.expanding(token, Quoting::Double, word)?,
                Some(Token::Char(c)) => word.push(c),
                Some(Token::Placeholder(index)) => self.place(index, Quoting::Single, word),
            }
        }
    }

    /// Takes one token of text in which `$`, `\` and backquotes are special.
    pub fn expanding(&mut self, token: Token, quoting: Quoting, word: &mut Word) -> Scanned {
        match token {
            Token::Placeholder(index) => self.place(index, quoting, word),
            Token::Char('\\') => self.escaped(quoting, word)?,
            Token::Char('$') => self.nested(|scanner| scanner.dollar(quoting, word))?,
            Token::Char('`') => word.parts.push(Part::Substitution {
                body: self.nested(Self::backquotes)?,
                quoted: quoting != Quoting::Bare,
            }),
            Token::Char(c) => word.push(c),
        }
        Ok(())
    }

    fn escaped(&mut self, quoting: Quoting, word: &mut Word) -> Scanned {
        match self.next() {
            Some(Token::Placeholder(_)) => {
                return self.fail(
                    "it follows a backslash",
                    "remove the backslash, or double it",
                );
            }
            Some(Token::Char('\n')) | None => {}
            Some(Token::Char(c)) => {
                let is_escape = quoting == Quoting::Bare
                    || "$`\\".contains(c)
                    || (c == '"' && quoting == Quoting::Double);
                if !is_escape {
                    word.push('\\');
                }
                word.quoted = true;
                word.push(c);
            }
        }
        Ok(())
    }

    fn backquotes(&mut self) -> Scanned<Node> {
        let written = self.opaque('`', "it is inside backquotes", "write `$(…)` instead")?;
        let unescaped = written.replace("\\`", "`").replace("\\$", "$");
        let mut inner = Self::new(&[Piece::Text(unescaped)]);
        inner.nesting = self.nesting;
        inner.in_backquotes = true;
        let Ok(body) = inner.whole_script() else {
            return self.fail("what is in backquotes is unclear", "write `$(…)` instead");
        };
        if let Some(syntax) = inner.script.bash_only {
            self.needs_bash(&syntax);
        }
        Ok(body)
    }

    /// Reads the rest of a `$(…)`.
    fn substitution(&mut self) -> Scanned<Node> {
        self.substitutions += 1;
        let body = self.list()?;
        self.substitutions -= 1;
        self.expect(")")?;
        Ok(body)
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, quoting: Quoting, word: &mut Word) -> Scanned {
        let quoted = quoting != Quoting::Bare;
        if self.eat("((") {
            word.parts.push(Part::Arithmetic(self.arithmetic("))")?));
        } else if self.eat("(") {
            let body = self.substitution()?;
            word.parts.push(Part::Substitution { body, quoted });
        } else if self.eat("{") {
            word.parts.push(Part::Parameter(self.parameter(quoting)?));
        } else if self.eat("[") {
            return self.fail("`$[` is not POSIX", "write `$((…))` instead");
        } else if !quoted && self.eat("'") {
            self.needs_bash("$'");
            let text = self.opaque('\'', "it is inside `$'…'`", "close the quotes before it")?;
            word.quoted = true;
            word.parts
                .push(Part::Text(text.replace("\\n", "\n").replace("\\'", "'")));
        } else if let Some(Token::Placeholder(_)) = self.peek() {
            return self.fail(
                "it follows a `$`",
                "remove the `$`, or write `\\$` for a dollar sign",
            );
        } else {
            let name = self.parameter_name();
            if name.is_empty() {
                word.push('$');
            } else {
                word.parts.push(Part::Parameter(Parameter {
                    name,
                    quoted,
                    ..Parameter::default()
                }));
            }
        }
        Ok(())
    }

    fn parameter_name(&mut self) -> String {
        if let Some(special) = self.eat_any(SPECIAL_PARAMETERS) {
            return special.to_owned();
        }
        let digits = self.take_while(|c| c.is_ascii_digit());
        if !digits.is_empty() {
            return digits;
        }
        self.take_while(is_name_character)
    }

    /// Reads the rest of a `${…}`.
    fn parameter(&mut self, quoting: Quoting) -> Scanned<Parameter> {
        let start = self.at;
        let prefix = if self.peek_is("#}") || self.peek_is("!}") {
            None
        } else {
            self.eat_any(&["#", "!"])
        };
        let name = self.parameter_name();
        let mut subscript = None;
        if self.eat("[") {
            self.needs_bash(&format!("{name}["));
            subscript = Some(self.arithmetic("]")?);
        }
        let mut operation = self.operation(&name, quoting)?;
        if prefix == Some("!") {
            self.needs_bash("${!");
        }
        let is_whole_array = matches!(subscript.as_ref().and_then(Word::literal), Some("@" | "*"));
        match prefix {
            Some("!") if is_whole_array => operation = Operation::Keys,
            Some("!") => operation = Operation::Evaluate,
            Some(_) => operation = Operation::Length,
            None => {}
        }

        let inside = &self.tokens[start..self.at];
        if let Some(at) = inside
            .iter()
            .position(|token| token.placeholder().is_some())
        {
            self.at = start + at + 1;
            return self.fail("it is inside `${…}`", ASSIGN_FIRST);
        }
        Ok(Parameter {
            name,
            quoted: quoting != Quoting::Bare,
            subscript,
            operation,
        })
    }

    /// Reads what follows the name in a `${…}`, and the `}`.
    fn operation(&mut self, name: &str, quoting: Quoting) -> Scanned<Operation> {
        if self.eat("}") {
            return Ok(Operation::Value);
        }
        let operator = self.eat_any(&[
            ":-", ":=", ":+", ":?", "-", "=", "+", "?", ":", "/", "^", ",", "@P", "@", "%",
        ]);
        if let Some(operator @ (":" | "/" | "^" | "," | "@P" | "@")) = operator {
            self.needs_bash(&format!("{name}{operator}"));
        }
        if operator == Some(":") {
            return Ok(Operation::Slice(self.arithmetic("}")?));
        }
        let operand = self.operand(quoting)?;
        Ok(match operator {
            Some(operator @ (":-" | ":=" | "-" | "=")) => Operation::Default {
                word: operand,
                assigns: operator.ends_with('='),
            },
            Some("%") => Operation::TrimEnd(operand),
            Some(":+" | "+") => Operation::Alternative(operand),
            Some(":?" | "?") => Operation::Require(operand),
            Some("@P") => Operation::Evaluate,
            _ => Operation::Edit(operand),
        })
    }

    fn operand(&mut self, quoting: Quoting) -> Scanned<Word> {
        let mut operand = Word::default();
        loop {
            match self.next() {
                None => return self.fail("a `${` is never closed", "close it"),
                Some(Token::Char('}')) => return Ok(operand),
                Some(Token::Char('\'')) if quoting != Quoting::Bare => {
                    return self.fail("shells disagree on a ' inside a quoted `${…}`", SIMPLIFY);
                }
                Some(token) => self.quoted_or_expanding(token, quoting, &mut operand)?,
            }
        }
    }

    /// Reads an expression up to `closer`. A bare name in it is a variable.
    pub fn arithmetic(&mut self, closer: &str) -> Scanned<Word> {
        let mut expression = Word::default();
        let mut depth = 0;
        while depth > 0 || !self.eat(closer) {
            match self.next() {
                Some(Token::Char('(' | '[')) => depth += 1,
                Some(Token::Char(')' | ']')) if depth > 0 => depth -= 1,
                // The key of an associative array may be quoted.
                Some(Token::Char(quote @ ('\'' | '"'))) if closer == "]" => {
                    self.quoted(quote, &mut expression)?;
                }
                None | Some(Token::Char(')' | '\'' | '"')) => {
                    return self.fail("this is not plain arithmetic", SIMPLIFY);
                }
                Some(Token::Char(c)) if c.is_ascii_alphabetic() || c == '_' => {
                    expression.parts.push(Part::Parameter(Parameter {
                        name: format!("{c}{}", self.take_while(is_name_character)),
                        quoted: true,
                        ..Parameter::default()
                    }));
                }
                Some(token) => self.expanding(token, Quoting::Arithmetic, &mut expression)?,
            }
        }
        Ok(expression)
    }

    /// Reads text in which no placeholder may stand, up to `end`.
    fn opaque(&mut self, end: char, why: &str, advice: &'static str) -> Scanned<String> {
        let mut text = String::new();
        let mut escaped = false;
        loop {
            match self.next() {
                None => return self.fail(&format!("a {end} is missing"), "add it"),
                Some(Token::Placeholder(_)) => return self.fail(why, advice),
                Some(Token::Char(c)) if c == end && !escaped => return Ok(text),
                Some(Token::Char(c)) => {
                    escaped = c == '\\' && !escaped;
                    text.push(c);
                }
            }
        }
    }
}
