//! Judges what a value looks like: generated, ordinary text, a placeholder or a location.

/// Shorter values turn up in ordinary text by chance.
pub const MIN_DISTINCTIVE_LENGTH: usize = 8;

/// Returns whether some part of a value looks as if a program made it up, as a key or a hash does.
pub fn looks_generated(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    let is_padded = value.len() >= 16 && value.ends_with('=') && value.bytes().all(is_base64_byte);
    is_padded || runs.any(is_random_run) || uuid::Uuid::try_parse(value).is_ok()
}

/// Returns whether a run has more changes of case, changes between letters and digits, and
/// clusters of consonants than words and names have.
fn is_random_run(run: &str) -> bool {
    let mut digit_changes = 0;
    let mut oddities = 0;
    let mut consonants = 0;
    for pair in run.as_bytes().windows(2) {
        let is_digit_change = pair[0].is_ascii_digit() != pair[1].is_ascii_digit();
        let is_case_change = pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        if is_case_change || pair[1].is_ascii_digit() || b"aeiouyAEIOUY".contains(&pair[1]) {
            consonants = 0;
        } else {
            consonants += 1;
        }
        digit_changes += usize::from(is_digit_change);
        oddities += usize::from(is_digit_change || is_case_change || consonants > 3);
    }
    match run.len() {
        ..8 => false,
        8..16 => digit_changes >= 3 || oddities * 3 >= run.len().max(10),
        16..20 => digit_changes >= 3 || oddities * 4 >= run.len(),
        _ => digit_changes >= 1 || oddities * 6 >= run.len(),
    }
}

/// Returns whether a value could occur in any text without being the secret.
pub fn is_ordinary(value: &str) -> bool {
    let length = value.chars().count();
    length < MIN_DISTINCTIVE_LENGTH
        || (length < 20 && is_in_one_case(value))
        || (length <= 10 && value.chars().all(|c| c.is_ascii_digit()))
        || is_rooted_path(value)
}

/// Returns whether a known password is a word, a short number or a path, which would damage other
/// text if it were masked everywhere.
pub fn is_ordinary_password(value: &str) -> bool {
    let length = value.chars().count();
    (length < 12 && is_in_one_case(value))
        || (length < 11 && value.chars().all(|c| c.is_ascii_digit()))
        || (is_rooted_path(value) && value.rfind('/') > Some(0))
}

/// Returns whether a value has only `_`, `-` and letters of one case.
fn is_in_one_case(value: &str) -> bool {
    let letters = || value.chars().filter(|c| !matches!(c, '_' | '-'));
    letters().all(char::is_lowercase) || letters().all(char::is_uppercase)
}

/// Returns whether a value only stands for a secret, as `$TOKEN`, `{key}`, `%s` and `xxxx` do.
pub fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| {
        name.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
            || name
                .chars()
                .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
    };
    let inside = value.trim_start_matches(['$', '#', '%']);
    let is_bracketed = inside.starts_with(['<', '{', '[', '('])
        && (inside.ends_with(['>', '}', ']', ')']) || inside.ends_with(")s"))
        && !inside.starts_with("[\"")
        && !inside.contains("\":");
    let is_variable = value.starts_with(['$', '%']) && is_name(inside.trim_end_matches('%'));
    let lowercase = value.to_ascii_lowercase();
    let is_filler = lowercase.chars().all(|c| "x*.".contains(c));
    let is_request = lowercase.contains("your") && is_name(&value.replace('-', "_"));
    is_variable || is_filler || ((is_bracketed || is_request) && !looks_generated(value))
}

/// Returns whether a value is an address, a host or a path.
pub fn is_location(value: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "._-/:@*".contains(c);
    let host = value.split(':').next().unwrap_or_default();
    let has_suffix = host.rsplit_once('.').is_some_and(|(_, suffix)| {
        (2..=8).contains(&suffix.len()) && suffix.chars().all(|c| c.is_ascii_lowercase())
    });
    let has_folder = value.contains('/') && !looks_generated(value);
    url::Url::parse(value).is_ok_and(|url| url.has_authority())
        || host.parse::<std::net::Ipv4Addr>().is_ok()
        || is_rooted_path(value)
        || (value.chars().all(is_plain) && (has_suffix || has_folder))
}

/// Returns whether a value begins as a path does. Base64 may too, but has far more capitals.
fn is_rooted_path(value: &str) -> bool {
    let capitals = value.chars().filter(char::is_ascii_uppercase).count();
    let is_base64 =
        value.len() >= 20 && capitals * 5 >= value.len() && value.bytes().all(is_base64_byte);
    let mut starts = ["/", "~/", "./"].iter();
    starts.any(|start| value.starts_with(start)) && !is_base64
}

/// Returns whether a byte is in the standard alphabet of base64.
pub fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

pub fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub fn is_name_char(c: char) -> bool {
    is_word_char(c) || c == '.'
}
