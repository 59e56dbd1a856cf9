//! Scans simple commands: their assignments, words and redirections.

use std::cell::OnceCell;
use std::rc::Rc;

use super::dialect::bash_only_word;
use super::scanner::{HereDocument, SIMPLIFY, Scanned, Scanner, Token};
use super::tree::{Assigned, Assignment, Command, Node, Part, Quoting, Redirect, Word};
use crate::template::variables::{is_name, is_name_character};

/// Each comes before those that it begins with.
const REDIRECTIONS: &[&str] = &[
    "<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">",
];

/// Commands whose quoted arguments are text to look at, and never options.
const TAKE_TEXT: &[&str] = &["[", "test", "echo"];

impl Scanner {
    /// Reads a simple command, or the definition of a function.
    pub fn simple_command(&mut self) -> Scanned<Node> {
        let start = self.at;
        let mut command = Command::default();
        loop {
            self.skip_blanks_and_comment();
            if let Some(redirect) = self.redirect()? {
                command.redirects.push(redirect);
            } else if (command.words.is_empty() || command.declares())
                && let Some(assignment) = self.assignment()?
            {
                command.assignments.push(assignment);
            } else if self.peek_is_word() {
                self.argument(&mut command)?;
            } else {
                break;
            }
        }
        if self.peek_is("(") && command.words.len() == 1 && !command.name().is_empty() {
            return self.function(command.name());
        }
        if self.peek_is("(") || self.at == start {
            return self.fail("an operator stands where none can", "remove or quote it");
        }
        if let Some(word) = bash_only_word(&command) {
            self.needs_bash(word);
        }
        Ok(Node::Command(command))
    }

    fn argument(&mut self, command: &mut Command) -> Scanned {
        let start = self.at;
        if command.words.is_empty() && !self.in_backquotes {
            command.offset = Some(start);
        }
        let mut word = self.listed_word()?;
        if let [Token::Char('"' | '\''), Token::Placeholder(index), _] = self.tokens[start..self.at]
            && !TAKE_TEXT.contains(&command.name())
        {
            self.script.alone_in_quotes.push(index);
        }
        // `export "name=value"` assigns too.
        if command.declares()
            && let Some(Part::Text(text)) = word.parts.first_mut()
            && let Some((name, value)) = text.clone().split_once('=')
            && is_name(name)
        {
            *text = value.to_owned();
            command.assignments.push(Assignment {
                name: name.to_owned(),
                subscript: None,
                appends: false,
                value: Assigned::Scalar(word),
            });
        } else {
            command.words.push(word);
        }
        Ok(())
    }

    /// Reads a word of a list, where a placeholder that stands alone can give many words.
    pub fn listed_word(&mut self) -> Scanned<Word> {
        let word = self.word()?;
        if !word.quoted {
            self.script.alone.extend(word.only_placeholder());
        }
        Ok(word)
    }

    fn assignment(&mut self) -> Scanned<Option<Assignment>> {
        let start = self.at;
        let name = self.take_while(is_name_character);
        let mut subscript = None;
        if is_name(&name) && self.eat("[") {
            self.needs_bash(&format!("{name}["));
            subscript = Some(self.arithmetic("]")?);
        }
        let operator = self.eat_any(&["=", "+="]);
        if operator.is_none() || !is_name(&name) {
            self.at = start;
            return Ok(None);
        }
        let appends = operator == Some("+=");
        if appends {
            self.needs_bash("+=");
        }
        let value = if self.eat("(") {
            self.needs_bash("=(");
            Assigned::Array(self.array()?)
        } else {
            Assigned::Scalar(self.word()?)
        };
        Ok(Some(Assignment {
            name,
            subscript,
            appends,
            value,
        }))
    }

    fn array(&mut self) -> Scanned<Vec<Word>> {
        let mut words = Vec::new();
        self.skip_lines()?;
        while self.peek_is_word() {
            words.push(self.listed_word()?);
            self.skip_lines()?;
        }
        self.expect(")")?;
        Ok(words)
    }

    pub fn redirect(&mut self) -> Scanned<Option<Redirect>> {
        let start = self.at;
        let descriptor = self.take_while(|c| c.is_ascii_digit());
        let is_substitution = self.peek_is("<(") || self.peek_is(">(");
        let operator = match self.eat_any(REDIRECTIONS) {
            Some(operator) if !is_substitution => operator,
            _ => {
                self.at = start;
                return Ok(None);
            }
        };
        if ["<<<", "&>>", "&>"].contains(&operator) {
            self.needs_bash(operator);
        }
        self.skip_blanks();
        let mut word = self.word()?;
        let has_placeholder = word
            .parts
            .iter()
            .any(|part| matches!(part, Part::Placeholder(_)));
        if operator.ends_with('&') {
            word.parts.insert(0, Part::Text("&".into()));
        }
        let is_stdin = descriptor.chars().all(|digit| digit == '0');
        Ok(Some(match operator {
            "<<" | "<<-" => Redirect::Feed {
                text: self.queue_here_document(&word, operator)?,
                is_stdin,
            },
            "<<<" => Redirect::Feed {
                text: Rc::new(OnceCell::from(word)),
                is_stdin,
            },
            ">&" | "<&" if has_placeholder => {
                return self.fail(
                    "it would name a file descriptor",
                    "redirect to a file with `>`",
                );
            }
            "<" | "<>" | "<&" => Redirect::Read { word, is_stdin },
            _ => {
                let stdout = ["", "1"].contains(&descriptor.as_str());
                let stderr = !stdout || operator.starts_with('&');
                Redirect::Write {
                    word,
                    stdout,
                    stderr,
                }
            }
        }))
    }

    fn queue_here_document(
        &mut self,
        end_mark: &Word,
        operator: &str,
    ) -> Scanned<Rc<OnceCell<Word>>> {
        let Some(delimiter) = end_mark.literal() else {
            return self.fail(
                "a here-document's end mark must be plain text",
                "use a fixed word such as EOF",
            );
        };
        let body = Rc::new(OnceCell::new());
        self.pending_documents.push(HereDocument {
            body: Rc::clone(&body),
            delimiter: delimiter.to_owned(),
            quoted: end_mark.quoted,
            strip_tabs: operator == "<<-",
            substitutions: self.substitutions,
        });
        Ok(body)
    }

    /// Reads the bodies of the here-documents of the line that has just ended.
    pub fn here_documents(&mut self) -> Scanned {
        for document in std::mem::take(&mut self.pending_documents) {
            if document.substitutions != self.substitutions {
                return self.fail(
                    "a here-document begins on one side of a `$(` and goes on at the other",
                    SIMPLIFY,
                );
            }
            let mut body = Word::default();
            while !self.eat_end_mark(&document) {
                self.here_line(&document, &mut body)?;
            }
            document.body.get_or_init(|| body);
        }
        Ok(())
    }

    fn eat_end_mark(&mut self, document: &HereDocument) -> bool {
        if document.strip_tabs {
            self.take_while(|c| c == '\t');
        }
        let start = self.at;
        if self.eat(&document.delimiter) && (self.eat("\n") || self.peek().is_none()) {
            return true;
        }
        self.at = start;
        false
    }

    fn here_line(&mut self, document: &HereDocument, body: &mut Word) -> Scanned {
        loop {
            match self.next() {
                None => {
                    return self.fail(
                        "a here-document is never closed",
                        "put its end mark alone on a line, with no spaces before it",
                    );
                }
                Some(Token::Char('\n')) => {
                    body.push('\n');
                    return Ok(());
                }
                Some(Token::Placeholder(_)) if document.quoted => {
                    return self.fail(
                        "nothing is expanded in a quoted here-document",
                        "remove the quotes from its end mark, or pass the value as an argument",
                    );
                }
                Some(Token::Char(c)) if document.quoted => body.push(c),
                Some(token) => self.expanding(token, Quoting::HereDocument, body)?,
            }
        }
    }
}
