//! Follows a command line into a program, and into the programs that it starts in turn.

use super::printing::Printer;
use super::scope::{Stream, Words, prune};
use super::tracer::{Frame, Tracer, relayed, unknown_output};
use crate::template::error::Compiled;
use crate::template::expansion::{Atom, Expansion, Route};
use crate::template::programs::{
    Argument, CommandLine, Operands, Output, Program, Role, languages,
};
use crate::template::shell::is_builtin;
use crate::template::syntax::is_listed;
use crate::template::url::HOLE;
use crate::template::variables::push_new;

/// Words of a launcher after which comes a command, though perhaps not at once.
const LAUNCH_WORDS: &str = "-- exec run -exec -execdir -ok";

/// How a program that a variable names may take code.
const UNKNOWN_INTERPRETER: Program = Program {
    code_options: "-c -e -E --command --eval --execute",
    ..Program::interpreter(&languages::UNKNOWN)
};

impl Tracer<'_> {
    /// Follows a program and its arguments, and returns what it prints.
    pub fn launch(&mut self, words: &[Expansion]) -> Compiled<Stream> {
        let Some((first, arguments)) = words.split_first() else {
            return Ok(unknown_output());
        };
        self.use_program_word(first)?;
        if let Some(script) = self.saved(first) {
            self.run_saved_script(script, words)?;
        }
        let name = program_name(first);
        self.step(|tracer| match (name.as_str(), Program::named(&name)) {
            ("echo", _) => tracer.echo(arguments, Printer::Program),
            ("printf", _) => tracer.printf(arguments),
            (_, Some(program)) => tracer.known_program(&name, program, arguments),
            (_, None) => tracer.unknown_program(&name, arguments),
        })
    }

    fn use_program_word(&mut self, word: &Expansion) -> Compiled {
        if self.frame.is_guessed {
            return Ok(());
        }
        if let Some(value) = self.free_in(word)
            && word.atoms.len() > 1
        {
            let advice = "list the choices in an `enum`";
            return Err(self.refuse(value, "would help choose the program to run", advice));
        }
        if let Some(name) = word.literal()
            && !name.is_empty()
            && !self.frame.is_elsewhere
            && !is_builtin(name)
            && self.saved(word).is_none()
        {
            push_new(&mut self.findings.programs, name);
        }
        self.use_operands(std::slice::from_ref(word), Role::Other)
    }

    fn unknown_program(&mut self, name: &str, arguments: &[Expansion]) -> Compiled<Stream> {
        if !is_builtin(name) {
            self.share_environment(|_| true);
        }
        self.pass_on(arguments, 0)?;
        if name.ends_with(HOLE) {
            let line = UNKNOWN_INTERPRETER.read(arguments);
            self.use_arguments(&line.options, &UNKNOWN_INTERPRETER)?;
            // As in `$SUDO curl …`.
            self.guess_launch(arguments)?;
        }
        self.search(arguments, |earlier| {
            earlier.last().and_then(Expansion::literal) == Some("--")
        })?;
        Ok(unknown_output())
    }

    /// Follows arguments whose program is not known. The first `forwarded` of the `--`s among them
    /// end the options of a launcher, and not of the program that gets the words.
    pub fn pass_on(&mut self, words: &[Expansion], mut forwarded: usize) -> Compiled {
        let mut options_ended = false;
        for word in words {
            self.use_argument(&Argument::operand(word, !options_ended), &Program::PLAIN)?;
            if word.literal() == Some("--") {
                options_ended = forwarded == 0;
                forwarded = forwarded.saturating_sub(1);
            } else if !word.has_values() {
                // It may name a program, which has options of its own.
                options_ended = false;
            }
        }
        Ok(())
    }

    /// Looks for programs among `words`: for interpreters anywhere, and for the rest where
    /// `is_command`, given the earlier words, says that one may stand.
    fn search(&mut self, words: &[Expansion], is_command: fn(&[Expansion]) -> bool) -> Compiled {
        // The search that made the guess covers these words too.
        if self.frame.is_guessed {
            return Ok(());
        }
        for (position, word) in words.iter().enumerate() {
            let name = match word.atoms[..] {
                // As an argument, `$FILE` is no sign of the program `file`.
                [Atom::Unknown(_)] if !is_interpreter(&program_name(word)) => continue,
                _ => program_name(word),
            };
            if is_interpreter(&name) || is_command(&words[..position]) {
                self.guess_launch(&words[position..])?;
            }
        }
        Ok(())
    }

    fn guess_launch(&mut self, words: &[Expansion]) -> Compiled {
        if words
            .first()
            .is_some_and(|first| Program::named(&program_name(first)).is_some())
        {
            let frame = Frame {
                is_guessed: true,
                is_elsewhere: true,
                ..self.frame
            };
            self.in_frame(frame, |tracer| tracer.launch(words))?;
        }
        Ok(())
    }

    fn known_program(
        &mut self,
        name: &str,
        program: &Program,
        words: &[Expansion],
    ) -> Compiled<Stream> {
        // tmux takes many commands on one line.
        if name == "tmux"
            && let Some(at) = words.iter().position(|word| word.literal() == Some(";"))
        {
            self.known_program(name, program, &words[..at])?;
            return self.step(|tracer| tracer.known_program(name, program, &words[at + 1..]));
        }
        let start = program.read_until(words, 1);
        let subcommand = start
            .operands
            .first()
            .and_then(|first| first.word.literal());
        if let Some(row) = subcommand.and_then(|word| Program::subcommand(name, word)) {
            self.use_arguments(&start.options, program)?;
            return self.command_line(name, row, &start.rest);
        }
        self.command_line(name, program, words)
    }

    fn command_line(
        &mut self,
        name: &str,
        program: &Program,
        words: &[Expansion],
    ) -> Compiled<Stream> {
        let mut line = program.read(words);
        Self::note_body_type(&mut line);
        match program.operands {
            Operands::Script | Operands::Launcher => self.share_environment(|_| true),
            Operands::Shell | Operands::Command { .. } => {}
            _ => self.share_environment(|name| words.iter().any(|it| it.text().contains(name))),
        }
        if program.operands == Operands::Launcher {
            // `--` ends no options of find.
            self.pass_on(words, if name == "find" { usize::MAX } else { 1 })?;
            self.search(words, |earlier| {
                let mut literals = earlier.iter().filter_map(Expansion::literal);
                literals.any(|word| is_listed(LAUNCH_WORDS, word))
            })?;
            return Ok(unknown_output());
        }
        self.use_arguments(&line.options, program)?;
        match program.operands {
            Operands::Command { after } => {
                let (own, inner) = line.operands.split_at(after.min(line.operands.len()));
                self.use_arguments(own, program)?;
                let inner = inner.iter().map(|operand| &operand.word).chain(&line.rest);
                self.launch(&inner.cloned().collect::<Words>())
            }
            Operands::Xargs => self.xargs(&line),
            Operands::Parallel => self.parallel(&line),
            Operands::Subcommand => {
                self.use_arguments(&line.operands, program)?;
                self.command_line(name, &Program::PLAIN, &line.rest)
            }
            Operands::Each(role) => self.operands(program, &line.operands, role),
            Operands::FirstThen(first_role, role) => {
                // HTTPie takes a method before the URL.
                let start = line
                    .operands
                    .iter()
                    .take_while(|it| self.is_method(&it.word))
                    .count();
                let (first, rest) = line.operands.split_at(line.operands.len().min(start + 1));
                self.operands(program, &first[..start], Role::Data)?;
                self.operands(program, &first[start..], first_role)?;
                self.operands(program, rest, role)
            }
            _ => self.interpreter(name, program, line),
        }
    }

    /// Follows operands that all have one role, and returns what `program` prints of them.
    pub fn operands(
        &mut self,
        program: &Program,
        operands: &[Argument],
        role: Role,
    ) -> Compiled<Stream> {
        let mut words = Words::new();
        for operand in operands {
            self.use_argument(
                &Argument {
                    role,
                    ..operand.clone()
                },
                program,
            )?;
            words.push(operand.word.clone());
        }
        let output = match program.output {
            Output::Unknown => return Ok(unknown_output()),
            Output::Operands => words
                .into_iter()
                .take(1)
                .filter(Expansion::has_values)
                .collect(),
            Output::Input if role == Role::Data && !words.is_empty() => {
                words.iter().flat_map(|name| self.read_file(name)).collect()
            }
            Output::Input => self.stdin.clone(),
            Output::Copy => {
                let stdin = self.stdin.clone();
                for name in &words {
                    self.write_file(name, &stdin);
                }
                stdin
            }
        };
        if output.is_empty() {
            return Ok(unknown_output());
        }
        Ok(prune(relayed(&output)))
    }

    fn xargs(&mut self, line: &CommandLine) -> Compiled<Stream> {
        let route = if line.has_switch('0', "--null") {
            Route::Output
        } else {
            Route::Split
        };
        let items = self.stdin_items(route);
        let marker = line.value("-I -J -i --replace").map(Expansion::text);
        let marker = marker.map(|marker| {
            if marker.is_empty() {
                "{}".into()
            } else {
                marker
            }
        });
        let command = line.tail();
        if command.is_empty() {
            return Ok(items);
        }
        self.launch_for_each(&command, marker.as_deref(), &items)
    }

    fn parallel(&mut self, line: &CommandLine) -> Compiled<Stream> {
        let words = line.tail();
        let is_separator = |word: &Expansion| word.prefix().starts_with(":::");
        let end = words.iter().position(is_separator).unwrap_or(words.len());
        let (command, listed) = words.split_at(end);
        let mut items = listed.to_vec();
        items.retain(|word| !is_separator(word));
        self.use_operands(&items, Role::Other)?;
        if listed.is_empty() {
            items = self.stdin_items(Route::Split);
        }
        if command.is_empty() {
            return self.code_stream(items, &languages::PARALLEL, None);
        }
        let code = Expansion::join(command);
        self.code(&code, &languages::PARALLEL, None)?;
        let text = code.text();
        // parallel quotes an item, but quotes around its place undo that.
        if text.contains("{}") && text.contains(['\'', '"']) {
            for item in items.iter().filter(|item| item.has_values()) {
                self.code_stream(
                    vec![replaced(&code, "{}", item)],
                    &languages::PARALLEL,
                    None,
                )?;
            }
        }
        let frame = Frame {
            is_guessed: true,
            ..self.frame
        };
        let marker = text.contains("{}").then_some("{}");
        self.in_frame(frame, |tracer| {
            tracer.launch_for_each(command, marker, &relayed(&items))
        })
    }

    /// The lines of stdin that have values, and one that stands for the others.
    fn stdin_items(&self, route: Route) -> Vec<Expansion> {
        let mut items = vec![Expansion::unknown()];
        for line in self.stdin.iter().flat_map(|text| text.split("\n")) {
            if line.has_values() {
                items.push(line.carried(route));
            }
        }
        prune(items)
    }

    /// Follows `command` once for each item, which replaces `marker` or else goes at the end.
    fn launch_for_each(
        &mut self,
        command: &[Expansion],
        marker: Option<&str>,
        items: &[Expansion],
    ) -> Compiled<Stream> {
        let mut output = Stream::new();
        for item in items {
            let mut item = item.clone();
            self.number(&mut item);
            let words: Words = match marker {
                Some(marker) => command
                    .iter()
                    .map(|word| replaced(word, marker, &item))
                    .collect(),
                None => [command, &item.fields()].concat(),
            };
            output.extend(self.with_stdin(unknown_output(), |tracer| tracer.launch(&words))?);
        }
        output.extend(unknown_output());
        Ok(prune(output))
    }

    /// Notes that a program may read the exported variables that are `wanted`, as they are.
    fn share_environment(&mut self, wanted: impl Fn(&str) -> bool) {
        let names = self.exported.iter().filter(|name| wanted(name));
        let words: Words = names
            .flat_map(|name| self.scope.get(name))
            .flatten()
            .collect();
        for mut word in words {
            self.number(&mut word);
            self.count_uses(&word);
        }
    }
}

/// The name of the program that `word` names, which for a variable is a guess.
fn program_name(word: &Expansion) -> String {
    let guess = match &word.atoms[..] {
        [Atom::Unknown(variable)] => Program::guess_name(variable),
        _ => None,
    };
    guess.unwrap_or_else(|| word.program())
}

fn is_interpreter(name: &str) -> bool {
    Program::named(name).is_some_and(|program| program.is_interpreter)
}

fn replaced(word: &Expansion, marker: &str, item: &Expansion) -> Expansion {
    if !word.text().contains(marker) {
        return word.clone();
    }
    let mut replaced = Expansion::default();
    for (position, stretch) in word.split(marker).iter().enumerate() {
        if position > 0 {
            replaced.append(item);
        }
        replaced.append(stretch);
    }
    replaced
}
