//! Scans lists, pipelines and compound commands.

use std::rc::Rc;

use super::scanner::{SIMPLIFY, Scanned, Scanner};
use super::tree::{Node, Parameter, Part, Redirect, Script, Word};
use crate::template::syntax::Piece;
use crate::template::variables::is_name_character;

/// Keywords that end a list of commands.
const CLOSERS: &[&str] = &["then", "elif", "else", "fi", "do", "done", "esac", "}"];

/// Scans a script in bash's syntax, and notes where that goes beyond `sh`'s.
pub fn scan(pieces: &[Piece]) -> Scanned<Script> {
    let mut scanner = Scanner::new(pieces);
    scanner.script.body = Rc::new(scanner.whole_script()?);
    Ok(scanner.script)
}

fn optional(node: Node) -> Node {
    Node::Optional(Box::new(node))
}

impl Scanner {
    pub fn whole_script(&mut self) -> Scanned<Node> {
        let body = self.list()?;
        if self.peek().is_some() {
            return self.fail("a `)` or a keyword closes nothing", "remove or quote it");
        }
        if !self.pending_documents.is_empty() {
            return self.fail("a here-document is never closed", "close it");
        }
        Ok(body)
    }

    /// Reads commands up to whatever closes them, which stays unread.
    pub fn list(&mut self) -> Scanned<Node> {
        let mut nodes = Vec::new();
        loop {
            self.skip_lines()?;
            if self.peek().is_none()
                || [")", ";;", ";&"].iter().any(|closer| self.peek_is(closer))
                || CLOSERS.iter().any(|closer| self.peek_is_keyword(closer))
            {
                return Ok(Node::Sequence(nodes));
            }
            let start = nodes.len();
            nodes.push(self.pipeline()?);
            while self.eat_any(&["&&", "||"]).is_some() {
                self.skip_lines()?;
                nodes.push(optional(self.pipeline()?));
            }
            if self.eat("&") {
                // What a background job assigns is lost with its subshell.
                let job = Node::Sequence(nodes.split_off(start));
                nodes.push(optional(job));
            } else if !self.peek_is(";;") && !self.peek_is(";&") {
                self.eat(";");
            }
        }
    }

    /// Skips blanks, comments and line breaks, and reads the here-documents that are due.
    pub fn skip_lines(&mut self) -> Scanned {
        self.skip_blanks_and_comment();
        while self.eat("\n") {
            self.here_documents()?;
            self.skip_blanks_and_comment();
        }
        Ok(())
    }

    /// Reads `closer`, which is a keyword or `)`.
    pub fn expect(&mut self, closer: &str) -> Scanned {
        if self.eat_keyword(closer) || (closer == ")" && self.eat(closer)) {
            return Ok(());
        }
        self.fail(&format!("a `{closer}` is missing"), "complete the script")
    }

    fn pipeline(&mut self) -> Scanned<Node> {
        // With options, `time` is read as the program of that name.
        while self.eat_keyword("!") || (!self.peek_is("time -") && self.eat_keyword("time")) {
            self.skip_blanks();
        }
        let mut stages = vec![self.nested(Self::command)?];
        while !self.peek_is("||") && self.eat("|") {
            if self.eat("&") {
                self.needs_bash("|&");
                let word = Word::of(&[Piece::Text("&1".into())]);
                let redirect = Redirect::Write {
                    word,
                    stdout: false,
                    stderr: true,
                };
                let stage = stages.pop().unwrap_or_default();
                stages.push(Node::Redirected(Box::new(stage), vec![redirect]));
            }
            self.skip_lines()?;
            stages.push(self.nested(Self::command)?);
        }
        Ok(match stages.len() {
            1 => stages.remove(0),
            _ => Node::Pipeline(stages),
        })
    }

    fn command(&mut self) -> Scanned<Node> {
        let Some(body) = self.compound_command()? else {
            return self.simple_command();
        };
        let mut redirects = Vec::new();
        self.skip_blanks_and_comment();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            self.skip_blanks_and_comment();
        }
        Ok(Node::Redirected(Box::new(body), redirects))
    }

    fn compound_command(&mut self) -> Scanned<Option<Node>> {
        let node = if self.eat("((") {
            self.needs_bash("((");
            Node::Arithmetic(self.arithmetic("))")?)
        } else if self.eat("(") {
            optional(self.list_until(")")?)
        } else if self.eat_keyword("{") {
            self.list_until("}")?
        } else if self.eat_keyword("if") {
            self.if_command()?
        } else if self.eat_keyword("while") || self.eat_keyword("until") {
            let condition = self.list_until("do")?;
            let body = self.list_until("done")?;
            optional(Node::Sequence(vec![condition, body]))
        } else if self.eat_keyword("for") {
            self.for_command()?
        } else if self.eat_keyword("select") {
            self.needs_bash("select");
            self.for_command()?
        } else if self.eat_keyword("case") {
            self.case_command()?
        } else if self.eat_keyword("[[") {
            self.needs_bash("[[");
            self.test_command()?
        } else if self.eat_keyword("function") {
            self.needs_bash("function");
            self.skip_blanks();
            let name = self.word()?;
            self.function(name.literal().unwrap_or_default())?
        } else {
            return Ok(None);
        };
        Ok(Some(node))
    }

    fn list_until(&mut self, closer: &str) -> Scanned<Node> {
        let body = self.list()?;
        self.expect(closer)?;
        Ok(body)
    }

    /// Reads what follows a function's name.
    pub fn function(&mut self, name: &str) -> Scanned<Node> {
        self.skip_blanks();
        if self.eat("(") {
            self.skip_blanks();
            self.expect(")")?;
        }
        self.skip_lines()?;
        let body = self.nested(Self::command)?;
        Ok(Node::Function(name.to_owned(), Rc::new(body)))
    }

    fn if_command(&mut self) -> Scanned<Node> {
        let mut nodes = vec![self.list_until("then")?, optional(self.list()?)];
        while self.eat_keyword("elif") {
            nodes.push(optional(self.list_until("then")?));
            nodes.push(optional(self.list()?));
        }
        if self.eat_keyword("else") {
            nodes.push(optional(self.list()?));
        }
        self.expect("fi")?;
        Ok(Node::Sequence(nodes))
    }

    fn for_command(&mut self) -> Scanned<Node> {
        self.skip_blanks();
        let head = if self.eat("((") {
            self.needs_bash("((");
            Node::Arithmetic(self.arithmetic("))")?)
        } else {
            let name = self.take_while(is_name_character);
            self.skip_lines()?;
            Node::Each(name, self.for_words()?)
        };
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        self.expect("do")?;
        let body = self.list_until("done")?;
        Ok(optional(Node::Sequence(vec![head, body])))
    }

    fn for_words(&mut self) -> Scanned<Vec<Word>> {
        if !self.eat_keyword("in") {
            let arguments = Part::Parameter(Parameter {
                name: "@".into(),
                quoted: true,
                ..Parameter::default()
            });
            return Ok(vec![Word {
                parts: vec![arguments],
                quoted: true,
            }]);
        }
        let mut words = Vec::new();
        self.skip_blanks_and_comment();
        while self.peek_is_word() {
            words.push(self.listed_word()?);
            self.skip_blanks_and_comment();
        }
        Ok(words)
    }

    fn case_command(&mut self) -> Scanned<Node> {
        self.skip_blanks();
        let mut words = vec![self.word()?];
        let mut nodes = Vec::new();
        self.skip_lines()?;
        self.expect("in")?;
        self.skip_lines()?;
        while !self.eat_keyword("esac") {
            self.eat("(");
            loop {
                self.skip_blanks();
                words.push(self.word()?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")")?;
            nodes.push(optional(self.list()?));
            match self.eat_any(&[";;&", ";&", ";;"]) {
                Some(";;") => {}
                Some(falls_through) => self.needs_bash(falls_through),
                None if self.peek_is_keyword("esac") => {}
                None => return self.fail("an `esac` is missing", "complete the script"),
            }
            self.skip_lines()?;
        }
        nodes.insert(0, Node::Comparison(words));
        Ok(Node::Sequence(nodes))
    }

    /// Reads the rest of a `[[ … ]]`, in which operators end no command.
    fn test_command(&mut self) -> Scanned<Node> {
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            if self.eat_keyword("]]") {
                return Ok(Node::Comparison(words));
            }
            if self.peek_is_word() {
                words.push(self.word()?);
            } else if self
                .eat_any(&["&", "|", "(", ")", "<", ">", "\n"])
                .is_none()
            {
                return self.fail("a `[[` is never closed", SIMPLIFY);
            }
        }
    }
}
