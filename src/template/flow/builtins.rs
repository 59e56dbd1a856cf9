//! Follows one command line into a function or a builtin.

use super::Tracer;
use super::files::DESCRIPTOR;
use super::walk::TRAP_OUTPUT;
use crate::template::expansion::{Expansion, edited, merged, output_of};
use crate::template::programs::{Operands, Program, Role, languages};
use crate::template::shell::{Assigned, Command, Redirect, SIMPLIFY, Word};
use crate::template::syntax::is_listed;
use crate::template::variables::is_name;

/// The operators of `[[ … ]]` that evaluate their operands.
const EVALUATING_OPERATORS: &str = "-eq -ne -lt -le -gt -ge -v";
/// Builtins that run or redefine commands in ways that are not followed.
const UNSUPPORTED: &str = "alias bind compgen complete coproc enable fc";

const EXEC: Program = Program::new("", Operands::Command(0)).options(&[(Role::Data, "-a")]);
const READ: Program = Program::PLAIN.options(&[(Role::Data, "-d -i -n -N -p -t -u")]);
const MAPFILE: Program = Program::PLAIN.options(&[(Role::Data, "-c -C -d -n -O -s -u")]);
const SET: Program = Program::new("", Operands::Shell).options(&[(Role::Data, "-o +o")]);

impl Tracer<'_> {
    /// Follows `words`, which `command` has expanded to.
    pub fn run_words(&mut self, command: &Command, words: &[Expansion]) -> Expansion {
        self.given.extend(words.iter().flat_map(Expansion::values));
        self.checker.refuse_absent_words(words);
        let has_input = command.redirects.iter().any(Redirect::replaces_stdin);
        let (name, arguments) = match words.split_first() {
            Some((first, arguments)) => (first.literal().unwrap_or_default(), arguments),
            // `$(<file)` prints the file.
            None if has_input => return self.stdin(),
            None => return Expansion::default(),
        };
        if self.functions.contains_key(name) {
            return self.call(name, arguments);
        }
        // In a message or a test, an absent input is simply empty.
        if !is_listed("echo printf [ test", name) {
            for word in words {
                self.checker.refuse_absent_part(word);
            }
        }
        let output = match self.frame.shell {
            None => self.launch(words),
            Some(_) if command.name() == "echo" => self.echo(arguments, command.echo_offset()),
            Some(_) => self.builtin(words),
        };
        let is_bare_exec = words
            .iter()
            .all(|it| is_listed("-- builtin command exec", &it.text()));
        if is_bare_exec && has_input {
            let advice = "redirect a loop or a group instead: { …; } < file";
            self.checker.refuse_unsupported("exec <", advice);
        }
        // Without names to act on, `set` and `declare` print every variable. What a bare `exec`
        // redirects gets all later output.
        let are_options = arguments.iter().all(|it| it.prefix().starts_with('-'));
        let lists = are_options || arguments[0].prefix() == "-p";
        let prints_all = command.declares() && command.assignments.is_empty() && lists;
        if prints_all || is_bare_exec || words == [Expansion::of_text("set")] {
            return self.checker.any_value.clone();
        }
        output
    }

    fn builtin(&mut self, words: &[Expansion]) -> Expansion {
        let Some((first, arguments)) = words.split_first() else {
            return Expansion::default();
        };
        let name = first.literal().unwrap_or_default();
        if let Some(syntax) = unsupported_syntax(name, arguments) {
            self.checker.refuse_unsupported(&syntax, SIMPLIFY);
            return Expansion::default();
        }
        match name {
            "echo" => return self.echo(arguments, None),
            "command" | "builtin" | "exec" => {
                let line = EXEC.read(arguments);
                self.use_arguments(&line.options, &EXEC);
                if !line.has_switch("-v -V") {
                    return self.nested(|tracer| tracer.builtin(&line.tail()));
                }
                self.use_operands(&line.tail(), Role::Data);
                return output_of(arguments);
            }
            "eval" => return self.eval(&Expansion::join(arguments)),
            "." | "source" if !arguments.is_empty() => {
                self.use_operands(arguments, Role::Data);
                self.run_file(&arguments[0], &languages::EVAL);
                return self.checker.any_value.clone();
            }
            "export" | "declare" | "typeset" | "local" | "readonly" | "unset" => {
                let place = format!("`{name}`");
                self.checker.refuse_as_expression(arguments, &place);
                for word in arguments {
                    let parts = word.split(if word.text().contains('[') { "[" } else { "=" });
                    self.refuse_evaluated(&parts[1..], &place);
                }
            }
            "let" => self.refuse_evaluated(arguments, "`let`"),
            "trap" => return self.trap(arguments),
            "[" | "test" => self.test(arguments),
            "read" => self.read(&READ, arguments),
            "mapfile" | "readarray" => self.read(&MAPFILE, arguments),
            "getopts" => {
                let names = arguments.get(..2).unwrap_or(arguments);
                self.checker.refuse_as_expression(names, "`getopts`");
                let given = [arguments, &self.arguments()].concat();
                self.assign_words("OPTARG", vec![edited(given)]);
            }
            "cd" | "pushd" => {
                if arguments.iter().any(Expansion::has_values) {
                    let folder = Expansion::of_text("/").followed_by(&output_of(arguments));
                    self.assign_words("OLDPWD", vec![folder.clone()]);
                    self.assign_words("PWD", vec![folder]);
                }
                self.launch(words);
            }
            "pwd" => return merged(self.scope.get("PWD")),
            "set" => self.set(arguments),
            "shift" => self.scope.add_attribute(&self.frame.set_variable, 's'),
            ":" | "true" | "false" | "exit" | "return" | "break" | "continue" => {}
            _ => return self.launch(words),
        }
        Expansion::default()
    }

    /// Follows `trap`, and returns what it or its code may print, now or later.
    fn trap(&mut self, arguments: &[Expansion]) -> Expansion {
        // The other operands are signals, and so is one that stands alone.
        if let [code, _, ..] = &Program::PLAIN.read(arguments).tail()[..] {
            if code.literal() == Some("-") {
                return Expansion::default();
            }
            self.frame.is_optional = true;
            // It may run after any `shift`, and in any function.
            self.frame.locals = Default::default();
            self.frame.arguments = vec![merged(&*self.frame.arguments); 2].into();
            let output = edited([self.eval(code)]);
            self.scope.assign(TRAP_OUTPUT, vec![output], false);
        }
        self.checker.any_value.clone()
    }

    /// Follows the assignments of `command`, and the attributes that `declare` and the like give.
    pub fn declare(&mut self, command: &Command) {
        let mut names: Vec<&str> = command.assignments.iter().map(|it| &*it.name).collect();
        let mut letters = String::new();
        if command.name() == "export" || (!command.declares() && !command.words.is_empty()) {
            letters.push('x');
        }
        if command.declares() {
            for word in command.words.iter().skip(1).filter_map(Word::literal) {
                match word.strip_prefix('-') {
                    Some(options) => letters += options,
                    None => names.push(word),
                }
            }
        }
        for name in &names {
            for letter in letters.chars() {
                self.scope.add_attribute(name, letter);
            }
        }
        let is_local = command.name() == "local" && self.depth == self.frame.top_depth;
        let mut locals = Vec::new();
        for assignment in &command.assignments {
            let has = |letter| self.scope.has_attribute(&assignment.name, letter);
            // `declare name=text` reads the text as a list if the variable is an array.
            if let Assigned::Scalar(word) = &assignment.value
                && command.declares()
                && (has('a') || has('A'))
            {
                let text = self.expand_text(word);
                self.refuse_evaluated(text.as_ref(), &format!("`{}`", command.name()));
            }
            let words = self.assigned_words(assignment);
            if is_local {
                locals.push((&assignment.name, words));
            } else {
                self.assign_words(&assignment.name, words);
            }
        }
        // In `local a=$a`, the right side is still the caller's variable.
        if is_local {
            self.make_local(&names);
        }
        for (name, words) in locals {
            self.assign_words(name, words);
        }
    }

    /// Follows the words of `case` or of `[[ … ]]`.
    pub fn comparison(&mut self, words: &[Word]) {
        let evaluates = |word: Option<&Word>| {
            let operator = word.and_then(Word::literal);
            operator.is_some_and(|operator| is_listed(EVALUATING_OPERATORS, operator))
        };
        let texts = Vec::from_iter(words.iter().map(|word| self.expand_text(word)));
        self.checker.check_test(&texts);
        for (position, text) in texts.iter().enumerate() {
            if evaluates(words[..position].last()) || evaluates(words.get(position + 1)) {
                self.refuse_evaluated(text.as_ref(), "`[[`");
            }
        }
    }

    /// Follows `[`, which counts its arguments first, so that one value is never an operator.
    fn test(&mut self, arguments: &[Expansion]) {
        self.checker.check_test(arguments);
        for (position, word) in arguments.iter().enumerate() {
            if arguments[..position].last().and_then(Expansion::literal) == Some("-v") {
                self.refuse_evaluated(word.as_ref(), "`[ -v`");
            }
            let is_spread = word.is_whole_value() && self.checker.is_list(word);
            let next = arguments.get(position + 1);
            if is_spread || next.is_some_and(Expansion::has_values) {
                self.checker.guard_option(word);
            }
        }
    }

    fn read(&mut self, builtin: &Program, arguments: &[Expansion]) {
        let line = builtin.read(arguments);
        let mut input = vec![self.stdin()];
        if line.value("-u").is_some() {
            input.push(self.read_file(&Expansion::of_text(DESCRIPTOR)));
        }
        for target in line.tail() {
            self.store_in(&target, edited(&input));
        }
    }

    /// Stores `text` in the variable that `target` names, as `read` and `printf -v` do.
    pub fn store_in(&mut self, target: &Expansion, text: Expansion) {
        if let Some(name) = target.literal().filter(|name| is_name(name)) {
            return self.assign_words(name, vec![text]);
        }
        self.refuse_evaluated(target.as_ref(), "a builtin that takes a variable's name");
        let problem = "would be stored in a variable whose name is not written out";
        self.checker.refuse_any(text, problem, "write a plain name")
    }

    /// Notes the shell's options among `words`, as `set` or a `#!` line gives them.
    pub fn set_options<'a>(&mut self, words: impl Iterator<Item = &'a str>) {
        let mut turns_on = false;
        for word in words.take_while(|it| *it != "--") {
            if word.starts_with(['-', '+']) {
                turns_on = word.starts_with('-');
            }
            let is_set = |letters: &[char]| word.starts_with('-') && word.contains(letters);
            if word == "pipefail" {
                self.has_pipefail = turns_on;
            }
            if word == "allexport" || is_set(&['a']) {
                self.scope.add_attribute("*", 'x');
            }
            if is_listed("errtrace functrace", word) || is_set(&['E', 'T']) {
                self.scope.add_attribute("*", 'E');
            }
        }
    }

    fn set(&mut self, arguments: &[Expansion]) {
        self.set_options(arguments.iter().map_while(Expansion::literal));
        let line = SET.read(arguments);
        self.checker.guard_operands(&line.operands);
        if !line.operands.is_empty() {
            let name = self.frame.set_variable.clone();
            self.scope.add_attribute(&name, 'a');
            self.assign_words(&name, line.tail());
        }
    }
}

/// If this use of the builtin `name` cannot be analysed, returns its syntax for the error.
fn unsupported_syntax(name: &str, arguments: &[Expansion]) -> Option<String> {
    let mut words = arguments.iter().map(Expansion::prefix);
    let letter = match name {
        _ if is_listed(UNSUPPORTED, name) => return Some(name.to_owned()),
        "trap" if words.any(|it| it == "DEBUG") => return Some("trap … DEBUG".to_owned()),
        "declare" | "typeset" | "local" | "readonly" => 'n',
        "hash" | "wait" => 'p',
        "mapfile" | "readarray" => 'C',
        _ => return None,
    };
    let is_given = words.any(|it| it.starts_with('-') && it.contains(letter));
    is_given.then(|| format!("{name} -{letter}"))
}
