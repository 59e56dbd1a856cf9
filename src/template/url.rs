//! The parts of a URL, and how a value stays inside one of them.

/// Stands for a placeholder, or for other unknown text, in the text around a value.
pub const HOLE: char = '\u{fffc}';

/// Returns whether `text` begins with `http://` or `https://`.
pub fn has_web_scheme(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    })
}

/// Returns whether `text` is one `http` or `https` address.
pub fn is_web_address(text: &str) -> bool {
    has_web_scheme(text)
        && !text.contains(|c: char| c.is_whitespace() || c.is_control())
        && ::url::Url::parse(text).is_ok()
}

/// Splits the start of a URL into its scheme, host and port, and whatever follows them.
pub fn split_origin(text: &str) -> (&str, &str) {
    let delimiters = ['/', '?', '#'];
    let first = text.find(delimiters).unwrap_or(text.len());
    let host = if text[first..].starts_with("//") {
        text.len() - text[first..].trim_start_matches('/').len()
    } else {
        0
    };
    let length = text[host..].find(delimiters).unwrap_or(text.len() - host);
    text.split_at(host + length)
}

/// Returns the origin of a URL as it is shown to people: without a user or a password.
pub fn shown_origin(text: &str) -> String {
    let (origin, _) = split_origin(text);
    let Some((credentials, host)) = origin.rsplit_once('@') else {
        return origin.to_owned();
    };
    match credentials.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://{host}"),
        None => host.to_owned(),
    }
}

/// Counts the dots written beside a value in its segment of a URL's path. Returns `None` if the
/// value is not in the path, or if the segment has other text and so cannot be `.` or `..`.
pub fn dots_beside(before: &str, after: &str) -> Option<usize> {
    let url = before.rsplit(char::is_whitespace).next()?;
    if url.contains(['?', '#']) {
        return None;
    }
    let left = before.rsplit('/').next()?;
    let right = after.split(['/', '?', '#', ' ', '\n', '"', '\'']).next()?;
    let beside = [left, right].concat().replace(HOLE, "");
    beside.chars().all(|c| c == '.').then_some(beside.len())
}

/// Refuses an encoded value that would make `.` or `..` a segment of a path. `beside` comes from
/// [`dots_beside`].
pub fn check_segments(name: &str, encoded: &str, beside: Option<usize>) -> Result<(), String> {
    let is_dots = |segment: &str| segment == "." || segment == "..";
    let fills_segment = beside.is_some_and(|dots| is_dots(&(".".repeat(dots) + encoded)));
    if fills_segment || (encoded.contains('/') && encoded.split('/').any(is_dots)) {
        return Err(format!(
            "`{name}` must not make `.` or `..` a segment of the URL's path"
        ));
    }
    Ok(())
}
