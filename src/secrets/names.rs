//! Judges how strongly the name of a variable, a header or a field suggests a secret.

/// Secret only as a whole word: `PAT`, but not `PATH`.
const SECRET_WORDS: &str = "AUTH AUTHORIZATION BEARER COOKIE CREDS DSN JWT PAT PW SALT WEBHOOK";
/// Secret at the end of any word: `DBPASS`, `APIKEYS`.
const SECRET_ENDINGS: &str = "KEY KEYS PASS PWD SECRETS TOKEN TOKENS";
/// Secret anywhere in a word.
const SECRET_STEMS: &str = "CREDENTIAL PASSPHRASE PASSWD PASSWORD SECRET";
const HARMLESS_WORDS: &str =
    "ASKPASS BYPASS COMPASS DONKEY HOCKEY HOTKEY HOTKEYS JOCKEY MONKEY SECRETARY TURKEY WHISKEY";
const HARMLESS_NAMES: &str = "OLDPWD PWD SSH_AUTH_SOCK";
/// A name that ends in one of these, or in its plural, can only mean a secret.
const CERTAIN_ENDINGS: &str = "ACCESSKEY APIKEY AUTHORIZATION BEARER ENCRYPTIONKEY LICENSEKEY \
    MASTERKEY PASS PASSPHRASE PASSWD PASSWORD PAT PRIVATEKEY PW PWD SECRET SECRETKEY SIGNINGKEY \
    TOKEN";
/// Last words that only say which copy of a value is meant, as in `API_TOKEN_PROD`.
const QUALIFIERS: &str = "BASE CI DEV LIVE LOCAL NEW OLD PROD PRODUCTION RO RW STAGING TEST";
/// A name that ends in one of these is about a secret, or is another kind of key.
const SETTING_ENDINGS: &str = "ALGORITHM AUDIENCE BACKEND DIR ENV EXPIRY FIELD FILE HEADER ISSUER \
    LENGTH LIFETIME LIMIT METHOD MODE NAME PATH POLICY PREFIX PROVIDER REGION SCOPE TTL TYPE URL \
    USER CACHEKEY PARTITIONKEY PRIMARYKEY PROJECTKEY ROUTINGKEY SORTKEY";

/// How strongly a name suggests that its value is a secret.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Secrecy {
    None,
    /// It has a secret word but names something else, as `JWT_ISSUER` does.
    Possible,
    /// It usually names a secret, as `APP_KEY` does.
    Likely,
    /// It can mean nothing else, as `DB_PASSWORD` does.
    Certain,
}

pub fn is_secret_name(name: &str) -> bool {
    secrecy(name) != Secrecy::None
}

/// Rates a name by its secret words, and by whether it ends in one.
pub fn secrecy(name: &str) -> Secrecy {
    let mut words = split_words(name);
    if is_listed(HARMLESS_NAMES, name) || !words.iter().any(|word| is_secret_word(word)) {
        return Secrecy::None;
    }
    while words.pop_if(|word| is_listed(QUALIFIERS, word)).is_some() {}
    let is_certain = |words: &[String]| {
        let joined = words.concat();
        words.last().is_some_and(|word| is_secret_word(word))
            && (ends_with_any(&joined, CERTAIN_ENDINGS)
                || ends_with_any(joined.trim_end_matches('S'), CERTAIN_ENDINGS))
    };
    if is_certain(&words) {
        return Secrecy::Certain;
    }
    let is_likely = words.last().is_some_and(|word| is_secret_word(word))
        || (1..words.len()).any(|end| is_certain(&words[..end]));
    if is_likely && !ends_with_any(&words.concat(), SETTING_ENDINGS) {
        return Secrecy::Likely;
    }
    Secrecy::Possible
}

/// Returns whether `word` is in a list that is separated by spaces, in any case.
pub fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|entry| entry.eq_ignore_ascii_case(word))
}

/// Returns whether `text` ends in a word of a list that is separated by spaces.
pub fn ends_with_any(text: &str, list: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|ending| text.ends_with(ending))
}

/// Splits `snake_case`, `kebab-case` or `camelCase` into words, in capitals and without digits.
fn split_words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len());
    let mut after_lowercase = false;
    for c in name.chars() {
        if after_lowercase && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c.to_ascii_uppercase());
        after_lowercase = c.is_ascii_lowercase();
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphabetic());
    let words = words.filter(|word| !word.is_empty());
    words.map(str::to_owned).collect()
}

fn is_secret_word(word: &str) -> bool {
    let has_stem = SECRET_STEMS
        .split_ascii_whitespace()
        .any(|stem| word.contains(stem));
    let is_secret =
        has_stem || is_listed(SECRET_WORDS, word) || ends_with_any(word, SECRET_ENDINGS);
    is_secret && !is_listed(HARMLESS_WORDS, word)
}
