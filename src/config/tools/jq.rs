//! Checks and evaluates the jq filters of `select`, and the expressions of `assert`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::sync::LazyLock;

use jaq_core::data::JustLut;
use jaq_core::load::parse::Def;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::native::{self, Fun};
use jaq_core::{Ctx, Vars, compile};
use jaq_json::Val;

use crate::text::{MIB, clip, head};

const MAX_FILTER_BYTES: usize = 4096;
const ASSERTION_VARIABLES: &[&str] = &["$case"];
/// How many of an assertion's results are shown. It is not asked for more.
const MAX_RESULTS_SHOWN: usize = 3;
const MAX_SHOWN_BYTES: usize = 4096;
/// Enough to parse a filter of that size, however deeply it nests.
const PARSER_STACK_BYTES: usize = 256 * MIB;

/// Replaces `error` for the user's filter alone. Built-ins such as `tonumber` keep the original.
const ERROR_DEFINITIONS: &str = "
    def error: (remember_error | error_empty) as $x | .;
    def error(message): (try message catch . | error) as $x | .;";

thread_local! {
    /// The last value given to `error`. A native filter cannot hold state of its own.
    static RAISED: RefCell<Option<Val>> = const { RefCell::new(None) };
}

/// The name and arity of every built-in, so that a check need not compile their definitions.
static SIGNATURES: LazyLock<Vec<(&str, usize)>> = LazyLock::new(|| {
    let defined = definitions().map(|it| (it.name, it.args.len()));
    let native = functions().map(|(name, arguments, _)| (name, arguments.len()));
    defined.chain(native).collect()
});

/// Why a filter gave no result.
#[derive(Debug, PartialEq)]
pub enum Failure {
    /// The filter called `error` with this message.
    Raised(String),
    Other(String),
}

/// Checks a filter's syntax and names, without running it.
pub fn check(filter: &str) -> Result<(), String> {
    check_with(filter, &[])
}

/// Checks an expression that may also use `$case`.
pub fn check_assertion(expression: &str) -> Result<(), String> {
    check_with(expression, ASSERTION_VARIABLES)
}

fn check_with(filter: &str, variables: &[&'static str]) -> Result<(), String> {
    if filter.len() > MAX_FILTER_BYTES {
        return Err("it is over the limit of 4 KiB".into());
    }
    let checking = || {
        let stubs = SIGNATURES
            .iter()
            .map(|&(name, arity)| (name, native::v(arity), ()));
        compile_with(filter, variables, [], stubs).map(drop)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let thread = thread
            .spawn_scoped(scope, checking)
            .map_err(|cause| format!("it could not be checked: {cause}"))?;
        thread.join().unwrap_or(Err("it cannot be parsed".into()))
    })
}

/// Runs a filter on each JSON value of `input`, and prints each result on a line.
///
/// A filter can take any amount of time, memory or stack, so this needs a process of its own.
pub fn evaluate(filter: &str, input: &[u8], output: &mut dyn Write) -> Result<(), Failure> {
    let filter = compile_with(filter, &[], definitions(), functions()).map_err(Failure::Other)?;
    for value in jaq_json::read::parse_many(input) {
        let value = value.map_err(|cause| Failure::Other(cause.to_string()))?;
        let context = Ctx::<JustLut<Val>>::new(&filter.lut, Vars::new([]));
        for result in filter.id.run((context, value)) {
            let result = result.map_err(failure_of)?;
            writeln!(output, "{result}").map_err(|cause| Failure::Other(cause.to_string()))?;
        }
    }
    Ok(())
}

/// Evaluates assertions, and compiles each only once. Like [`evaluate`], it needs its own process.
#[derive(Default)]
pub struct Assertions(HashMap<String, jaq_core::Filter<JustLut<Val>>>);

impl Assertions {
    /// Returns what `expression` gives, for a person. That is `true` only if it holds.
    pub fn evaluate(&mut self, expression: &str, case: &str, run: &str) -> String {
        let shown = match self.first_results(expression, case, run) {
            Ok(results) if results.is_empty() => "no result".into(),
            Ok(results) if results.len() == 1 => results.concat(),
            Ok(results) => format!("more than one result: {}", results.join(", ")),
            Err(Failure::Raised(cause) | Failure::Other(cause)) => format!("an error: {cause}"),
        };
        head(&shown, MAX_SHOWN_BYTES).to_owned()
    }

    fn first_results(
        &mut self,
        expression: &str,
        case: &str,
        run: &str,
    ) -> Result<Vec<String>, Failure> {
        if !self.0.contains_key(expression) {
            let filter = compile_with(expression, ASSERTION_VARIABLES, definitions(), functions());
            self.0
                .insert(expression.to_owned(), filter.map_err(Failure::Other)?);
        }
        let filter = &self.0[expression];
        let parse = |json: &str| {
            jaq_json::read::parse_single(json.as_bytes())
                .map_err(|cause| Failure::Other(cause.to_string()))
        };
        let context = Ctx::<JustLut<Val>>::new(&filter.lut, Vars::new([parse(case)?]));
        let mut results = Vec::new();
        for result in filter
            .id
            .run((context, parse(run)?))
            .take(MAX_RESULTS_SHOWN)
        {
            results.push(result.map_err(failure_of)?.to_string());
        }
        Ok(results)
    }
}

fn failure_of(exception: jaq_core::Exn<'_, Val>) -> Failure {
    let Ok(error) = exception.get_err() else {
        return Failure::Other("it halted".into());
    };
    let error = error.into_val();
    let message = match &error {
        Val::TStr(text) => String::from_utf8_lossy(text).into_owned(),
        other => other.to_string(),
    };
    if RAISED.take() == Some(error) {
        Failure::Raised(message)
    } else {
        Failure::Other(message)
    }
}

fn definitions() -> impl Iterator<Item = Def<&'static str>> {
    let parse = |source| load::parse(source, |parser| parser.defs()).unwrap_or_default();
    jaq_core::defs()
        .chain(jaq_std::defs())
        .chain(jaq_json::defs())
        .chain(parse(include_str!("builtins.jq")))
        .chain(parse(ERROR_DEFINITIONS))
}

fn functions() -> impl Iterator<Item = Fun<JustLut<Val>>> {
    let remember = native::run::<JustLut<Val>>(("remember_error", native::v(0), |(_, value)| {
        RAISED.set(Some(value.clone()));
        native::bome(Ok(value))
    }));
    jaq_core::funs()
        .chain(jaq_std::funs())
        .chain(jaq_json::funs())
        .filter(|(name, ..)| *name != "env")
        .chain([remember])
}

fn compile_with<F>(
    code: &str,
    variables: &[&'static str],
    definitions: impl IntoIterator<Item = Def<&'static str>>,
    functions: impl Iterator<Item = native::Filter<F>>,
) -> Result<compile::Filter<F>, String> {
    let arena = Arena::default();
    // Collected, to shorten the lifetime of their names to that of `code`.
    let definitions: Vec<Def<&str>> = definitions.into_iter().collect();
    let functions: Vec<(&str, _, F)> = functions.collect();
    let modules = Loader::new(definitions)
        .load(&arena, File { code, path: () })
        .map_err(describe_load_errors)?;
    load::import(&modules, |_| Err(String::new())).map_err(describe_load_errors)?;
    let compiler = compile::Compiler::default()
        .with_funs(functions)
        .with_global_vars(variables.iter().copied());
    compiler.compile(modules).map_err(|errors| {
        let undefined = errors.iter().flat_map(|(_, names)| names);
        let described = undefined.map(|(name, kind)| format!("unknown {} `{name}`", kind.as_str()));
        Vec::from_iter(described).join(", ")
    })
}

fn describe_load_errors(errors: load::Errors<&str, ()>) -> String {
    let first = errors.first().and_then(|(_, error)| match error {
        load::Error::Io(_) => None,
        load::Error::Lex(all) => all.first().map(|(wanted, at)| (wanted.as_str(), *at)),
        load::Error::Parse(all) => all.first().map(|(wanted, at)| (wanted.as_str(), *at)),
    });
    match first {
        None => "a filter cannot read files".into(),
        Some((wanted, "")) => format!("expected {wanted} at the end"),
        Some((wanted, at)) => format!("expected {wanted} at `{}`", clip(at, 40)),
    }
}

#[cfg(test)]
mod tests {
    use super::{Failure, check, evaluate};

    fn run(filter: &str, input: &str) -> Result<String, Failure> {
        check(filter).unwrap();
        let mut output = Vec::new();
        evaluate(filter, input.as_bytes(), &mut output)?;
        Ok(String::from_utf8(output).unwrap().trim_end().to_owned())
    }

    #[test]
    fn common_built_ins_give_what_jq_gives() {
        for (filter, input, expected) in [
            (
                "from_entries",
                r#"[{"Key":"a","Value":false}]"#,
                r#"{"a":false}"#,
            ),
            ("from_entries", r#"[{"name":"a","value":1}]"#, r#"{"a":1}"#),
            ("with_entries(.value += 1)", r#"{"a":1}"#, r#"{"a":2}"#),
            ("del(.[0], .[2])", "[0,1,2,3]", "[1,3]"),
            ("del(.[1:3])", "[0,1,2,3]", "[0,3]"),
            ("del(.[] | select(. > 1))", "[0,2,3,1]", "[0,1]"),
            ("del(.a.b, .c, .z)", r#"{"a":null,"c":1}"#, r#"{"a":null}"#),
            (r#"join(",")"#, "[2.5,null,false]", r#""2.5,,false""#),
            (r#"map(index("b"))"#, r#"[null,"ab"]"#, "[null,1]"),
            (
                r#"map(ltrimstr("a") | rtrimstr("c"))"#,
                r#"[null,"abc"]"#,
                r#"[null,"b"]"#,
            ),
            ("map(IN(1, 2))", "[1,3]", "[true,false]"),
            ("@csv", r#"[1,"a\"b",null,""]"#, r#""1,\"a\"\"b\",,\"\"""#),
            ("@tsv", r#"[1,"a\tb",null]"#, r#""1\ta\\tb\t""#),
        ] {
            assert_eq!(run(filter, input), Ok(expected.into()), "{filter}");
        }
    }

    #[test]
    fn an_error_whose_message_cannot_be_built_is_still_raised() {
        let result = run(r#"error("code " + .)"#, "1");
        assert!(matches!(result, Err(Failure::Raised(_))), "{result:?}");
    }
}
