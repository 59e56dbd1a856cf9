//! The one table of programs that take code, and where on their command lines they take it.

use super::filter::Filter;
use super::word::Word;

pub struct Language {
    pub name: &'static str,
    /// The filter that writes a literal of this language, if there is one.
    pub filter: Option<Filter>,
    /// How else to get a value in. `@` stands for the placeholder.
    pub other_way: &'static str,
}

pub const SHELL: Language = Language {
    name: "shell code",
    filter: Some(Filter::Sh),
    other_way: "pass it as an argument: sh -c '… \"$1\"' sh @",
};
pub const JSON: Language = Language {
    name: "a JSON body",
    filter: Some(Filter::Json),
    other_way: "send all the arguments as {{*}}",
};
const REMOTE: Language = Language {
    other_way: "send it on stdin",
    ..SHELL
};
const EVAL: Language = Language {
    other_way: "run the command directly, with @ as an argument",
    ..SHELL
};
const NAMES: Language = Language {
    name: "a shell expression",
    filter: None,
    other_way: "make it an `enum` or an integer, or compare with [ … ]",
};
const PYTHON: Language = Language {
    name: "Python code",
    filter: Some(Filter::Json),
    other_way: "pass it as an argument: python3 -c '… sys.argv[1]' @",
};
const NODE: Language = Language {
    name: "JavaScript",
    filter: Some(Filter::Json),
    other_way: "pass it as an argument: node -e '… process.argv[1]' @",
};
const PERL: Language = Language {
    name: "Perl code",
    filter: None,
    other_way: "pass it as an argument: perl -e '… $ARGV[0]' @",
};
const RUBY: Language = Language {
    name: "Ruby code",
    filter: None,
    other_way: "pass it as an argument: ruby -e '… ARGV[0]' @",
};
const PHP: Language = Language {
    name: "PHP code",
    filter: None,
    other_way: "pass it as an argument: php -r '… $argv[1]' @",
};
const APPLESCRIPT: Language = Language {
    name: "AppleScript",
    filter: None,
    other_way: "pass @ as an argument to an `on run argv` handler",
};
const AWK: Language = Language {
    name: "an awk program",
    filter: Some(Filter::Json),
    other_way: "pass it as a variable: V=@ awk '… ENVIRON[\"V\"]'",
};
const SED: Language = Language {
    name: "a sed script",
    filter: None,
    other_way: "sed has no safe quoting; use V=@ perl -pe 's/\\Q$ENV{V}\\E/…/' instead",
};
const JQ: Language = Language {
    name: "a jq program",
    filter: Some(Filter::Json),
    other_way: "pass it as a variable: jq --arg v @ '… $v'",
};
const SQL: Language = Language {
    name: "SQL",
    filter: Some(Filter::Sql),
    other_way: "for a table or column name, make it an `enum`",
};
const MYSQL: Language = Language {
    name: "MySQL's SQL",
    filter: None,
    other_way: "backslashes there depend on the server's mode; pass @ to a script that binds it",
};

/// What a program makes of the words that are not options.
#[derive(Clone, Copy, PartialEq)]
enum Operands {
    /// The first names a script and ends the options. With none, stdin is code.
    Script,
    /// As `Script`, but `-c` makes the first one code.
    Shell,
    /// The first is code, unless an option gave some.
    Program,
    /// The first says where; the rest are code. With none, stdin is code.
    AfterTarget,
    Code,
    /// None is code. Unless an option gave some, stdin is.
    Data,
}

pub struct Interpreter {
    names: &'static str,
    pub language: &'static Language,
    operands: Operands,
    /// Options whose value is code.
    code: &'static str,
    /// Options whose value names code.
    file: &'static str,
    /// Options with some other value; one that takes two is listed twice.
    valued: &'static str,
}

const fn row(
    names: &'static str,
    language: &'static Language,
    operands: Operands,
    code: &'static str,
    file: &'static str,
    valued: &'static str,
) -> Interpreter {
    Interpreter {
        names,
        language,
        operands,
        code,
        file,
        valued,
    }
}

#[rustfmt::skip]
const INTERPRETERS: &[Interpreter] = &[
    row("sh bash dash zsh ksh mksh ash fish csh tcsh", &SHELL, Operands::Shell, "", "", "-o -O +o --rcfile"),
    row("su runuser flock script", &SHELL, Operands::Data, "-c --command", "", ""),
    row("eval trap alias", &EVAL, Operands::Code, "", "", ""),
    row("watch", &EVAL, Operands::Code, "", "", "-n --interval"),
    row("let declare typeset", &NAMES, Operands::Code, "", "", ""),
    row("ssh", &REMOTE, Operands::AfterTarget, "", "", "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w"),
    row("python pypy", &PYTHON, Operands::Script, "-c", "-m", "-W -X"),
    row("node nodejs bun", &NODE, Operands::Script, "-e -p -pe --eval --print", "", "-r --require --import --input-type"),
    row("perl", &PERL, Operands::Script, "-e -E", "", "-I"),
    row("ruby", &RUBY, Operands::Script, "-e", "", "-r -I"),
    row("php", &PHP, Operands::Script, "-r", "-f", "-d -c"),
    row("osascript", &APPLESCRIPT, Operands::Script, "-e", "", "-l -s"),
    row("awk gawk mawk nawk", &AWK, Operands::Program, "-e --source", "-f --file", "-v -F"),
    row("sed gsed", &SED, Operands::Program, "-e --expression", "-f --file", "-l"),
    row("jq gojq jaq yq", &JQ, Operands::Program, "", "-f --from-file",
        "--arg --arg --argjson --argjson --slurpfile --slurpfile --rawfile --rawfile --indent -L"),
    row("sqlite duckdb", &SQL, Operands::AfterTarget, "-cmd --cmd -c", "", "-separator -newline -nullvalue -init -vfs"),
    row("psql", &SQL, Operands::Data, "-c --command", "-f --file", "-d -h -p -U -v -F -P -o"),
    row("mysql mariadb", &MYSQL, Operands::Data, "-e --execute", "", "-h -u -P -D"),
];

/// Where one command line's code is.
#[derive(Default)]
pub struct Code {
    /// Separate pieces of code, each of one or more words.
    pub programs: Vec<Vec<Word>>,
    pub on_stdin: bool,
}

impl Interpreter {
    /// Version suffixes, as in `python3.12`, make no difference.
    pub fn named(program: &str) -> Option<&'static Self> {
        let name = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INTERPRETERS
            .iter()
            .find(|interpreter| interpreter.names.split(' ').any(|known| known == name))
    }

    pub fn find_code(&self, arguments: &[&Word]) -> Code {
        let mut code = Code::default();
        let (mut operands, mut from_file, mut letters, mut options_ended) =
            (Vec::new(), false, String::new(), false);
        let mut rest = arguments.iter().copied();
        while let Some(word) = rest.next() {
            let text = word.text();
            if options_ended || !text.starts_with('-') || text == "-" {
                // An empty word is the suffix that BSD `sed -i` needs.
                operands.extend((!text.is_empty()).then(|| word.clone()));
                let remote = self.operands == Operands::AfterTarget
                    && self.code.is_empty()
                    && operands.len() > 1;
                options_ended |= remote
                    || matches!(
                        self.operands,
                        Operands::Script | Operands::Shell | Operands::Code
                    );
            } else if text == "--" {
                options_ended = true;
            } else if let Some(length) = option_length(self.code, &text) {
                let value = if length == text.len() {
                    rest.next().cloned()
                } else {
                    Some(word.after(length))
                };
                code.programs.extend(value.map(|value| vec![value]));
            } else {
                let file = option_length(self.file, &text);
                from_file |= file.is_some();
                let values = self
                    .valued
                    .split(' ')
                    .filter(|option| option_length(option, &text) == Some(text.len()))
                    .count();
                rest.by_ref()
                    .take(values.max(usize::from(file == Some(text.len()))))
                    .for_each(drop);
                letters.extend(text.chars().filter(|_| !text.starts_with("--")));
            }
        }
        let given = from_file || !code.programs.is_empty();
        let no_script = operands
            .first()
            .is_none_or(|script| ["-", "/dev/stdin"].contains(&script.text().as_str()));
        match self.operands {
            Operands::Shell if letters.contains('c') => {
                code.programs.push(operands.into_iter().take(1).collect())
            }
            Operands::Shell => code.on_stdin = no_script || letters.contains('s'),
            Operands::Script => code.on_stdin = !given && no_script,
            Operands::Program if !given => {
                code.programs.push(operands.into_iter().take(1).collect())
            }
            Operands::Program => {}
            Operands::AfterTarget if operands.len() > 1 => {
                code.programs.push(operands.split_off(1))
            }
            Operands::AfterTarget => code.on_stdin = true,
            Operands::Code => code.programs.push(operands),
            Operands::Data => code.on_stdin = !given,
        }
        code
    }
}

/// If `text` begins with one of `options`, alone, last in a cluster or glued to its value: where
/// that value starts.
fn option_length(options: &str, text: &str) -> Option<usize> {
    let mut options = options.split(' ').filter(|option| !option.is_empty());
    if options.clone().any(|option| option == text) {
        return Some(text.len());
    }
    options.find_map(|option| {
        if option.len() > 2 {
            return text
                .strip_prefix(option)?
                .starts_with('=')
                .then_some(option.len() + 1);
        }
        let letters = text.strip_prefix('-')?;
        let cluster =
            letters.len() <= 5 && letters.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let at = letters.find(&option[1..])?;
        let glued = at <= 3
            && letters[..at].bytes().all(|byte| byte.is_ascii_lowercase())
            && !letters.bytes().all(|byte| byte.is_ascii_alphanumeric());
        (glued || (cluster && at + 1 == letters.len())).then_some(at + 2)
    })
}
