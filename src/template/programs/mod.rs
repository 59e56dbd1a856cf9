//! What well-known programs do with their arguments: which are code, URLs, files or plain data.

mod arguments;
pub mod languages;
mod table;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use self::arguments::{Argument, CommandLine};
pub use self::languages::{Grammar, Language};
use crate::template::syntax::is_listed;

/// What a program does with one argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Nothing is known about it.
    Other,
    /// Text or a local file's name, and nothing more.
    Data,
    /// Text for people, or a search pattern, which may be a phrase.
    Text,
    /// In the table, an option that takes two words of such text.
    TextPair,
    /// In the table, a short option that takes the rest of its word, and never the next word.
    AttachedData,
    /// In the table, an option that takes no value.
    Switch,
    /// Code in the program's language.
    Code,
    /// The name of a file, or an installed module, of such code.
    CodeFile,
    /// `NAME=value` for the environment of an inner command.
    Environment,
    /// `name=value`, where some names take a command.
    Setting,
    Url,
    /// The path and query of a URL.
    Endpoint,
    Header,
    /// A request's body, which is a form unless a header says otherwise.
    Body,
    /// A body, or `@file`.
    BodyOrFile,
    /// Text, or `@file`.
    TextOrFile,
    /// `name=text`, which the program encodes, or `name@file`.
    EncodedField,
    /// `name=text`, which the program encodes.
    Field,
    /// `name=text` or `name=@file`.
    FieldOrFile,
    /// A field of `curl -F`.
    Multipart,
    /// One of HTTPie's `name=text`, `name:header`, `name@file` and the rest, which follow its URL.
    RequestItem,
    /// The name of a file that is sent.
    Upload,
    /// The name of a file of more options.
    OptionsFile,
    /// `name=value`, in which awk reads backslash escapes, or else a file.
    AwkAssignment,
    /// A target or a variable of make.
    MakeArgument,
}

/// What a program does with the words that are not options.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operands {
    /// Each has this role.
    Each(Role),
    /// The first is a subcommand, and ends the options.
    Subcommand,
    /// The first names a script and ends the options. With none, stdin is code.
    Script,
    /// As `Script`, but `-c` makes the first one code, and the rest its arguments.
    Shell,
    /// The first is code, unless an option gave some. The rest have this role.
    CodeThen(Role),
    /// The first names a host or a database, and the rest are code. With no more, stdin is code.
    TargetThenCode,
    /// Together they are code, and the first ends the options.
    AllCode,
    /// None is code. Stdin is, unless an option gave some.
    Targets,
    /// None is code. If there are none, stdin is.
    Request,
    /// After this many, they are a command to run.
    Command(usize),
    /// They are a command, which gets more arguments from stdin.
    Xargs,
    /// They are code up to `:::`, and its arguments from there.
    Parallel,
    /// Somewhere among them is a command, which gets all that follows a `--`.
    Launcher,
}

/// How one program, or some subcommands of it, reads a command line.
#[derive(Clone, Copy)]
pub struct Program {
    /// After a colon come the subcommands, if the row is for the words that follow one of them.
    pub names: &'static str,
    pub language: &'static Language,
    pub operands: Operands,
    /// The options that are known, grouped by the role of their value.
    options: &'static [(Role, &'static str)],
    /// Its long options have one dash, so that `-json` is not four options.
    single_dash: bool,
    /// It is looked for among the arguments of unknown programs, which may be wrappers.
    pub is_interpreter: bool,
}

impl Program {
    /// A program that takes options, and operands of no known role.
    pub const PLAIN: Self = Self::new("", Operands::Each(Role::Other));

    /// Returns a row for programs whose code, if they take any, is for a shell.
    pub const fn new(names: &'static str, operands: Operands) -> Self {
        Self {
            names,
            language: &languages::SHELL,
            operands,
            options: &[],
            single_dash: false,
            is_interpreter: false,
        }
    }

    pub const fn interpreter(
        names: &'static str,
        language: &'static Language,
        operands: Operands,
    ) -> Self {
        let mut row = Self::new(names, operands);
        row.is_interpreter = true;
        row.language(language)
    }

    pub const fn options(mut self, options: &'static [(Role, &'static str)]) -> Self {
        self.options = options;
        self
    }

    const fn language(mut self, language: &'static Language) -> Self {
        self.language = language;
        self
    }

    const fn single_dash(mut self) -> Self {
        self.single_dash = true;
        self
    }

    /// Returns whether its code runs on another machine.
    pub fn is_remote(&self) -> bool {
        *self.language == languages::REMOTE_SHELL
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        let mut rows = rows(name).peekable();
        rows.peek()?;
        let row = rows.find(|row| !row.names.contains(':'));
        Some(row.unwrap_or(&Self::PLAIN))
    }

    pub fn subcommand(name: &str, subcommand: &str) -> Option<&'static Self> {
        rows(name).find(|row| is_listed(row.split_names().1, &subcommand.to_lowercase()))
    }

    /// Returns the names of its programs, and those of its subcommands.
    fn split_names(&self) -> (&str, &str) {
        self.names.split_once(':').unwrap_or((self.names, ""))
    }

    /// Guesses the program that a variable such as `PYTHON_BIN` names.
    pub fn guess_name(variable: &str) -> Option<String> {
        let lower = variable.to_lowercase();
        let mut suffixes = ["_bin", "_cmd", "_exe", "_path"].iter();
        let stem = suffixes.find_map(|suffix| lower.strip_suffix(suffix));
        match stem.unwrap_or(&lower) {
            "shell" => Some("bash".into()),
            "py" => Some("python".into()),
            // These more often hold the path of a script than the program of that name.
            "script" | "file" => None,
            name => Self::named(name).map(|_| name.to_owned()),
        }
    }
}

static ROWS_BY_NAME: LazyLock<HashMap<&str, Vec<&Program>>> = LazyLock::new(|| {
    let mut index = HashMap::<_, Vec<_>>::new();
    for row in table::PROGRAMS {
        for name in row.split_names().0.split_ascii_whitespace() {
            index.entry(name).or_default().push(row);
        }
    }
    index
});

/// Lists the rows for `name`, ignoring a version such as that of `python3.12`.
fn rows(name: &str) -> impl Iterator<Item = &'static Program> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let rows = ROWS_BY_NAME.get(name).or_else(|| ROWS_BY_NAME.get(stem));
    rows.into_iter().flatten().copied()
}
