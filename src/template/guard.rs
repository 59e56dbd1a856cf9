//! Guards: what a value must be like when a call arrives.

use super::escape::Escape;
use super::url;
use crate::types::arguments::Json;

/// A condition that one use of a value sets.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    /// It could begin an option, if the placeholders `after` are all empty.
    NoOption {
        after: Vec<usize>,
    },
    /// A dash follows it, which would begin an option if it and those `after` were empty.
    NotEmpty {
        after: Vec<usize>,
    },
    /// A program that gets it may print any part of it, and that may begin an option.
    NoInnerOption,
    /// It could be one of `echo`'s options.
    NoEchoOption,
    /// It must not begin with one of these characters, for this reason.
    NotFirst(&'static str, &'static str),
    /// It must not hold any of these characters, for this reason.
    Without(&'static str, &'static str),
    /// make expands it, and a recipe then gives it to a shell.
    SafeForMake,
    /// It is in a URL's path. The number comes from [`url::dots_beside`].
    NoDotSegment(Option<usize>),
    /// It follows a host, which it must not lengthen.
    BeginsPath,
    WebAddress,
    /// It begins a URL.
    WebAddressOrHost,
    /// One use needs an escape that cannot reach it, or that would harm another use.
    Unescaped(Escape),
}

/// A value that the guards check.
pub struct Candidate<'a> {
    pub name: &'a str,
    pub value: &'a Json,
    /// What a program will see, before any escape.
    pub text: &'a str,
    /// What is passed on.
    pub escaped: &'a str,
    pub may_hold_options: bool,
    /// A dash at its start is meant, or something keeps it from beginning its word.
    pub dash_is_allowed: bool,
    /// Says whether a placeholder gives no text in this call.
    pub is_empty: &'a dyn Fn(usize) -> bool,
}

impl Guard {
    /// Checks a value. The error is a sentence for the model.
    pub fn check(&self, candidate: &Candidate) -> Result<(), String> {
        if let Self::NoDotSegment(beside) = self {
            return url::check_segments(candidate.name, candidate.escaped, *beside);
        }
        match self.unmet_requirement(candidate) {
            Some(requirement) => Err(format!("`{}` must {requirement}", candidate.name)),
            None => Ok(()),
        }
    }

    /// Returns the requirement that a value fails, as the end of "`name` must …".
    fn unmet_requirement(&self, candidate: &Candidate) -> Option<String> {
        let text = candidate.text;
        let leads = |after: &[usize]| {
            !candidate.dash_is_allowed && after.iter().all(|&index| (candidate.is_empty)(index))
        };
        let requirement = match self {
            Self::NoOption { after } if leads(after) && is_option(text) => {
                "not begin with `-`, which the command would read as an option"
            }
            Self::NotEmpty { after } if leads(after) && text.is_empty() => {
                "not be empty, or the command would read what follows as an option"
            }
            Self::NoInnerOption if !candidate.may_hold_options && holds_option(candidate.value) => {
                "have `-` only after a letter or a digit, since a later command could read the \
                 rest as an option"
            }
            Self::NoEchoOption if is_echo_option(text) => "not be one of echo's options",
            Self::NotFirst(characters, because) => {
                let first = text.chars().next().filter(|&c| characters.contains(c))?;
                return Some(format!("not begin with `{first}`, {because}"));
            }
            Self::Without(characters, because) => {
                let found = match text.chars().find(|&c| characters.contains(c))? {
                    '\n' | '\r' => "a line break".to_owned(),
                    other => format!("`{other}`"),
                };
                return Some(format!("not contain {found}, {because}"));
            }
            Self::SafeForMake
                if !text
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-./,:@+".contains(c)) =>
            {
                "hold only letters, digits and _-./,:@+, since make could run anything else"
            }
            Self::BeginsPath if !text.is_empty() && !text.starts_with('/') => {
                "begin with `/`, since it follows the host of a URL"
            }
            Self::WebAddress if !url::is_web_address(text) => {
                "be one address that begins with http:// or https://"
            }
            Self::WebAddressOrHost if !url::is_web_address(text) && !is_host(text) => {
                "be a host, or an address that begins with http:// or https://"
            }
            Self::Unescaped(escape) if escape.is_needed_by(text) => escape.requirement(),
            _ => return None,
        };
        Some(requirement.to_owned())
    }
}

/// Returns whether `echo` could take `text` for its options.
pub fn is_echo_option(text: &str) -> bool {
    let letters = text.strip_prefix('-').unwrap_or_default();
    !letters.is_empty() && letters.chars().all(|c| "neE".contains(c))
}

/// Returns whether `text` reads as an option. A dash and a space begin a list item instead.
pub fn is_option(text: &str) -> bool {
    text.starts_with('-') && !text.starts_with("- ")
}

/// Returns whether an option would begin if `value` were split anywhere but inside a word.
fn holds_option(value: &Json) -> bool {
    if let Some(fields) = value.fields() {
        return fields.0.values().any(holds_option);
    }
    if let Some(items) = value.items() {
        return items.iter().any(holds_option);
    }
    let text = value.plain();
    text.match_indices('-').any(|(at, _)| {
        let is_inside_word = text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '-');
        !is_inside_word && is_option(&text[at..])
    })
}

fn is_host(text: &str) -> bool {
    let (host, port) = text.split_once(':').unwrap_or((text, "80"));
    !host.is_empty()
        && host
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && port.parse::<u16>().is_ok()
}
