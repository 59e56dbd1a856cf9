//! Finds the code that an interpreter or a shell runs, and follows inner scripts.

use super::Tracer;
use super::files::is_script_name;
use super::walk::is_stdin;
use crate::template::expansion::{Expansion, processed};
use crate::template::programs::{
    CommandLine, Grammar, Language, Operands, Program, Role, languages,
};
use crate::template::shell::{self, Shell};
use crate::template::syntax::is_listed;

impl Tracer<'_> {
    /// Follows the operands of a program that takes code in them, in a file or on stdin.
    pub fn interpreter(&mut self, name: &str, program: &Program, line: &CommandLine) {
        let kind = program.operands;
        let targets = usize::from(kind == Operands::TargetThenCode);
        let operands_are_code = match line.operands.get(targets) {
            Some(first) if kind == Operands::AllCode => !line.has_code() && !is_stdin(&first.word),
            first => first.is_some() && kind == Operands::TargetThenCode,
        };
        let mut code = None;
        if operands_are_code {
            self.use_arguments(&line.operands[..targets], program);
            self.checker.guard_operands(&line.operands[targets..]);
            let mut words = line.tail().split_off(targets);
            if *program.language == languages::KEYSTROKES {
                // These end a line, and are no part of it.
                words.retain(|word| !is_listed("Enter ENTER C-m", &word.text()));
            }
            code = Some(Expansion::join(&words));
        } else {
            self.use_arguments(&line.operands, program);
            if line.operands.iter().all(|it| it.may_be_option) {
                self.pass_on(&line.rest, 0);
            } else {
                self.use_operands(&line.rest, Role::Other);
            }
            let has_operand = line.operands.len() > line.uncertain
                || line.operands.iter().any(|it| is_script_name(&it.word));
            let names_code = has_operand && matches!(kind, Operands::Script | Operands::Request);
            if kind == Operands::TargetThenCode || !(line.has_code() || names_code) {
                code = Some(self.stdin());
            }
            if kind == Operands::Script && !line.has_code() {
                for file in &line.operands {
                    self.run_file(&file.word, program.language);
                }
            }
        }
        if name.starts_with("sqlite") && !line.has_switch("-safe --safe") {
            let options = line.options.iter().filter(|it| it.role == Role::Code);
            for query in code.iter().chain(options.map(|it| &it.word)) {
                self.checker.refuse_whole_query(query);
            }
        }
        self.frame.is_remote |= program.is_remote();
        if let Some(code) = &code {
            let stdin = self.stdin_of(code);
            self.with_stdin(stdin, |tracer| tracer.code(code, program.language, None));
        }
    }

    /// Follows a shell with the arguments `words`. Returns what it prints, if its script is known.
    pub fn shell(
        &mut self,
        name: &str,
        words: &[Expansion],
        line: &CommandLine,
    ) -> Option<Expansion> {
        if line.has_switch("-i") {
            self.refuse_evaluated(&self.scope.get("ENV"), "an interactive shell");
        }
        let mut arguments = line.tail();
        let options = &words[..words.len() - arguments.len()];
        let mut code = self.stdin();
        if line.has_switch("-c") && !arguments.is_empty() {
            self.checker.guard_operands(&line.operands);
            code = arguments.remove(0);
        } else if line.has_switch("-s") || arguments.is_empty() {
            self.use_arguments(&line.operands, &Program::PLAIN);
            arguments.insert(0, Expansion::of_text(name));
        } else {
            self.use_arguments(&line.operands, &Program::PLAIN);
            self.pass_on(&line.rest, 0);
            if !is_stdin(&arguments[0]) {
                self.run_file(&arguments[0], &languages::SHELL);
                return None;
            }
        }
        // A new shell inherits no options.
        let had_pipefail = std::mem::take(&mut self.has_pipefail);
        self.set_options(options.iter().map_while(Expansion::literal));
        let dialect = is_listed("sh dash", name).then_some(Shell::Sh);
        let (zero, rest) = arguments.split_at(arguments.len().min(1));
        self.assign_words("0", vec![Expansion::join(zero)]);
        self.set_arguments(name, rest);
        self.frame.stdin = self.stdin_of(&code).into();
        let output = self.code(&code, &languages::SHELL, dialect);
        self.has_pipefail = had_pipefail;
        if output.is_none() {
            self.pass_on(rest, 0);
        }
        output
    }

    /// Returns the stdin of the commands in `code`. A script on stdin is not also their input.
    fn stdin_of(&self, code: &Expansion) -> Expansion {
        if *self.frame.stdin == *code {
            return Expansion::unknown();
        }
        self.stdin()
    }

    /// Follows a file of code. Only stdin is read: any other is refused if it may hold a value.
    pub fn run_file(&mut self, name: &Expansion, language: &Language) {
        if is_stdin(name) {
            let code = self.stdin();
            self.with_stdin(Expansion::unknown(), |it| it.code(&code, language, None));
            return;
        }
        let code = language.name;
        let problem = format!("may be in a file that is then run, and would become part of {code}");
        let advice = "pass the value by a pipe or as an argument, or give both files plain names, and \
            name the one that runs nowhere else";
        let values = self.code_in_file(name);
        self.checker.refuse_any(values, &problem, advice)
    }

    /// Follows code that the current shell runs, and returns what it prints.
    pub fn eval(&mut self, code: &Expansion) -> Expansion {
        let output = self.code(code, &languages::EVAL, None);
        output.unwrap_or_else(|| processed([code, &self.stdin()]))
    }

    /// Follows one program in `language`. Returns what it prints, if it is a script that is known.
    /// With no `dialect`, `eval` keeps the present one, and other programs may be using bash.
    pub fn code(
        &mut self,
        code: &Expansion,
        language: &Language,
        mut dialect: Option<Shell>,
    ) -> Option<Expansion> {
        for name in code
            .variables()
            .filter(|_| language.grammar == Grammar::Shell)
        {
            if self.scope.texts(name).any(|it| it.contains('$')) {
                let syntax = format!("${name}");
                let advice = "a variable that holds code must be assigned once; or use a function";
                self.checker.refuse_unsupported(&syntax, advice);
            }
        }
        let script = self.checker.check_code(code, language)?;
        if *language == languages::EVAL {
            dialect = self.frame.shell.or(Some(Shell::Sh));
        }
        if let Some(syntax) = &script.bash_only
            && dialect == Some(Shell::Sh)
            && !self.frame.is_remote
        {
            self.checker
                .refusals
                .insert(None, *shell::bash_only_error(syntax));
        }
        self.nested(|tracer| {
            tracer.frame.shell = dialect.or(Some(Shell::Bash));
            tracer.frame.is_inner = true;
            tracer.frame.is_guessed = false;
            Some(tracer.run(&script.body))
        })
    }
}
