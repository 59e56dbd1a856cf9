//! Reads what the headers of an HTTP response say of its body, and of what to do next.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderName, LINK, LOCATION, RETRY_AFTER};
use url::Url;

use crate::text::StreamDecoder;

/// The endings of media types that are text, beside `text/*`.
const TEXT_TYPES: [&str; 6] = ["json", "xml", "yaml", "csv", "javascript", "urlencoded"];

/// Returns what converts the body to UTF-8, if it is text in another charset.
pub fn decoder(response: &Response) -> Option<StreamDecoder> {
    charset(&header(response, CONTENT_TYPE)?).map(StreamDecoder::new)
}

pub fn location(response: &Response) -> Option<Url> {
    response.url().join(&header(response, LOCATION)?).ok()
}

/// Describes the next page, the location and the time to wait, as far as the response has them.
pub fn notes(response: &Response) -> Vec<String> {
    let mut notes = Vec::new();
    for value in response.headers().get_all(LINK) {
        if let Some(target) = next_link(&String::from_utf8_lossy(value.as_bytes()))
            && let Ok(address) = response.url().join(target)
        {
            notes.push(format!("There is a next page: {address}"));
            break;
        }
    }
    if let Some(address) = location(response) {
        notes.push(format!("Location: {address}"));
    }
    if let Some(wait) = header(response, RETRY_AFTER) {
        notes.push(format!("Retry-After: {wait}"));
    }
    notes
}

fn header(response: &Response, name: HeaderName) -> Option<Cow<'_, str>> {
    let value = response.headers().get(name)?;
    Some(String::from_utf8_lossy(value.as_bytes()))
}

/// Returns the charset of a text type, unless it is UTF-8. Some servers add one to images too.
fn charset(content_type: &str) -> Option<&'static Encoding> {
    let (media_type, parameters) = content_type.split_once(';')?;
    let media_type = media_type.trim().to_ascii_lowercase();
    let is_text =
        media_type.starts_with("text/") || TEXT_TYPES.iter().any(|end| media_type.ends_with(end));
    let label = parameter(parameters, "charset").filter(|_| is_text)?;
    Encoding::for_label_no_replacement(label.as_bytes()).filter(|&encoding| encoding != UTF_8)
}

/// Returns the target of the link whose `rel` includes `next`, as RFC 8288 writes it.
fn next_link(mut links: &str) -> Option<&str> {
    loop {
        let (_, link) = links.split_once('<')?;
        let (target, rest) = link.split_once('>')?;
        let parameters = split_unquoted(rest, ',').next()?;
        let mut relations = parameter(parameters, "rel").unwrap_or_default().split(' ');
        if relations.any(|relation| relation.eq_ignore_ascii_case("next")) {
            return Some(target.trim());
        }
        links = &rest[parameters.len()..];
    }
}

/// Finds a value in `a=1; b="2"`.
fn parameter<'a>(parameters: &'a str, wanted: &str) -> Option<&'a str> {
    let mut pairs = split_unquoted(parameters, ';').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
    Some(value.trim().trim_matches('"'))
}

fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    text.split(move |c: char| {
        if c == '"' && !is_escaped {
            is_quoted = !is_quoted;
        }
        is_escaped = c == '\\' && !is_escaped;
        c == separator && !is_quoted
    })
}

#[cfg(test)]
mod tests {
    use super::{charset, next_link};

    #[test]
    fn the_next_link_is_found_among_others() {
        for (links, next) in [
            (
                r#"</1>; rel="prev", </3?a=b,c;d>; rel="next""#,
                Some("/3?a=b,c;d"),
            ),
            ("</2>;REL=Next", Some("/2")),
            (r#"</2>; title="a, <b>"; rel="last next""#, Some("/2")),
            (r#"</1>; title="\"; rel=next"; rel=prev"#, None),
            (r#"</1>; rel="next-archive", <"#, None),
        ] {
            assert_eq!(next_link(links), next, "{links}");
        }
    }

    #[test]
    fn only_text_has_a_charset() {
        let name = |content_type| charset(content_type).map(|it| it.name());
        assert_eq!(
            name("text/csv; header=x; Charset=\"sjis\""),
            Some("Shift_JIS")
        );
        assert_eq!(
            name("application/ld+json;charset=latin1"),
            Some("windows-1252")
        );
        assert_eq!(name("application/pdf;charset=ISO-8859-1"), None);
        assert_eq!(name("text/plain; charset=utf-8"), None);
        assert_eq!(name("text/plain; charset=unheard-of"), None);
    }
}
