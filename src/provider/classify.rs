//! Classifies servers' error messages, and extracts the token counts in them.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};
use serde_json::Value;

use crate::types::error::{ErrorKind, Overflow};

/// The meaning of an error from a server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// A cause that has its own error code.
    Known(ErrorKind),
    /// More tools were offered than the server takes.
    TooManyTools,
    /// The server checked the model's call and refused it. A second try usually gets a valid one.
    InvalidCall,
    /// The request is too large for some limit, which need not be the context window.
    TooLarge,
    /// A temporary failure, in an error that came without a status.
    Transient,
    Unknown,
}

/// A pattern that identifies one kind of error.
struct ErrorPattern {
    cause: Cause,
    /// The statuses that it comes with. Empty for any.
    statuses: &'static [u16],
    /// A regular expression for the message and its codes, in lower case. Empty for any.
    pattern: &'static str,
}

impl ErrorPattern {
    const fn of(kind: ErrorKind, pattern: &'static str) -> Self {
        Self::caused_by(Cause::Known(kind), pattern)
    }

    const fn caused_by(cause: Cause, pattern: &'static str) -> Self {
        Self {
            cause,
            statuses: &[],
            pattern,
        }
    }

    const fn of_status(kind: ErrorKind, statuses: &'static [u16]) -> Self {
        Self::of(kind, "").with_status(statuses)
    }

    const fn with_status(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }
}

/// The first row that matches decides.
const ERROR_PATTERNS: &[ErrorPattern] = {
    use ErrorKind::*;
    &[
        ErrorPattern::of_status(Redirect, &[300, 301, 302, 303, 307, 308]),
        ErrorPattern::caused_by(Cause::InvalidCall, "tool_use_failed"),
        ErrorPattern::of_status(NoCredit, &[402]),
        ErrorPattern::of(NoCredit, "insufficient[_ ](quota|balance|credits)"),
        ErrorPattern::of(
            NoCredit,
            "credit balance is too low|used all available credits",
        ),
        ErrorPattern::of(
            NoCredit,
            "reached your specified .*usage limit|spend_limit_reached",
        ),
        ErrorPattern::of_status(Unauthorized, &[401]),
        ErrorPattern::of(
            Unauthorized,
            "(invalid|incorrect|wrong)[_ ]api[_ ]key|api key not valid",
        ),
        // Waiting never helps a request that is over the limit for a whole minute.
        ErrorPattern::caused_by(Cause::TooLarge, "request too large").with_status(&[413, 429]),
        ErrorPattern::of_status(RateLimited, &[429]),
        ErrorPattern::of(RateLimited, "per minute|rate_limit").with_status(&[413]),
        ErrorPattern::of(NeedsResponses, "v1/responses").with_status(&[400]),
        ErrorPattern::of(ContextTooLong, "context[_ ](length|size|window|limit)"),
        ErrorPattern::of(ContextTooLong, "(prompt|input) is too long|too many tokens"),
        ErrorPattern::of(
            ContextTooLong,
            "input token count.* exceeds|maximum prompt length",
        ),
        ErrorPattern::of(
            ContextTooLong,
            "reduce the length of the messages|maximum model length",
        ),
        ErrorPattern::caused_by(Cause::TooLarge, "").with_status(&[413]),
        ErrorPattern::of(ContentFilter, "content_filter|content_policy_violation"),
        ErrorPattern::caused_by(
            Cause::TooManyTools,
            "tools.*(array too long|maximum (number|of)|at most)",
        ),
        ErrorPattern::caused_by(Cause::TooManyTools, "(too many|maximum( number of)?) tools"),
        ErrorPattern::of(NoToolCalling, "--jinja|--enable-auto-tool-choice"),
        ErrorPattern::of(
            NoToolCalling,
            r"support (tools|tool use)\b|tool calling.? is not supported",
        ),
        ErrorPattern::of(UnknownModel, "model_not_found|supported api model names"),
        ErrorPattern::of(
            UnknownModel,
            r"(unknown|invalid|not a valid|no such) model\b",
        ),
        ErrorPattern::of(
            UnknownModel,
            r"\bmodel:? (\S+ )?(is |was |does )?not (found|exist)",
        ),
        ErrorPattern::of(UnknownModel, r"^model: |\bmodels?\b.*not (found|exist)")
            .with_status(&[404]),
        ErrorPattern::of_status(Forbidden, &[403]),
        ErrorPattern::of_status(NotFound, &[404, 405]),
        ErrorPattern::caused_by(
            Cause::Transient,
            "(server|api|timeout)_error|overloaded|rate_limit",
        ),
    ]
};

/// Patterns that capture the context window.
const WINDOW_PATTERNS: &[&str] = &[
    r"(?:context|prompt|model) (?:length|size|window)(?: is| of)?(?: only)? \(?(\d+)",
    r"(\d+) maximum",
    r"tokens allowed \((\d+)",
    r"limit of (\d+)",
    r"\d \+ \d+ > (\d+)",
];

/// Patterns that capture the request's token count.
const TOKENS_PATTERNS: &[&str] = &[
    r"(?:resulted in|requested(?: about)?|contains|has|too long:) (\d+)(?: input)? tokens",
    r"(?:token count|request) \((\d+)",
    r"(\d+) \+ \d+ > \d",
];

/// Classifies an error by its status and its `message`, which must be in lower case.
pub fn classify(status: Option<u16>, message: &str) -> Cause {
    matching_row(status, message).map_or(Cause::Unknown, |row| ERROR_PATTERNS[row].cause)
}

fn matching_row(status: Option<u16>, message: &str) -> Option<usize> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(ERROR_PATTERNS.iter().map(|row| row.pattern)).expect("the patterns are valid")
    });
    PATTERNS.matches(message).into_iter().find(|&row| {
        let statuses = ERROR_PATTERNS[row].statuses;
        statuses.is_empty() || status.is_some_and(|status| statuses.contains(&status))
    })
}

/// Returns whether an error with no known cause may be about the size of the request.
pub fn speaks_of_size(message: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("token|length|size|large|(^|[^a-z]|too|over)(long|big)")
            .expect("the pattern is valid")
    });
    WORDS.is_match(&message.replace("no longer", ""))
}

/// Returns whether a rate limit's message says that this one request is over the whole limit.
pub fn is_over_whole_limit(message: &str) -> bool {
    static FIGURES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"limit:? (\d+)\b.*\brequested:? ~?(\d+)").expect("the pattern is valid")
    });
    FIGURES
        .captures(message)
        .is_some_and(|found| found[1].parse::<u64>().ok() < found[2].parse().ok())
}

/// Reads the window and token count from a context-length error's body or `message`.
pub fn overflow(body: &Value, message: &str) -> Overflow {
    static SEPARATOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("([0-9]),([0-9])").expect("the pattern is valid"));
    static WINDOW: LazyLock<Vec<Regex>> = LazyLock::new(|| compile(WINDOW_PATTERNS));
    static TOKENS: LazyLock<Vec<Regex>> = LazyLock::new(|| compile(TOKENS_PATTERNS));

    let message = SEPARATOR.replace_all(message, "$1$2");
    let number = |field: &str, patterns: &[Regex]| {
        let in_message = |pattern: &Regex| pattern.captures(&message)?[1].parse().ok();
        let number = body["error"][field].as_u64();
        number
            .or_else(|| patterns.iter().find_map(in_message))
            .filter(|&tokens| tokens > 0)
    };
    Overflow {
        is_suspected: false,
        window: number("n_ctx", &WINDOW),
        tokens: number("n_prompt_tokens", &TOKENS),
    }
}

fn compile(patterns: &[&str]) -> Vec<Regex> {
    let compile = |pattern: &&str| Regex::new(pattern).expect("the pattern is valid");
    patterns.iter().map(compile).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// A status (0 for none), the cause, and the server's message.
    const EXAMPLES: &str = "\
        307 Redirect moved
        400 InvalidCall parameters for tool f did not match schema tool_use_failed
        402 NoCredit you have exceeded your monthly included credits
        429 NoCredit you exceeded your current quota insufficient_quota
        400 NoCredit your credit balance is too low to access the api
        400 NoCredit you have reached your specified workspace api usage limits
        401 Unauthorized who are you?
        400 Unauthorized api key not valid. please pass a valid api key
        429 RateLimited too many tokens, please wait
        429 RateLimited you exceeded your current quota. please retry in 6s
        413 RateLimited rate_limit reached on tokens per minute (tpm)
        429 TooLarge request too large for model m on tokens per min (tpm)
        400 NeedsResponses to use function tools, use /v1/responses
        400 ContextTooLong your input exceeds the context window of this model
        400 ContextTooLong prompt is too long: 9 tokens > 8 maximum
        400 ContextTooLong the input token count (9) exceeds the maximum number of tokens
        400 ContextTooLong please reduce the length of the messages or completion
        413 TooLarge request_too_large
        400 ContentFilter the response was filtered content_filter
        400 TooManyTools invalid 'tools': array too long. expected maximum length 128
        400 TooManyTools maximum tools limit reached
        500 NoToolCalling tools param requires --jinja flag server_error
        400 NoToolCalling \"auto\" tool choice requires --enable-auto-tool-choice
        400 NoToolCalling library/small does not support tools
        400 NoToolCalling `tool calling` is not supported with this model
        400 UnknownModel the supported api model names are a or b, but you passed x
        400 UnknownModel x is not a valid model id
        400 UnknownModel the model `x` does not exist
        400 UnknownModel model not exist
        404 UnknownModel model: claude-x not_found_error
        404 UnknownModel models/x is not found for api version v1
        403 Forbidden not in your region
        404 NotFound 404 page not found
        0 Transient overloaded_error
        0 Transient internal server error api_error
        400 ContextTooLong input length and `max_tokens` exceed context limit: 7 + 2 > 8
        400 Unknown the model could not load the image: file not found
        400 Unknown thinking mode does not support this tool_choice
        400 Unknown context deadline exceeded";

    #[test]
    fn every_row_has_an_example_that_gets_its_cause() {
        let mut rows = BTreeSet::new();
        for example in EXAMPLES.lines() {
            let (status, rest) = example.trim().split_once(' ').unwrap();
            let (expected, message) = rest.split_once(' ').unwrap();
            let status = status.parse().ok().filter(|&status| status != 0);
            let cause = match classify(status, message) {
                Cause::Known(kind) => format!("{kind:?}"),
                other => format!("{other:?}"),
            };
            assert_eq!(cause, expected, "{example}");
            rows.extend(matching_row(status, message));
        }
        assert_eq!(rows, (0..ERROR_PATTERNS.len()).collect());
    }

    #[test]
    fn a_token_or_anything_long_or_large_may_be_about_size() {
        for message in [
            "over the token allowance",
            "longer than allowed",
            "input_too_long",
            "a larger body",
        ] {
            assert!(speaks_of_size(message), "{message}");
        }
        assert!(!speaks_of_size("this project no longer belongs to you"));
    }

    #[test]
    fn figures_are_read_from_each_wording() {
        for message in [
            "maximum context length is 8192 tokens. however, your messages resulted in 9000 tokens",
            "maximum context length is 8,192 tokens. however, you requested about 9,000 tokens",
            "prompt is too long: 9000 tokens > 8192 maximum",
            "input length and `max_tokens` exceed context limit: 9000 + 100 > 8192",
            "the input token count (9000) exceeds the maximum number of tokens allowed (8192)",
            "maximum prompt length is 8192 but the request contains 9000 tokens",
            "prompt contains 9000 tokens, too large for model with 8192 maximum context length",
            "request (9000 tokens) exceeds the available context size (8192 tokens)",
            "input exceeds the configured limit of 8192 tokens. it resulted in 9000 tokens",
        ] {
            let numbers = overflow(&Value::Null, message);
            assert_eq!(
                (numbers.window, numbers.tokens),
                (Some(8192), Some(9000)),
                "{message}"
            );
        }
        let only_window = overflow(
            &Value::Null,
            "loaded with context length of only 4096 tokens",
        );
        assert_eq!((only_window.window, only_window.tokens), (Some(4096), None));
        let body = serde_json::json!({ "error": { "n_ctx": 2048, "n_prompt_tokens": 2050 } });
        let in_fields = overflow(&body, "too long");
        assert_eq!(
            (in_fields.window, in_fields.tokens),
            (Some(2048), Some(2050))
        );
    }
}
