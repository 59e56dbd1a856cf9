//! Escapes: encodings that a program turns back into the value.

use super::url;
use crate::text::percent_encoded;

/// An encoding that one use of a value needs. Several apply in the order of the variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Escape {
    /// Puts `./` before a path that could be read as `host:file`, `NAME=value` or `@file`.
    LocalPath,
    /// Keeps a negative number from making SQL's `--` with the minus before it.
    AfterMinus,
    /// Percent-encodes a part of a URL, or a field of a form.
    Url,
    /// Keeps curl from reading `[1-5]` and `{a,b}` in a whole URL as many URLs.
    UrlGlob,
    /// Quotes a field of `curl -F`, which could otherwise name a file.
    Multipart,
    /// Doubles backslashes, for a program that reads `\n` as a line break.
    Backslashes,
    /// Doubles backslashes and `%`.
    PrintfFormat,
}

impl Escape {
    pub fn apply(self, text: &str) -> String {
        match self {
            Self::Url => percent_encoded(text),
            _ if !self.is_needed_by(text) => text.to_owned(),
            Self::LocalPath => format!("./{text}"),
            Self::AfterMinus => format!(" {text}"),
            Self::UrlGlob => {
                let (origin, rest) = url::split_origin(text);
                let rest = rest.replace('[', "%5B").replace(']', "%5D");
                [origin, &rest]
                    .concat()
                    .replace('{', "%7B")
                    .replace('}', "%7D")
            }
            Self::Multipart => format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")),
            Self::Backslashes => text.replace('\\', r"\\"),
            Self::PrintfFormat => text.replace('\\', r"\\").replace('%', "%%"),
        }
    }

    /// Returns whether `text` would be misread if it were not escaped.
    pub fn is_needed_by(self, text: &str) -> bool {
        match self {
            Self::LocalPath => {
                let first = text.split('/').next().unwrap_or_default();
                first.contains([':', '=']) || first.starts_with(['@', '+'])
            }
            Self::AfterMinus => text.starts_with('-'),
            Self::Url => text.contains(|c: char| "/\\?#&=+%@:;[]{}".contains(c) || c.is_control()),
            Self::UrlGlob => {
                let (_, rest) = url::split_origin(text);
                rest.contains(['[', ']']) || text.contains(['{', '}'])
            }
            Self::Multipart => {
                text.starts_with(['@', '<', '"', '(', ')'])
                    || text.contains(';')
                    || text.trim() != text
            }
            Self::Backslashes => text.contains('\\'),
            Self::PrintfFormat => text.contains(['\\', '%']),
        }
    }

    /// Returns what a value must satisfy when it cannot be escaped, as the end of "`name` must …".
    pub fn requirement(self) -> &'static str {
        match self {
            Self::LocalPath => "begin with `./`, or the command could read it as more than a path",
            Self::AfterMinus => "not be negative, since it follows a minus sign in SQL",
            Self::Url => "not contain any of /\\?#&=+%@:;[]{}, since it goes in a URL as it is",
            Self::UrlGlob => "not contain brackets or braces, which curl would expand",
            Self::Multipart => {
                "not contain `;`, begin with one of @<\"() or have spaces around it, which curl \
                 would act on"
            }
            Self::Backslashes => "not contain a backslash, which the command would interpret",
            Self::PrintfFormat => "not contain a backslash or `%`, which printf would interpret",
        }
    }
}
