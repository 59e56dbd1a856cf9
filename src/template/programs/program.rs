//! The row of the tables of programs. Each list in it is of words that white space separates.

use super::languages::{self, Language};

/// What a program makes of one argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Nothing is known of it.
    Other,
    /// Text or a local file's name, and nothing more.
    Data,
    /// Code in the program's language.
    Code,
    /// The name of a file of such code.
    CodeFile,
    /// `NAME=value` for the environment of an inner command.
    Environment,
    /// `name=value`, where some names take a command.
    Setting,
    Url,
    /// The path and query of a URL.
    Endpoint,
    Header,
    /// A request's body, which is a form unless it is said to be something else.
    Body,
    /// The same, or `@file`.
    BodyOrFile,
    /// Text, or `@file`.
    TextOrFile,
    /// `name=text`, which the program encodes, or `name@file`.
    EncodedField,
    /// `name=text` or `name=@file`.
    FieldOrFile,
    /// A field of `curl -F`.
    Multipart,
    /// One of HTTPie's `name=text`, `name:header`, `name@file` and the rest.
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

/// What a program makes of the words that are not options.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operands {
    /// Each has this role.
    Each(Role),
    /// The first has the one role, and the rest the other.
    FirstThen(Role, Role),
    /// The first is a subcommand, and ends the options.
    Subcommand,
    /// The first names a script and ends the options. With none, stdin is code.
    Script,
    /// As `Script`, but `-c` makes the first one code, and the rest its arguments.
    Shell,
    /// The first is code, unless an option gave some. The rest have this role.
    Program(Role),
    /// The first says where, and the rest are code. With no more, stdin is code.
    AfterTarget,
    /// Together they are code, and the first ends the options.
    Code,
    /// None is code. Unless an option gave some, stdin is.
    Targets,
    /// None is code. If there are none, stdin is.
    Request,
    /// After this many, they are a command to run.
    Command { after: usize },
    /// They are a command, which gets more arguments from stdin.
    Xargs,
    /// They are code up to `:::`, and its arguments from there.
    Parallel,
    /// Somewhere among them is a command, which gets all that follows a `--`.
    Launcher,
}

/// What a program prints, as far as a value can be in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Unknown,
    /// Its files or else its stdin, perhaps changed.
    Input,
    /// Its stdin, which it also writes to its files.
    Copy,
    /// Its operands, perhaps changed.
    Operands,
}

/// Options whose values have one role.
pub struct Options {
    pub names: &'static str,
    pub role: Role,
}

/// How one program, or some subcommands of it, reads a command line.
pub struct Program {
    pub names: &'static str,
    /// If there are any, the row is for what follows one of them.
    pub subcommands: &'static str,
    pub language: &'static Language,
    pub operands: Operands,
    /// Options whose value is code.
    pub code_options: &'static str,
    /// Options whose value names a file of code.
    pub file_options: &'static str,
    /// Options whose value is data.
    pub data_options: &'static str,
    /// Options that take two words of data.
    pub pair_options: &'static str,
    /// Short options that take the rest of their word, and never the next.
    pub attached_options: &'static str,
    pub other_options: &'static [Options],
    /// Its long options have one dash, so that `-json` is not four options.
    pub single_dash: bool,
    /// It is looked for among the arguments of unknown programs, which may be wrappers.
    pub is_interpreter: bool,
    /// Its code runs on another machine.
    pub is_remote: bool,
    pub output: Output,
}

impl Program {
    /// A program that takes options, and operands of no known role.
    pub const PLAIN: Self = Self {
        names: "",
        subcommands: "",
        language: &languages::SHELL,
        operands: Operands::Each(Role::Other),
        code_options: "",
        file_options: "",
        data_options: "",
        pair_options: "",
        attached_options: "",
        other_options: &[],
        single_dash: false,
        is_interpreter: false,
        is_remote: false,
        output: Output::Unknown,
    };

    /// A program whose operands are text or local files.
    pub const UTILITY: Self = Self {
        operands: Operands::Each(Role::Data),
        ..Self::PLAIN
    };

    /// A program that runs the command that follows its options.
    pub const WRAPPER: Self = Self {
        operands: Operands::Command { after: 0 },
        ..Self::PLAIN
    };

    /// A program that runs a script in `language`.
    pub const fn interpreter(language: &'static Language) -> Self {
        Self {
            language,
            operands: Operands::Script,
            is_interpreter: true,
            ..Self::PLAIN
        }
    }
}
