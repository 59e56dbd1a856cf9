//! Follows a command line into a program, and into the code and the programs that it runs in turn.

use std::rc::Rc;

use super::Tracer;
use super::phrases::{mark_if_phrase, takes_phrases, without_text_options};
use super::requests::is_form;
use super::walk::is_stdin;
use crate::template::expansion::{Atom, Expansion, edited, merged, output_of, processed};
use crate::template::programs::{Argument, CommandLine, Operands, Program, Role, languages};
use crate::template::shell;
use crate::template::syntax::is_listed;
use crate::template::url::HOLE;
use crate::template::variables::{is_name_character, push_new};

/// Programs that print nothing of their input or of files, but at most parts of their operands.
const PRINT_OPERANDS: &str = "basename cksum chmod date dirname id md5sum nproc rm sha256sum shasum \
    sleep uname wc which whoami";
/// Programs that print parts of their input, in which a value still needs the guards of a URL.
const FILTERS: &str = "cat cut gsed head rev sed sort tac tail tr uniq";
/// Other programs that store nothing of what they are given.
const READ_ONLY: &str = "cat cut diff du egrep fgrep grep head jq ls rg stat tail tr";
/// Words of a launcher after which comes a command, though perhaps not at once.
const LAUNCH_WORDS: &str = "-- exec run -exec -execdir -ok";
const SYSTEM_FOLDERS: [&str; 3] = ["/bin/", "/sbin/", "/usr/"];

/// How a program that a variable names may take code.
const UNKNOWN_INTERPRETER: Program =
    Program::interpreter("", &languages::UNKNOWN, Operands::Script)
        .options(&[(Role::Code, "-c -e -E --command --eval --execute")]);

impl Tracer<'_> {
    /// Follows a command that starts a program, and returns what it prints.
    pub fn launch(&mut self, words: &[Expansion]) -> Expansion {
        let Some((first, arguments)) = words.split_first() else {
            // A wrapper with no command, such as `env`, may print the environment.
            return self.output("", None, &[]);
        };
        let name = program_name(first);
        let arguments = &without_text_options(arguments);
        if !self.frame.is_guessed {
            self.use_program_word(first, &name);
        }
        let program = Program::named(&name);
        self.use_environment(&name, program, arguments);
        self.nested(|tracer| {
            let output = match (name.as_str(), program) {
                ("printf", _) => Some(tracer.printf(arguments)),
                ("echo", _) => {
                    tracer.frame.shell = None;
                    Some(tracer.echo(arguments, None))
                }
                (_, Some(program)) => tracer.known_program(&name, program, arguments),
                (_, None) => {
                    tracer.unknown_program(&name, arguments);
                    None
                }
            };
            output.unwrap_or_else(|| tracer.output(&name, program, arguments))
        })
    }

    /// Records the exported variables that a program may read, so that none is escaped for another.
    fn use_environment(&mut self, name: &str, program: Option<&Program>, words: &[Expansion]) {
        let exported = self
            .scope
            .exported(|variable| match program.map(|it| it.operands) {
                None => !shell::is_builtin(name),
                Some(Operands::Script | Operands::Launcher) => true,
                Some(Operands::Shell | Operands::Command(_)) => false,
                _ => words.iter().any(|it| it.text().contains(variable)),
            });
        self.checker.begin_use(&Expansion::join(&exported));
    }

    /// Returns what a program may print, and records what it may store. Unless more is known of it,
    /// that is any part of its arguments, its stdin, its environment and the files that it is given.
    fn output(
        &mut self,
        name: &str,
        known: Option<&Program>,
        arguments: &[Expansion],
    ) -> Expansion {
        let program = known.unwrap_or(&Program::PLAIN);
        let line = program.read(arguments);
        let stdin = self.stdin();
        if name == "tee" || (name == "cat" && arguments.iter().all(is_stdin)) {
            for file in line.tail() {
                self.send(stdin.clone(), &file);
            }
            self.checker.begin_use(&stdin);
            return stdin.copied();
        }
        if let Some(output) = output_from_arguments(name, arguments, &line) {
            return output;
        }
        let is_filter = is_listed(FILTERS, name);
        let mut given = arguments.to_vec();
        if !(is_filter || is_listed(READ_ONLY, name)) || program.is_interpreter {
            given.extend(self.scope.exported(|_| true));
        }
        if name != "cat" && !shell::is_builtin(name) && !self.frame.is_guessed {
            self.checker.check_phrase(&stdin);
            self.check_environment(name, known, arguments);
        }
        let input = if is_filter { stdin } else { processed([stdin]) };
        let output = edited([input, output_of(given), self.read_files(arguments)]);
        let only_prints = line.operands.is_empty() && !line.has_switch("-o --output");
        let is_read_only =
            is_listed(READ_ONLY, name) || (is_listed("sort uniq", name) && only_prints);
        if !is_read_only && !self.frame.is_guessed {
            self.may_store(arguments, &output);
        }
        output
    }

    /// Refuses a phrase in the environment of a program that may read options or code there. A
    /// variable that its own code names, as in jq's `env.NAME`, is data.
    fn check_environment(
        &mut self,
        name: &str,
        program: Option<&Program>,
        arguments: &[Expansion],
    ) {
        let may_read = |it: &Program| it.is_interpreter || it.operands == Operands::Launcher;
        if is_listed(FILTERS, name) || !program.is_none_or(may_read) {
            return;
        }
        let code = Expansion::join(arguments).text() + &self.stdin().text();
        let is_data = |variable: &str| {
            let mut names = code.split(|c| !is_name_character(c));
            program.is_some_and(|it| it.is_interpreter) && names.any(|it| it == variable)
        };
        let exported = self.scope.exported(|variable| !is_data(variable));
        self.checker.check_phrase(&Expansion::join(&exported));
    }

    fn use_program_word(&mut self, word: &Expansion, name: &str) {
        if let Some(value) = self.checker.free_in(word)
            && (!word.is_whole_value() || (value.unquoted && self.checker.filter(value).is_none()))
        {
            let problem = "would help choose the program to run";
            return self.checker.refuse(value, problem, languages::USE_AN_ENUM);
        }
        let text = word.text();
        let is_builtin = shell::is_builtin(&text);
        let is_installed = (Program::named(name).is_some() && !text.starts_with('.'))
            || SYSTEM_FOLDERS.iter().any(|it| text.starts_with(it));
        let path_is_changed = !self.scope.lists("PATH").is_empty();
        if (text.contains(['/', HOLE]) || path_is_changed) && !is_installed && !is_builtin {
            self.run_file(word, &languages::SHELL);
        }
        if word.literal().is_some_and(|it| !it.is_empty()) && !self.frame.is_remote && !is_builtin {
            push_new(&mut self.checker.findings.programs, &text);
        }
        self.use_operands(word.as_ref(), Role::Other)
    }

    fn unknown_program(&mut self, name: &str, arguments: &[Expansion]) {
        if name.ends_with(HOLE) {
            let line = UNKNOWN_INTERPRETER.read(arguments);
            self.use_arguments(&line.options, &UNKNOWN_INTERPRETER);
            // As in `$SUDO curl …`.
            if arguments.first().and_then(known_row).is_some() {
                self.guess_launch(arguments);
            }
        }
        self.search(arguments, false);
        self.pass_on(arguments, 0);
    }

    /// Follows arguments whose program is not known. The first `forwarded` of the `--`s among them
    /// end the options of a launcher, and not of the program that gets the words.
    pub fn pass_on(&mut self, words: &[Expansion], mut forwarded: usize) {
        let mut options_ended = false;
        for word in words {
            self.use_arguments(&[Argument::operand(word, !options_ended)], &Program::PLAIN);
            if word.literal() == Some("--") {
                options_ended = forwarded == 0;
                forwarded = forwarded.saturating_sub(1);
            } else if !word.has_values() {
                // It may name a program, which has options of its own.
                options_ended = false;
            }
        }
    }

    /// Looks for programs among `words`: for interpreters anywhere, and for the rest straight after
    /// a `--` or anywhere after one of a launcher's [`LAUNCH_WORDS`].
    fn search(&mut self, words: &[Expansion], is_launcher: bool) {
        // The search that made the guess covers these words too.
        if self.frame.is_guessed {
            return;
        }
        let mut may_be_command = false;
        for (position, word) in words.iter().enumerate() {
            let is_named = may_be_command && !matches!(word.atoms[..], [Atom::Unknown(_)]);
            if known_row(word).is_some_and(|program| program.is_interpreter || is_named) {
                self.guess_launch(&words[position..]);
            }
            let text = word.text();
            let follows_launch = may_be_command || is_listed(LAUNCH_WORDS, &text);
            may_be_command = text == "--" || (is_launcher && follows_launch);
        }
    }

    fn guess_launch(&mut self, words: &[Expansion]) {
        self.nested(|tracer| {
            tracer.frame.is_guessed = true;
            tracer.frame.is_remote = true;
            tracer.launch(words);
        });
    }

    /// Follows a program of the table. Returns its output if that is an inner command's.
    fn known_program(
        &mut self,
        name: &str,
        program: &Program,
        words: &[Expansion],
    ) -> Option<Expansion> {
        // tmux takes many commands on one line.
        if name == "tmux"
            && let Some(at) = words.iter().position(|it| it.literal() == Some(";"))
        {
            self.known_program(name, program, &words[..at]);
            return self.nested(|tracer| tracer.known_program(name, program, &words[at + 1..]));
        }
        let start = program.read_until(words, 1);
        let subcommand = start.operands.last().and_then(|it| it.word.literal());
        let row = subcommand.and_then(|word| Program::subcommand(name, word));
        if name == "git" {
            self.code_given_to_git(subcommand.unwrap_or_default(), &start.rest);
        }
        if row.is_some() || program.operands == Operands::Subcommand {
            self.use_arguments(&start.options, program);
            self.use_arguments(&start.operands, program);
            return self.known_program("", row.unwrap_or(&Program::PLAIN), &start.rest);
        }
        if program.operands == Operands::Launcher {
            self.launcher(name, words);
            return None;
        }
        let mut line = program.read(words);
        self.checker.refine_request_roles(&mut line);
        self.use_arguments(&line.options, program);
        match program.operands {
            Operands::Command(after) => {
                let own = after.min(line.operands.len());
                self.use_arguments(&line.operands[..own], program);
                let command = &line.tail()[own..];
                if name == "env" {
                    self.refuse_assignment(command.first());
                }
                return Some(self.launch(command));
            }
            Operands::Shell => return self.shell(name, words, &line),
            Operands::Xargs => self.xargs(&line),
            Operands::Parallel => self.parallel(&line),
            Operands::Each(role) | Operands::CodeThen(role) => {
                if role == Role::MakeArgument {
                    self.run_file(&Expansion::of_text("Makefile"), program.language);
                }
                self.use_arguments(&line.operands, program);
            }
            _ => self.interpreter(name, program, &line),
        }
        None
    }

    /// Refuses a string as the first operand of `env`, which could be `BASH_ENV=…`.
    fn refuse_assignment(&mut self, word: Option<&Expansion>) {
        if let Some(value) = word.and_then(|word| self.checker.free_in(word))
            && !self.checker.bound(value).is_plain()
        {
            let problem = "could set any variable, since `env` reads it as NAME=value";
            self.checker
                .refuse(value, problem, "write the name and the `=` in the command");
        }
    }

    /// Follows the code in `git submodule foreach CODE` and in `git config NAME VALUE`.
    fn code_given_to_git(&mut self, subcommand: &str, words: &[Expansion]) {
        let foreach = words.iter().position(|it| it.literal() == Some("foreach"));
        match (subcommand, foreach, words) {
            ("submodule", Some(at), _) => {
                self.code(&Expansion::join(&words[at + 1..]), &languages::EVAL, None);
            }
            ("config", _, [.., name, value]) if name.prefix().contains('.') => {
                let pair = name.clone().followed_by(&Expansion::of_text("="));
                self.use_operands(&[pair.followed_by(value)], Role::Setting);
            }
            _ => {}
        }
    }

    fn launcher(&mut self, name: &str, words: &[Expansion]) {
        for [option, code] in words.array_windows() {
            if is_listed("npm npx", name) && is_listed("-c --call", &option.text()) {
                self.code(code, &languages::EVAL, None);
            }
        }
        let mut words = words.to_vec();
        if name == "find" {
            let path = output_of(&words);
            let found = Expansion::of_text("./").followed_by(&path);
            words = words.iter().map(|it| filled(it, "{}", &found)).collect();
        }
        self.search(&words, true);
        // `--` ends no options of find.
        self.pass_on(&words, if name == "find" { usize::MAX } else { 1 });
    }

    fn xargs(&mut self, line: &CommandLine) {
        let item = match line.value("-a --arg-file") {
            Some(file) => self.read_file(file),
            None => self.stdin(),
        };
        let item = edited([item]);
        let marker = line.value("-I -J -i --replace").map(Expansion::text);
        let marker = marker.map(|it| if it.is_empty() { "{}".into() } else { it });
        self.launch_with_item(&line.tail(), marker.as_deref(), &item)
    }

    fn parallel(&mut self, line: &CommandLine) {
        let words = line.tail();
        let end = words.iter().position(|it| it.prefix().starts_with(":::"));
        let (command, items) = words.split_at(end.unwrap_or(words.len()));
        self.use_operands(items, Role::Other);
        let mut item = merged(items.iter().filter(|it| it.prefix() != ":::"));
        if items.is_empty() || items.iter().any(|it| it.prefix() == "::::") {
            item = edited([item, self.stdin(), self.read_files(&words)]);
        }
        let code = Expansion::join(command);
        let text = code.text();
        self.code(&code, &languages::PARALLEL, None);
        // parallel quotes an item, but quotes around its place undo that.
        if command.is_empty() || text.contains(['\'', '"']) {
            self.code(&code.followed_by(&item), &languages::PARALLEL, None);
        }
        self.frame.is_guessed = true;
        self.launch_with_item(command, text.contains("{}").then_some("{}"), &item);
    }

    /// Follows `command` with `item` in place of `marker`, or else any number of times at its end.
    fn launch_with_item(&mut self, command: &[Expansion], marker: Option<&str>, item: &Expansion) {
        let words: Vec<_> = match marker {
            _ if command.is_empty() => return,
            Some(marker) => command.iter().map(|it| filled(it, marker, item)).collect(),
            None => [command, &[item.clone(), item.clone()]].concat(),
        };
        self.with_stdin(Expansion::unknown(), |tracer| tracer.launch(&words));
    }

    /// Follows words that have one role, and could be options.
    pub fn use_operands(&mut self, words: &[Expansion], role: Role) {
        for word in words {
            let mut operand = Argument::operand(word, true);
            operand.role = role;
            self.use_arguments(&[operand], &Program::PLAIN);
        }
    }

    /// Follows some arguments of `program`.
    pub fn use_arguments(&mut self, arguments: &[Argument], program: &Program) {
        for argument in arguments {
            let word = &argument.word;
            self.checker.check_argument(argument, program);
            match argument.role {
                Role::Code => {
                    self.code(word, program.language, None);
                }
                Role::CodeFile => self.run_file(word, program.language),
                Role::OptionsFile => self.run_file(word, &languages::SETTING),
                Role::Environment => {
                    let (name, _) = word.prefix().split_once('=').unwrap_or_default();
                    self.scope.add_attribute(name, 'x');
                    self.assign_words(name, vec![word.after(name.len() + 1)]);
                }
                Role::Header | Role::BodyOrFile if word.prefix().starts_with('@') => {
                    let text = self.read_file(&word.after(1));
                    self.checker.check_request_file(&text, argument.role);
                    if is_stdin(&word.after(1)) && is_form(&text.text()) {
                        Rc::make_mut(&mut self.frame.stdin).set_in_phrase(false);
                    }
                }
                _ => {}
            }
            // The words of a guessed program are checked as those of the launcher too.
            if !self.frame.is_guessed && !takes_phrases(argument) {
                self.checker.check_phrase(word);
            }
        }
    }
}

/// Returns the output of a program that prints nothing of its stdin or of what files hold.
fn output_from_arguments(
    name: &str,
    arguments: &[Expansion],
    line: &CommandLine,
) -> Option<Expansion> {
    let operands = line.tail();
    let is_absolute = (name == "realpath" && line.options.is_empty())
        || (name == "readlink" && line.has_switch("-f"));
    let printed = output_of(arguments);
    Some(match name {
        _ if is_absolute => Expansion::of_text("/").followed_by(&printed),
        "expr" => edited(arguments),
        "mktemp" if !printed.has_values() => Expansion::of_text("/mktemp"),
        "grep" if line.has_switch("-c --count") => {
            // Beside the counts, it prints the names of files if there are several.
            let patterns = usize::from(line.value("-e --regexp").is_none());
            let files = operands.get(patterns..).filter(|files| files.len() > 1);
            output_of(files.unwrap_or_default())
        }
        "date" => output_of(operands),
        _ if is_listed(PRINT_OPERANDS, name) => printed,
        _ => return None,
    })
}

/// Puts `item` in place of each `marker`, as xargs and find do.
fn filled(word: &Expansion, marker: &str, item: &Expansion) -> Expansion {
    let mut filled = word.replace(marker, item);
    if filled != *word {
        mark_if_phrase(&mut filled);
    }
    filled
}

/// Returns the name of the program that `word` names, which for a variable is a guess.
fn program_name(word: &Expansion) -> String {
    let guess = match &word.atoms[..] {
        [Atom::Unknown(variable)] => Program::guess_name(variable),
        _ => None,
    };
    guess.unwrap_or_else(|| word.program())
}

fn known_row(word: &Expansion) -> Option<&'static Program> {
    Program::named(&program_name(word))
}
