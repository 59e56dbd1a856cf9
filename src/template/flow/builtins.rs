//! Follows one command line into a function, a builtin or a program.

use super::expand::substituted;
use super::printing::Printer;
use super::scope::{ARGUMENTS, Stream, Words};
use super::tracer::{Tracer, no_output, unknown_output};
use crate::template::error::Compiled;
use crate::template::expansion::{Expansion, Route};
use crate::template::programs::{Program, Role, languages};
use crate::template::shell::{Assigned, Command, Word};
use crate::template::syntax::is_listed;

/// The operators of `[[ … ]]` that evaluate their operands.
const EVALUATING_OPERATORS: &str = "-eq -ne -lt -le -gt -ge -v";

const READ: Program = Program {
    data_options: "-d -i -n -N -O -p -s -t -u",
    ..Program::PLAIN
};

impl Tracer<'_> {
    /// Follows `words`, which is one way in which `command` may expand.
    pub fn run_words(&mut self, command: &Command, mut words: Words) -> Compiled<Stream> {
        for word in &mut words {
            self.number(word);
        }
        self.refuse_absent_words(&words)?;
        let Some((first, arguments)) = words.split_first() else {
            return Ok(no_output());
        };
        let name = first.literal().unwrap_or_default();
        let function = self.functions.iter().rposition(|it| it.name == name);
        // In a message or a test, an absent input is simply empty.
        if function.is_none() && !is_listed("echo printf [ test", name) {
            for word in &words {
                self.refuse_glued_absence(word)?;
            }
        }
        if self.frame.shell.is_none() {
            return self.launch(&words);
        }
        match function {
            Some(index) if !self.functions[index].is_running => self.call(index, arguments),
            None if command.name() == "echo" => self.echo(arguments, Printer::Written(command)),
            _ => self.builtin(&words),
        }
    }

    fn builtin(&mut self, words: &[Expansion]) -> Compiled<Stream> {
        let Some((first, arguments)) = words.split_first() else {
            return Ok(no_output());
        };
        let name = first.literal().unwrap_or_default();
        match name {
            "echo" => return self.echo(arguments, Printer::Builtin),
            "command" | "builtin" | "exec" => return self.run_inner_command(name, arguments),
            "eval" => return self.code(&Expansion::join(arguments), &languages::EVAL, None),
            "." | "source" => return self.source(arguments),
            "trap" | "alias" => {
                for word in arguments {
                    self.branch(|tracer| tracer.code(word, &languages::EVAL, None))?;
                    self.traps.push((word.clone(), self.frame));
                }
            }
            "[" | "test" => self.test(arguments)?,
            "read" | "mapfile" | "readarray" => self.read(name, arguments)?,
            "set" => self.set(arguments)?,
            "shift" => self.shift(arguments),
            "export" | "local" | "readonly" | "declare" | "typeset" | "unset" | "let" => {
                self.refuse_evaluated(arguments, name)?;
                if name == "let" {
                    self.refuse_evaluated_names(arguments, name)?;
                }
            }
            ":" | "true" | "false" => {}
            _ => return self.launch(words),
        }
        Ok(no_output())
    }

    /// Follows `command`, `builtin` or `exec`.
    fn run_inner_command(&mut self, name: &str, arguments: &[Expansion]) -> Compiled<Stream> {
        let line = Program::WRAPPER.read(arguments);
        self.use_arguments(&line.options, &Program::WRAPPER)?;
        if name == "command" && (line.has_switch('v', "-v") || line.has_switch('V', "-V")) {
            self.use_operands(&line.tail(), Role::Data)?;
            return Ok(unknown_output());
        }
        self.step(|tracer| tracer.builtin(&line.tail()))
    }

    fn source(&mut self, arguments: &[Expansion]) -> Compiled<Stream> {
        self.use_operands(arguments, Role::Data)?;
        let saved = arguments.first().and_then(|file| self.saved(file));
        self.code_stream(saved.unwrap_or_default(), &languages::EVAL, None)
    }

    /// Notes what `export` and `declare` say of variables.
    pub fn declare(&mut self, command: &Command) {
        let mut names: Vec<_> = command
            .assignments
            .iter()
            .map(|it| it.name.clone())
            .collect();
        if !command.declares() {
            if !command.words.is_empty() {
                self.exported.extend(names);
            }
            return;
        }
        let mut letters = String::new();
        for word in command.words.iter().skip(1).filter_map(Word::literal) {
            match word.strip_prefix('-') {
                Some(options) => letters += options,
                None => names.push(word.to_owned()),
            }
        }
        if command.name() == "export" || letters.contains('x') {
            self.exported.extend(names.clone());
        }
        if letters.contains('A') {
            self.associative.extend(names.clone());
        }
        // `declare -a name=text` reads the text as a list, with its substitutions.
        if letters.contains(['a', 'A']) {
            let assignments = command.assignments.iter();
            let scalars = assignments.filter(|it| matches!(it.value, Assigned::Scalar(_)));
            self.evaluated.extend(scalars.map(|it| it.name.clone()));
        }
        if letters.contains(['i', 'n']) {
            self.evaluated.extend(names);
        }
    }

    /// Follows the words of `case` or of `[[ … ]]`.
    pub fn comparison(&mut self, words: &[Word]) -> Compiled {
        let evaluates = |word: Option<&Word>| {
            let operator = word.and_then(Word::literal);
            operator.is_some_and(|operator| is_listed(EVALUATING_OPERATORS, operator))
        };
        for (position, word) in words.iter().enumerate() {
            let texts = self.expand_text(word)?;
            self.note_tested(&texts);
            if evaluates(words[..position].last()) || evaluates(words.get(position + 1)) {
                self.refuse_evaluated(&texts, "[[")?;
                self.refuse_evaluated_names(&texts, "[[")?;
            }
        }
        Ok(())
    }

    /// `[` counts its arguments before it looks for operators, so one value is never taken for one.
    fn test(&mut self, arguments: &[Expansion]) -> Compiled {
        self.note_tested(arguments);
        for (position, word) in arguments.iter().enumerate() {
            if arguments[..position].last().and_then(Expansion::literal) == Some("-v") {
                self.refuse_evaluated(std::slice::from_ref(word), "[ -v")?;
            }
            let next = arguments.get(position + 1);
            if self.is_list(word) || next.is_some_and(Expansion::has_values) {
                self.guard_option(word);
            }
        }
        Ok(())
    }

    fn read(&mut self, name: &str, arguments: &[Expansion]) -> Compiled {
        // These letters take a value in one of the builtins, and none in the other.
        let switch = if name == "read" { "-s" } else { "-t" };
        let mut arguments = arguments.to_vec();
        arguments.retain(|word| word.literal() != Some(switch));
        let mut targets = READ.read(&arguments).tail();
        self.refuse_evaluated(&targets, name)?;
        if targets.is_empty() {
            targets.push(Expansion::of_text(if name == "read" {
                "REPLY"
            } else {
                "MAPFILE"
            }));
        }
        let lines = self
            .stdin
            .iter()
            .flat_map(|text| substituted(text).split("\n"));
        let mut lists = vec![vec![Expansion::unknown()]];
        for line in lines.filter(Expansion::has_values) {
            // With several names, any field may come first in one.
            let fields = if targets.len() > 1 {
                line.fields()
            } else {
                vec![line]
            };
            lists.extend(fields.into_iter().map(|field| vec![field]));
        }
        for target in targets.iter().filter_map(Expansion::literal) {
            self.store(target, lists.clone())?;
        }
        Ok(())
    }

    fn set(&mut self, arguments: &[Expansion]) -> Compiled {
        let program = Program {
            data_options: "-o",
            ..Program::PLAIN
        };
        let line = program.read_until(arguments, 1);
        if let Some(first) = line.operands.first()
            && first.may_be_option
        {
            self.guard_option(&first.word);
        }
        let words = line.tail();
        let Some(first) = words.first() else {
            return Ok(());
        };
        // `set +e` turns an option off.
        if !first.prefix().starts_with('+') {
            let carried = words.iter().map(|word| word.carried(Route::Variable));
            self.store(ARGUMENTS, vec![carried.collect()])?;
        }
        Ok(())
    }

    fn shift(&mut self, arguments: &[Expansion]) {
        let count = arguments.first().map_or(Some("1"), Expansion::literal);
        let count = count.and_then(|count| count.parse::<usize>().ok());
        let mut lists = Vec::new();
        for words in self.scope.get(ARGUMENTS) {
            match count {
                Some(count) if !words.iter().take(count).any(|word| self.is_list(word)) => {
                    lists.push(words.get(count..).unwrap_or_default().to_vec());
                }
                _ => lists.extend((0..=words.len()).map(|count| words[count..].to_vec())),
            }
        }
        self.scope.set(ARGUMENTS, lists);
    }

    /// Notes that the script looks at the values in `words`.
    pub fn note_tested(&mut self, words: &[Expansion]) {
        let values = words.iter().flat_map(Expansion::values);
        self.tested.extend(values.map(|value| value.placeholder));
    }

    /// Refuses text where `syntax` takes a variable's name or an expression. In either, bash runs
    /// what `a[$(…)]` spells.
    pub fn refuse_evaluated(&self, words: &[Expansion], syntax: &str) -> Compiled {
        match words.iter().find_map(|word| self.free_in(word)) {
            Some(value) => Err(self.refuse(
                value,
                &format!("would be evaluated by `{syntax}`"),
                "make it an integer or an `enum`, or compare with [ … ]",
            )),
            None => Ok(()),
        }
    }

    /// Refuses text in the variables that expressions name without a `$`.
    fn refuse_evaluated_names(&self, expressions: &[Expansion], syntax: &str) -> Compiled {
        for text in expressions.iter().map(Expansion::text) {
            for name in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
                self.refuse_evaluated(&self.scope.get(name).concat(), syntax)?;
            }
        }
        Ok(())
    }
}
