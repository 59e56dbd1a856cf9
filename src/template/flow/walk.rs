//! Walks a script's commands, pipes, redirections and functions.

use std::rc::Rc;

use super::Tracer;
use super::files::DESCRIPTOR;
use super::scope::arguments_of;
use crate::template::expansion::{Expansion, edited, merged, output_of};
use crate::template::shell::{Command, Node, Redirect, Word};
use crate::template::syntax::is_listed;

/// Programs that succeed whatever their input says.
const HIDE_FAILURE: &str = "cat column cut fmt fold head less more nl rev sed sort sponge tac tail \
    tee tr ts uniq wc";
/// Programs whose own failure is not what a check is about, when they begin a pipeline.
const ONLY_PRINT: &str = "cat echo grep head printf tail";
/// The variable that stands for what traps print.
pub const TRAP_OUTPUT: &str = "(traps)";

impl Tracer<'_> {
    /// Follows one node, and returns what it prints.
    pub fn run(&mut self, node: &Node) -> Expansion {
        let mut output = Expansion::default();
        match node {
            Node::Command(command) => output = self.run_with_examples(command),
            Node::Sequence(nodes) => {
                for node in nodes {
                    if self.shifts_exactly(node) {
                        continue;
                    }
                    output.append(&self.run(node));
                    // A command may have read part of stdin, so what is left begins anywhere.
                    if is_listed("dd head read", node.program()) {
                        self.frame.stdin = edited([self.stdin()]).into();
                    }
                }
            }
            Node::Pipeline(stages) => output = self.with_examples(|it| it.pipeline(stages)),
            Node::Optional(body) => {
                output = self.nested(|tracer| {
                    tracer.frame.is_optional = true;
                    merged([tracer.run(body), Expansion::default()])
                });
            }
            Node::Redirected(body, redirects) => {
                output = self.redirected(redirects, |tracer| tracer.run(body));
            }
            Node::Each(name, words) => {
                for item in self.expand_words(words) {
                    self.checker.refuse_absent_part(&item);
                    self.assign_words(name, vec![item]);
                }
            }
            Node::Comparison(words) => self.comparison(words),
            Node::Arithmetic(expression) => self.arithmetic(expression),
            Node::Function(name, body) => {
                let definition = (Rc::clone(body), self.frame.is_inner);
                let definitions = self.functions.entry(name.clone()).or_default();
                if !definitions.contains(&definition) {
                    definitions.push(definition);
                    self.scope.changes += 1;
                }
            }
            Node::Empty => {}
        }
        output
    }

    /// Follows a command whose first word has expanded to `words`.
    pub fn run_command(&mut self, command: &Command, mut words: Vec<Expansion>) -> Expansion {
        let mut written = Vec::from_iter(command.words.iter().skip(1));
        // `set -- "$@" more` only adds to the arguments.
        if command.name() == "set" && self.omits_own_words(&self.frame.set_variable.clone()) {
            written.retain(|word| !word.is_all_of("@"));
        }
        words.extend(self.expand_words(written));
        self.declare(command);
        self.redirected(&command.redirects, |it| it.run_words(command, &words))
    }

    /// Drops arguments, if `node` is a `shift` that is sure to run and drops known ones.
    fn shifts_exactly(&mut self, node: &Node) -> bool {
        let Node::Command(command) = node else {
            return false;
        };
        let count = match (command.name(), &command.words[..]) {
            ("shift", [_]) => Some(1),
            ("shift", [_, count]) => count.literal().and_then(|it| it.parse().ok()),
            _ => None,
        };
        let arguments = self.frame.arguments.clone();
        if let Some((dropped, rest)) = count.and_then(|count| arguments.split_at_checked(count))
            && self.depth == self.frame.top_depth
            && !self.has_set()
            && !dropped.iter().any(|word| self.checker.is_list(word))
        {
            self.frame.arguments = rest.into();
            return true;
        }
        false
    }

    /// Follows a stage of a pipeline or a `$(…)`, into which traps also print after `set -E`.
    pub fn subshell(&mut self, body: &Node, stdin: Expansion) -> Expansion {
        let output = self.with_stdin(stdin, |tracer| tracer.run(body));
        let traps = merged(self.scope.get(TRAP_OUTPUT));
        if self.scope.has_attribute("*", 'E') && traps.has_values() {
            return merged([output, traps]);
        }
        output
    }

    fn pipeline(&mut self, stages: &[Node]) -> Expansion {
        let only_prints = |name| is_listed(ONLY_PRINT, name) || is_listed(HIDE_FAILURE, name);
        let has_check = !stages.iter().map(Node::program).all(only_prints);
        let last = stages.last().map_or("", Node::program);
        let needs_status = has_check && !self.has_pipefail && !self.frame.is_captured;
        if needs_status && is_listed(HIDE_FAILURE, last) {
            self.checker.findings.hides_failure = Some(last.to_owned());
        }
        self.checker.findings.has_pipeline = true;
        let mut stream = self.stdin();
        for stage in stages {
            stream = self.subshell(stage, stream);
        }
        stream
    }

    pub fn stdin(&self) -> Expansion {
        Expansion::clone(&self.frame.stdin)
    }

    fn redirected(
        &mut self,
        redirects: &[Redirect],
        body: impl FnOnce(&mut Self) -> Expansion,
    ) -> Expansion {
        let mut stdin = self.stdin();
        let mut output_file = Expansion::of_text("&1");
        let mut error_files = Vec::new();
        for redirect in redirects {
            let input = match redirect {
                Redirect::Feed { text, .. } => {
                    let mut text = self.document(text.get().unwrap_or(&Word::default()));
                    if text.text().ends_with('\n') && text.only_value().is_none() {
                        text.set_in_phrase(true);
                    }
                    text
                }
                Redirect::Read { word, .. } => {
                    let name = self.file_name(word);
                    self.read_file(&name)
                }
                Redirect::Write {
                    word,
                    stdout,
                    stderr,
                } => {
                    let mut name = self.file_name(word);
                    if is_listed("&1 /dev/stdout /dev/fd/1", &name.text()) {
                        name = output_file.clone();
                    }
                    error_files.extend(stderr.then(|| name.clone()));
                    if *stdout {
                        output_file = name;
                    }
                    continue;
                }
            };
            if redirect.replaces_stdin() {
                stdin = input;
            } else {
                self.write_file(&Expansion::of_text(DESCRIPTOR), &input);
            }
        }
        let first_given = self.given.len();
        let printed = self.with_stdin(stdin, body);
        let mut output = self.send(printed, &output_file);
        for file in &error_files {
            // An error message may quote anything that the commands were given.
            let given = Expansion::holding(self.given[first_given..].iter().copied());
            let errors = self.send(output_of([given]), file);
            if errors.has_values() {
                output = merged([output, errors]);
            }
        }
        output
    }

    /// Sends `text` to `file`, and returns what of it reaches stdout.
    pub fn send(&mut self, text: Expansion, file: &Expansion) -> Expansion {
        if file.literal() == Some("&1") {
            return text;
        }
        if !is_listed("&2 &- /dev/null /dev/stderr /dev/tty", &file.text()) {
            self.write_file(file, &text);
        }
        Expansion::default()
    }

    /// Expands the text of a here-document, or of the tool's `stdin`.
    pub fn document(&mut self, word: &Word) -> Expansion {
        let text = self.expand_text(word);
        self.given.extend(text.values());
        self.checker.check_text(&text);
        self.checker.guard_inner_words(&text);
        text
    }

    fn file_name(&mut self, word: &Word) -> Expansion {
        let name = Expansion::join(&self.expand_words([word]));
        self.given.extend(name.values());
        self.checker.check_redirection(&name, word.quoted);
        name
    }

    pub fn read_file(&self, name: &Expansion) -> Expansion {
        if is_stdin(name) {
            return self.stdin();
        }
        self.read_files(name.as_ref())
    }

    /// Follows each definition of the function `name`, and returns what it prints.
    pub fn call(&mut self, name: &str, arguments: &[Expansion]) -> Expansion {
        self.called.insert(name.to_owned());
        if !self.in_progress.insert(name.to_owned()) {
            // The call in progress stands for this one too, as if it had set and shifted these.
            let variable = arguments_of(name);
            self.scope.assign(&variable, vec![merged(arguments)], false);
            self.scope.add_attribute(&variable, 's');
            return edited(arguments);
        }
        let mut outputs = Vec::new();
        for (body, is_inner) in self.functions[name].clone() {
            outputs.push(self.nested(|tracer| {
                tracer.frame.is_inner = is_inner;
                tracer.set_arguments(name, arguments);
                tracer.run(&body)
            }));
        }
        self.in_progress.remove(name);
        merged(outputs)
    }

    /// Enters a function or an inner script.
    pub fn set_arguments(&mut self, function: &str, words: &[Expansion]) {
        self.frame.top_depth = self.depth + 1;
        self.frame.set_variable = arguments_of(function).into();
        self.frame.arguments = words.iter().map(Expansion::copied).collect();
    }
}

pub fn is_stdin(name: &Expansion) -> bool {
    is_listed("- &0 /dev/stdin /dev/fd/0 /proc/self/fd/0", &name.text())
}
