//! Walks a script's commands, pipes and redirections.

use std::rc::Rc;

use super::files::DESCRIPTOR;
use super::{Function, Tracer};
use crate::template::expansion::{Expansion, Route, merged, summary};
use crate::template::shell::{Node, Redirect, Word};
use crate::template::syntax::is_listed;

/// Programs that succeed whatever their input says.
const HIDE_FAILURE: &str = "cat column cut fmt fold head less more nl rev sed sort sponge tac tail \
    tee tr ts uniq wc";
/// Programs whose own failure is not what a check is about, when they begin a pipeline.
const ONLY_PRINT: &str = "cat echo grep head printf tail";
/// The variable that stands for what traps print.
pub const TRAP_OUTPUT: &str = "trap output";

/// Where a redirection sends output.
#[derive(Clone)]
enum Target {
    Stdout,
    File(Expansion),
    Discarded,
}

impl Tracer<'_> {
    /// Follows one node, and returns what it prints.
    pub fn run(&mut self, node: &Node) -> Expansion {
        let mut output = Expansion::default();
        match node {
            Node::Command(command) => {
                // `set -- "$@" more` only adds to the arguments.
                let is_new = |word: &&Word| command.name() != "set" || !word.is_all_of("@");
                let words = self.expand_words(command.words.iter().filter(is_new));
                self.declare(command);
                output = self.redirected(&command.redirects, |it| it.run_words(command, words));
            }
            Node::Sequence(nodes) => {
                for node in nodes {
                    output.append(&self.run(node));
                    // A command may have read part of stdin, so what is left begins anywhere.
                    if is_listed("dd head read", node.program()) {
                        self.frame.stdin = summary([self.stdin()], Route::Edited).into();
                    }
                }
            }
            Node::Pipeline(stages) => output = self.pipeline(stages),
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
                    self.store(name, vec![item.carried(Route::Variable)]);
                }
            }
            Node::Comparison(words) => self.comparison(words),
            Node::Arithmetic(expression) => self.arithmetic(expression),
            Node::Function(name, body) => self.define(name, body),
            Node::Empty => {}
        }
        output
    }

    /// Follows a stage of a pipeline or a `$(…)`, into which traps also print after `set -E`.
    pub fn subshell(&mut self, body: &Node, stdin: Expansion) -> Expansion {
        let output = self.with_stdin(stdin, |tracer| tracer.run(body));
        let traps = self.scope.get(TRAP_OUTPUT);
        if self.scope.has_attribute("*", 'E') && traps.iter().any(Expansion::has_values) {
            return merged([output, merged(traps)]);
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
        let descriptor = Expansion::of_text(DESCRIPTOR);
        let mut stdin = self.stdin();
        let mut stdout = Target::Stdout;
        let mut stderr = Vec::new();
        for redirect in redirects {
            match redirect {
                Redirect::Feed { text, is_stdin } => {
                    let mut text = self.document(text.get().unwrap_or(&Word::default()));
                    if text.text().ends_with('\n') && text.only_value().is_none() {
                        text.set_in_phrase(true);
                    }
                    if *is_stdin {
                        stdin = text;
                    } else {
                        self.files.write(&descriptor, &text);
                    }
                }
                Redirect::Read(word) => {
                    let name = self.file_name(word);
                    stdin = self.read_file(&name);
                }
                Redirect::Descriptor { word, is_stdin } => {
                    let name = self.file_name(word);
                    let text = self.read_file(&name);
                    self.files.write(&descriptor, &text);
                    if *is_stdin {
                        stdin = self.read_file(&descriptor);
                    }
                }
                Redirect::Write {
                    word,
                    stdout: moves_stdout,
                    stderr: moves_stderr,
                } => {
                    let target = target(self.file_name(word), &stdout);
                    if *moves_stderr {
                        stderr.push(target.clone());
                    }
                    if *moves_stdout {
                        stdout = target;
                    }
                }
            }
        }
        let first_use = self.checker.uses.len();
        let printed = self.with_stdin(stdin, body);
        let mut output = self.send(printed, &stdout);
        for target in &stderr {
            // An error message may quote anything that the commands were given.
            let given = Expansion::holding(self.checker.uses[first_use..].iter().copied());
            let errors = self.send(summary([&given], Route::Output), target);
            if errors.has_values() {
                output = merged([output, errors]);
            }
        }
        output
    }

    /// Sends `text` to `target`, and returns what of it reaches stdout.
    fn send(&mut self, text: Expansion, target: &Target) -> Expansion {
        match target {
            Target::Stdout => return text,
            Target::File(name) => self.files.write(name, &text),
            Target::Discarded => {}
        }
        Expansion::default()
    }

    /// Expands the text of a here-document, or of the tool's `stdin`.
    pub fn document(&mut self, word: &Word) -> Expansion {
        let mut text = self.expand_text(word);
        self.checker.register_uses(&mut text);
        self.checker.check_text(&text);
        self.checker.guard_inner_words(&text);
        text
    }

    fn file_name(&mut self, word: &Word) -> Expansion {
        let mut name = Expansion::join(&self.expand_words(std::slice::from_ref(word)));
        self.checker.check_redirection(&mut name, word.quoted);
        name
    }

    pub fn read_file(&self, name: &Expansion) -> Expansion {
        if is_stdin(name) {
            return self.stdin();
        }
        self.files.read(name.as_ref())
    }

    fn define(&mut self, name: &str, body: &Rc<Node>) {
        let definitions = self.functions.entry(name.to_owned()).or_default();
        // An inner script is scanned anew on each walk, so its bodies differ only in address.
        let text = format!("{body:?}");
        if !definitions
            .iter()
            .any(|it| format!("{:?}", it.body) == text)
        {
            self.scope.changes += 1;
            definitions.push(Function {
                body: Rc::clone(body),
                frame: self.frame.clone(),
                was_called: false,
                active_calls: 0,
            });
        }
    }

    /// Follows each definition of the function `name`, and returns what it prints.
    pub fn call(&mut self, name: &str, arguments: &[Expansion]) -> Expansion {
        let mut outputs = Vec::new();
        let mut index = 0;
        while let Some(function) = self.function(name, index) {
            index += 1;
            if function.active_calls > 0 {
                // The call in progress stands for this one too.
                self.store(&arguments_of(name), vec![merged(arguments)]);
                self.scope.add_attribute(&arguments_of(name), 's');
                outputs.push(summary(arguments, Route::Edited));
                continue;
            }
            function.was_called = true;
            function.active_calls += 1;
            let body = Rc::clone(&function.body);
            let defined_in = function.frame.clone();
            outputs.push(self.nested(|tracer| {
                tracer.frame.is_inner = defined_in.is_inner;
                tracer.frame.shell = defined_in.shell;
                tracer.set_arguments(name, arguments);
                tracer.run(&body)
            }));
            if let Some(function) = self.function(name, index - 1) {
                function.active_calls -= 1;
            }
        }
        merged(outputs)
    }

    fn function(&mut self, name: &str, index: usize) -> Option<&mut Function> {
        self.functions.get_mut(name)?.get_mut(index)
    }

    /// Enters a function or an inner script.
    pub fn set_arguments(&mut self, function: &str, words: &[Expansion]) {
        self.frame.function = function.into();
        self.frame.arguments = words.iter().map(|it| it.carried(Route::Variable)).collect();
    }
}

/// Names the variable that has what `set` gives a function's arguments. It has the attribute `s`
/// if their positions are not known, as after `shift`.
pub fn arguments_of(function: &str) -> String {
    format!("@{function}")
}

/// Returns where a redirection to `name` leads, while stdout leads to `stdout`.
fn target(name: Expansion, stdout: &Target) -> Target {
    if is_listed("&1 /dev/stdout /dev/fd/1", &name.text()) {
        return stdout.clone();
    }
    if is_listed("&2 &- /dev/null /dev/stderr /dev/tty", &name.text()) {
        return Target::Discarded;
    }
    Target::File(name)
}

pub fn is_stdin(name: &Expansion) -> bool {
    is_listed("- &0 /dev/stdin /dev/fd/0 /proc/self/fd/0", &name.text())
}
