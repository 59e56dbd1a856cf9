//! Walks a script in the order in which it runs.

use std::rc::Rc;

use super::findings::Findings;
use super::scope::{ARGUMENTS, Stream, Words, product, prune};
use super::tracer::{Function, Tracer, no_output, relayed, unknown_output};
use crate::template::binding::BoundPlaceholder;
use crate::template::error::Compiled;
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Route};
use crate::template::programs::languages;
use crate::template::shell::{
    Assigned, Assignment, Command, Node, Parameter, Part, Redirect, Shell, Word,
};
use crate::template::syntax::Piece;
use crate::template::variables::{Token, tokens};

/// How often a loop is followed while values still reach further.
const MAX_ROUNDS: usize = 32;

/// All of a tool that values can be in.
pub struct Subject<'a> {
    pub body: &'a Node,
    /// `None` for an array, which no shell reads.
    pub shell: Option<Shell>,
    pub stdin: Option<&'a [Piece]>,
    pub env: &'a [(String, Vec<Piece>)],
}

/// Follows the values of a tool, and gives each placeholder its escapes and guards.
pub fn trace(subject: &Subject, placeholders: &mut [BoundPlaceholder]) -> Compiled<Findings> {
    let mut tracer = Tracer {
        placeholders,
        stdin: unknown_output(),
        ..Tracer::default()
    };
    tracer.frame.shell = subject.shell;
    tracer.scope.set(ARGUMENTS, vec![Words::new()]);
    for (name, pieces) in subject.env {
        tracer.exported.insert(name.clone());
        tracer.assign(&env_assignment(name, pieces))?;
    }
    if let Some(pieces) = subject.stdin {
        tracer.stdin = tracer.document(&Word::of(pieces))?;
    }
    tracer.run(subject.body)?;
    for (code, frame) in std::mem::take(&mut tracer.traps) {
        tracer.in_frame(frame, |tracer| tracer.code(&code, &languages::EVAL, None))?;
    }
    tracer.run_uncalled_functions()?;
    tracer.finish()
}

fn env_assignment(name: &str, pieces: &[Piece]) -> Assignment {
    let mut word = Word::default();
    for piece in pieces {
        match piece {
            Piece::Placeholder(index) => word.parts.push(Part::Placeholder(*index)),
            Piece::Text(text) => word.parts.extend(tokens(text).into_iter().map(env_part)),
        }
    }
    Assignment {
        name: name.to_owned(),
        subscript: None,
        appends: false,
        value: Assigned::Scalar(word),
    }
}

fn env_part(token: Token) -> Part {
    match token {
        Token::Text(text) | Token::Malformed(text) => Part::Text(text.to_owned()),
        Token::Variable(name) => Part::Parameter(Parameter {
            name: name.to_owned(),
            ..Parameter::default()
        }),
    }
}

impl Tracer<'_> {
    fn finish(mut self) -> Compiled<Findings> {
        for (index, bound) in self.placeholders.iter_mut().enumerate() {
            if self.gave_up {
                return Err(bound.placeholder.error(
                    "the command is too involved to follow its values",
                    "move the script to a file, and pass the values as arguments",
                ));
            }
            let mut harmless = vec![Escape::LocalPath];
            if self.after_base.contains(&index) {
                harmless.push(Escape::Url);
            }
            let uses = self.uses.iter();
            let uses: Vec<_> = uses
                .filter(|it| it.placeholder == index && it.counts)
                .collect();
            self.findings.reconcile(bound, &uses, &harmless);
        }
        let is_function = |name: &String| self.functions.iter().any(|it| it.name == *name);
        self.findings.programs.retain(|name| !is_function(name));
        Ok(self.findings)
    }

    /// Follows one node, and returns what it prints.
    pub fn run(&mut self, node: &Node) -> Compiled<Stream> {
        self.step(|tracer| tracer.run_node(node))
    }

    fn run_node(&mut self, node: &Node) -> Compiled<Stream> {
        match node {
            Node::Command(command) => return self.command(command),
            Node::Sequence(nodes) => return self.sequence(nodes),
            Node::Pipeline(stages) => return self.pipeline(stages),
            Node::Loop(body) => return self.repeat(body),
            Node::Redirected(body, redirects) => {
                return self.redirected(redirects, |tracer| tracer.run(body));
            }
            Node::Optional(body) => {
                let output = self.branch(|tracer| tracer.run(body))?;
                return Ok(prune([output, no_output()].concat()));
            }
            Node::Each(name, words) => {
                let lists = self.expand_words(words)?;
                let mut items = Vec::new();
                for item in lists.iter().flatten() {
                    self.refuse_glued_absence(item)?;
                    items.push(vec![item.carried(Route::Variable)]);
                }
                self.store(name, items)?;
            }
            Node::Comparison(words) => self.comparison(words)?,
            Node::Arithmetic(expression) => self.arithmetic(expression)?,
            Node::Function(name, body) => self.define(name, body),
            Node::Empty => {}
        }
        Ok(no_output())
    }

    fn sequence(&mut self, nodes: &[Node]) -> Compiled<Stream> {
        let mut output = no_output();
        for node in nodes {
            output = product(&output, &self.run(node)?, Expansion::append);
        }
        Ok(output)
    }

    fn pipeline(&mut self, stages: &[Node]) -> Compiled<Stream> {
        self.findings.has_pipeline = true;
        let mut stream = self.stdin.clone();
        for stage in stages {
            stream = self.with_stdin(stream, |tracer| tracer.branch(|it| it.run(stage)))?;
        }
        Ok(stream)
    }

    fn repeat(&mut self, body: &Node) -> Compiled<Stream> {
        let mut output = no_output();
        for _ in 0..MAX_ROUNDS {
            let reach = self.scope.reach();
            output.extend(self.branch(|tracer| tracer.run(body))?);
            if self.scope.reach() == reach {
                return Ok(prune(output));
            }
        }
        self.gave_up = true;
        Ok(output)
    }

    fn command(&mut self, command: &Command) -> Compiled<Stream> {
        let lines = self.expand_words(&command.words)?;
        let run = |tracer: &mut Self| {
            tracer.declare(command);
            for assignment in &command.assignments {
                tracer.assign(assignment)?;
            }
            tracer.redirected(&command.redirects, |it| it.run_lines(command, &lines))
        };
        // An assignment before a command holds for that command alone.
        if command.assignments.is_empty() || command.words.is_empty() || command.declares() {
            run(self)
        } else {
            self.branch(run)
        }
    }

    /// Follows each of the command lines that one command may expand to.
    fn run_lines(&mut self, command: &Command, lines: &[Words]) -> Compiled<Stream> {
        if let [words] = lines {
            return self.run_words(command, words.clone());
        }
        let mut output = Stream::new();
        for words in lines {
            output.extend(self.branch(|tracer| tracer.run_words(command, words.clone()))?);
        }
        Ok(prune(output))
    }

    fn redirected(
        &mut self,
        redirects: &[Redirect],
        body: impl FnOnce(&mut Self) -> Compiled<Stream>,
    ) -> Compiled<Stream> {
        let mut stdin = self.stdin.clone();
        let mut written = Vec::new();
        let mut appended = Vec::new();
        for redirect in redirects {
            match redirect {
                Redirect::Feed(text) => {
                    stdin = self.document(text.get().unwrap_or(&Word::default()))?;
                }
                Redirect::Read(word) => {
                    let names = self.file_names(word)?;
                    let contents = names.iter().flat_map(|name| self.read_file(name));
                    stdin = prune(contents.collect());
                }
                Redirect::Write(word) => written.extend(self.file_names(word)?),
                Redirect::Append(word) => appended.extend(self.file_names(word)?),
                Redirect::Other(word) => {
                    self.file_names(word)?;
                }
            }
        }
        let output = self.with_stdin(stdin, body)?;
        if written.is_empty() && appended.is_empty() {
            return Ok(output);
        }
        for name in &written {
            self.write_file(name, &output);
        }
        for name in &appended {
            let longer = product(&self.read_file(name), &output, Expansion::append);
            self.write_file(name, &longer);
        }
        Ok(no_output())
    }

    /// Expands the text of a here-document, or of the tool's `stdin`.
    fn document(&mut self, word: &Word) -> Compiled<Stream> {
        let mut texts = self.expand_text(word)?;
        for text in &mut texts {
            self.number(text);
            self.use_text(text)?;
            self.guard_inner_words(text);
        }
        Ok(texts)
    }

    /// Expands the file of a redirection.
    fn file_names(&mut self, word: &Word) -> Compiled<Vec<Expansion>> {
        if let Some(index) = word.only_placeholder()
            && let placeholder = &self.placeholders[index].placeholder
            && placeholder.input.may_be_absent()
            && !word.quoted
        {
            let message = format!(
                "`{}` may be absent, which would leave the redirection without a file",
                placeholder.name
            );
            return Err(placeholder.error(message, "give it a `default`"));
        }
        let mut names = self.expand_words(std::slice::from_ref(word))?.concat();
        if names.is_empty() {
            names.push(Expansion::unknown());
        }
        for name in &mut names {
            self.number(name);
            self.count_uses(name);
            self.refuse_glued_absence(name)?;
        }
        Ok(names)
    }

    /// What the script has written to the file `name`, if anything.
    pub fn saved(&self, name: &Expansion) -> Option<Stream> {
        if matches!(name.literal(), Some("-" | "/dev/stdin")) {
            return Some(self.stdin.clone());
        }
        self.files.get(&file_key(name)).cloned()
    }

    /// What the file `name` may hold.
    pub fn read_file(&self, name: &Expansion) -> Stream {
        self.saved(name).unwrap_or_else(unknown_output)
    }

    /// Notes that the file `name` may now hold `contents`.
    pub fn write_file(&mut self, name: &Expansion, contents: &[Expansion]) {
        if name.literal() == Some("/dev/null") || self.is_too_large(contents) {
            return;
        }
        let earlier = self.files.remove(&file_key(name)).unwrap_or_default();
        let all = prune([relayed(contents), earlier].concat());
        self.files.insert(file_key(name), all);
    }

    fn define(&mut self, name: &str, body: &Rc<Node>) {
        if self.functions.iter().any(|it| Rc::ptr_eq(&it.body, body)) {
            return;
        }
        self.functions.push(Function {
            name: name.to_owned(),
            body: Rc::clone(body),
            frame: self.frame,
            was_called: false,
            is_running: false,
        });
    }

    /// Follows the function at `index`.
    pub fn call(&mut self, index: usize, arguments: &[Expansion]) -> Compiled<Stream> {
        let function = &mut self.functions[index];
        function.was_called = true;
        function.is_running = true;
        let body = Rc::clone(&function.body);
        let frame = function.frame;
        let output = self.in_frame(frame, |tracer| tracer.run_with(&body, arguments))?;
        self.functions[index].is_running = false;
        Ok(output)
    }

    /// Follows a function or a script that has arguments of its own.
    pub fn run_with(&mut self, body: &Node, arguments: &[Expansion]) -> Compiled<Stream> {
        let outer = self.scope.get(ARGUMENTS);
        let carried = arguments.iter().map(|word| word.carried(Route::Variable));
        self.scope.set(ARGUMENTS, vec![carried.collect()]);
        let output = self.branch(|tracer| tracer.run(body));
        self.scope.set(ARGUMENTS, outer);
        output
    }

    /// A function may be called in a way that was not seen, as through `export -f`.
    fn run_uncalled_functions(&mut self) -> Compiled {
        while let Some(index) = self.functions.iter().position(|it| !it.was_called) {
            self.call(index, &[Expansion::unknown()])?;
        }
        Ok(())
    }
}

/// Spells a file's name so that two mentions of one file are likely to be equal.
fn file_key(name: &Expansion) -> String {
    let mut key = String::new();
    for atom in &name.atoms {
        key += &match atom {
            Atom::Text(text) => text.clone(),
            Atom::Unknown(variable) => format!("${{{variable}}}"),
            Atom::Value(_) => "{{}}".to_owned(),
        };
    }
    key.trim_start_matches("./").to_owned()
}
