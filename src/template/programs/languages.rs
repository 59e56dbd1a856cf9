//! The languages that programs take code in, and the safe way to get a value into each.

use crate::template::filter::Filter;

/// A language of code.
#[derive(Debug, PartialEq)]
pub struct Language {
    pub name: &'static str,
    pub grammar: Grammar,
    /// The filter that writes a literal of this language, if there is one.
    pub filter: Option<Filter>,
    /// How else to get a value in. `@` stands for the placeholder.
    pub advice: &'static str,
}

/// The family of a language, as far as it decides where a literal begins and ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grammar {
    Shell,
    Sql,
    Json,
    Sed,
    /// Strings in quotes, with backslash escapes.
    Quotes,
    /// The same, and regular expressions between slashes.
    QuotesAndSlashes,
    /// No place is known to be a literal.
    Opaque,
}

pub const USE_AN_ENUM: &str = "list the choices in an `enum`";

pub const SHELL: Language = Language {
    name: "shell code",
    grammar: Grammar::Shell,
    filter: Some(Filter::Sh),
    advice: "pass it as an argument: sh -c '… \"$1\"' sh @",
};
pub const REMOTE_SHELL: Language = Language {
    advice: "send it on stdin",
    ..SHELL
};
pub const EVAL: Language = Language {
    advice: "run the command directly, with @ as an argument",
    ..SHELL
};
/// In fish and csh, single quotes do not hold every character.
pub const OTHER_SHELL: Language = Language {
    name: "shell code",
    grammar: Grammar::Quotes,
    filter: None,
    advice: "pass it as an argument: fish -c '… $argv[1]' @",
};
pub const KEYSTROKES: Language = Language {
    name: "what is typed into a terminal",
    advice: "make it an `enum`, or let one input be the whole line",
    ..OTHER_SHELL
};
pub const PARALLEL: Language = Language {
    name: "parallel's shell command",
    advice: "pass it as an argument: parallel … {} ::: @",
    ..OTHER_SHELL
};
pub const JSON: Language = Language {
    name: "a JSON body",
    grammar: Grammar::Json,
    filter: Some(Filter::Json),
    advice: "send all the arguments as {{*}}",
};
pub const PYTHON: Language = Language {
    name: "Python code",
    grammar: Grammar::Quotes,
    filter: Some(Filter::Json),
    advice: "pass it as an argument: python3 -c '… sys.argv[1]' @",
};
pub const JAVASCRIPT: Language = Language {
    name: "JavaScript",
    grammar: Grammar::QuotesAndSlashes,
    filter: Some(Filter::Json),
    advice: "pass it in the environment: V=@, and process.env.V",
};
pub const R: Language = Language {
    name: "R code",
    advice: "pass it in the environment: V=@, and Sys.getenv(\"V\")",
    ..PYTHON
};
pub const JQ: Language = Language {
    name: "a jq program",
    advice: "pass it as a variable: jq --arg v @ '… $v'",
    ..PYTHON
};
pub const EMBEDDED_JQ: Language = Language {
    advice: "pass it in the environment: V=@, and env.V",
    ..JQ
};
pub const YQ: Language = Language {
    name: "a yq expression",
    advice: "pass it in the environment: V=@, and strenv(V)",
    ..JQ
};
pub const AWK: Language = Language {
    name: "an awk program",
    advice: "pass it as a variable: V=@ awk '… ENVIRON[\"V\"]'",
    ..JAVASCRIPT
};
pub const PERL: Language = Language {
    name: "Perl code",
    grammar: Grammar::QuotesAndSlashes,
    filter: None,
    advice: "pass it as an argument: perl -e '… $ARGV[0]' @",
};
pub const RUBY: Language = Language {
    name: "Ruby code",
    advice: "pass it as an argument: ruby -e '… ARGV[0]' @",
    ..PERL
};
pub const PHP: Language = Language {
    name: "PHP code",
    grammar: Grammar::Quotes,
    filter: None,
    advice: "pass it as an argument: php -r '… $argv[1]' @",
};
pub const APPLESCRIPT: Language = Language {
    name: "AppleScript",
    advice: "pass @ as an argument to an `on run argv` handler",
    ..PHP
};
pub const POWERSHELL: Language = Language {
    name: "PowerShell code",
    advice: "pass it to a script: pwsh -File script.ps1 @",
    ..PHP
};
pub const REDIS: Language = Language {
    name: "a Redis command or script",
    advice: "make @ an argument of its own; in EVAL, read it from ARGV",
    ..PHP
};
pub const OTHER: Language = Language {
    name: "a program's code",
    advice: "pass @ as an argument or in the environment, or make it an `enum`",
    ..PHP
};
/// The language of an interpreter that a variable names.
pub const UNKNOWN: Language = Language {
    name: "the code of a program that a variable names",
    advice: "name the program, or pass @ as an argument of its own",
    ..PHP
};
pub const SED: Language = Language {
    name: "a sed script",
    grammar: Grammar::Sed,
    filter: None,
    advice: "sed has no safe quoting; give the input a `pattern` such as '^\\w+$', or use \
                V=@ perl -pe 's/\\Q$ENV{V}\\E/…/'",
};
pub const SQL: Language = Language {
    name: "SQL",
    grammar: Grammar::Sql,
    filter: Some(Filter::Sql),
    advice: "for a table's name, give it a `pattern` such as '^\\w+$'; for a column's, an \
                `enum`",
};
pub const MYSQL: Language = Language {
    name: "SQL",
    grammar: Grammar::Sql,
    filter: None,
    advice: "backslashes there can end a string; pass @ to a script that binds it",
};
pub const SETTING: Language = Language {
    name: "a setting that can name a command to run",
    grammar: Grammar::Opaque,
    filter: None,
    advice: USE_AN_ENUM,
};

impl Language {
    /// Returns whether `filter` writes a literal of this language. For an unknown language, the
    /// author's choice of filter is trusted.
    pub fn takes(&self, filter: Filter) -> bool {
        self.filter == Some(filter) || *self == UNKNOWN
    }
}
