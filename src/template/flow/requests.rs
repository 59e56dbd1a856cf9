//! Keeps a value inside its part of a URL, or of a request that curl or a similar program makes.

use super::checker::Checker;
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Level, Occurrence, Value};
use crate::template::filter::Filter;
use crate::template::guard::Guard;
use crate::template::input::Kind;
use crate::template::programs::{CommandLine, Role, languages::USE_AN_ENUM};
use crate::template::shell::{Part, Word};
use crate::template::url::{self, HOLE};
use crate::template::variables::push_new;

/// How the name of a variable that holds a web address ends.
const ADDRESS_NAMES: &[&str] = &["API", "URL", "ENDPOINT"];

const ONE_LINE: Guard = Guard::Without("\r\n", "which would end the header");
const NAMES_A_FILE: &str = "which the command would read as naming a file";

impl Checker<'_> {
    /// Gives the `url` filter to the placeholders of a written word that looks like a URL, up to
    /// the first white space. They are then encoded wherever the word goes.
    pub fn encode_written_url(&mut self, word: &Word, expanded: &Expansion) {
        if self.url_in(&expanded.unprocessed()).is_none() {
            return;
        }
        let is_written_out = matches!(word.parts.first(), Some(Part::Text(it)) if !it.is_empty());
        for Occurrence { value, before, .. } in expanded.occurrences() {
            // After a variable, a choice of the author's may be a whole path.
            let is_encoded = is_written_out || value.is_text();
            if value.level == Level::Written && is_encoded && !before.contains(char::is_whitespace)
            {
                let placeholder = &mut self.placeholders[value.placeholder].placeholder;
                placeholder.filter.get_or_insert(Filter::Url);
            }
        }
    }

    /// Records the placeholders that `text` has in a path after a variable.
    pub fn note_path_after_variable(&mut self, text: &Expansion) {
        if matches!(text.atoms.first(), Some(Atom::Unknown(_))) {
            for Occurrence { value, before, .. } in text.occurrences() {
                if value.level == Level::Written && before.contains(['/', '?']) {
                    self.after_base.insert(value.placeholder);
                }
            }
        }
    }

    /// Keeps a value from making `.` or `..` a segment of a URL's path.
    pub fn guard_segment(&mut self, occurrence: &Occurrence) {
        let beside = url::dots_beside(&occurrence.before, &occurrence.after);
        self.guard(occurrence.value, Guard::NoDotSegment(beside));
    }

    /// Returns the URL that `word` looks like, alone or as the value in `--option=…`.
    fn url_in(&self, word: &Expansion) -> Option<Expansion> {
        let address = match word.prefix().split_once('=') {
            Some((option, _)) if option.starts_with('-') => word.after(option.len() + 1),
            _ => word.clone(),
        };
        let is_url = match &address.atoms[..] {
            [Atom::Text(start), ..] => url::has_web_scheme(start),
            [Atom::Unknown(variable), Atom::Text(path), ..] => {
                let name = variable.to_uppercase();
                let last = name.rsplit('_').next().unwrap_or_default();
                // The key in an `s3://` address is not percent-encoded.
                path.starts_with(['/', '?'])
                    && ADDRESS_NAMES.contains(&last)
                    && !name.contains("S3")
            }
            _ => false,
        };
        is_url.then_some(address)
    }

    /// Follows `word` as a URL, if it looks like one.
    pub fn check_if_url(&mut self, word: &Expansion) {
        // In a message, the URL ends at white space.
        let address = self.url_in(&word.unprocessed()).unwrap_or_default();
        let fields = address.fields();
        if let Some(first) = fields.first() {
            self.check_url(first);
        }
    }

    /// Follows a word that is a part of a request.
    pub fn check_request_part(&mut self, word: &Expansion, role: Role) {
        if role == Role::Url {
            return self.check_url(word);
        }
        for occurrence in word.occurrences() {
            let value = occurrence.value;
            match role {
                Role::Endpoint if word.atoms.len() > 1 => self.encode_in_url(&occurrence),
                Role::Header => {
                    self.guard_text(value, ONE_LINE);
                    self.text_or_file(&occurrence);
                }
                Role::Body => self.form_field(&occurrence),
                Role::BodyOrFile => {
                    self.text_or_file(&occurrence);
                    self.form_field(&occurrence);
                }
                Role::TextOrFile => self.text_or_file(&occurrence),
                Role::EncodedField if occurrence.before.contains('=') => {}
                Role::EncodedField if occurrence.before.contains('@') => self.upload(value),
                Role::EncodedField => self.forbid(value, "@", NAMES_A_FILE),
                Role::FieldOrFile | Role::Multipart => self.field_or_file(&occurrence, role),
                Role::RequestItem => self.request_item(&occurrence),
                Role::Upload | Role::OptionsFile => self.upload(value),
                _ => {}
            }
        }
    }

    /// Checks the values in `text`, which a header or a body reads from a file or from stdin.
    pub fn check_request_file(&mut self, text: &Expansion, role: Role) {
        for occurrence in text.occurrences() {
            let value = occurrence.value;
            if role == Role::BodyOrFile {
                self.form_field(&occurrence);
            } else if value.is_text() {
                self.guard(value, ONE_LINE);
            }
        }
    }

    /// Corrects the roles that depend on other arguments.
    pub fn refine_request_roles(&self, line: &mut CommandLine) {
        // HTTPie takes a method and a URL before its items.
        for operand in &mut line.operands {
            if operand.role != Role::RequestItem {
                break;
            }
            if !self.is_method(&operand.word) {
                operand.role = Role::Url;
                break;
            }
            operand.role = Role::Data;
        }
        // A body is plain text if a header says that it is not a form.
        let mut headers = line.options.iter().filter(|it| it.role == Role::Header);
        let is_other_type = headers.any(|header| {
            let text = header.word.text().to_lowercase();
            text.starts_with("content-type:") && !text.contains("urlencoded")
        });
        for option in &mut line.options {
            match option.role {
                Role::Body if is_other_type => option.role = Role::Data,
                Role::BodyOrFile if is_other_type => option.role = Role::TextOrFile,
                _ => {}
            }
        }
    }

    /// Returns whether `word` is an HTTP method, or a choice of them.
    fn is_method(&self, word: &Expansion) -> bool {
        let is_method = |text: &str| text.chars().all(|c| c.is_ascii_uppercase());
        if let Some(value) = word.only_value() {
            let mut choices = self.input(value).listed.iter();
            let are_methods = choices.all(|it| it.as_str().is_some_and(is_method));
            return self.input(value).kind == Kind::Listed && are_methods;
        }
        word.literal().is_some_and(is_method)
    }

    fn check_url(&mut self, address: &Expansion) {
        self.note_host(address);
        for occurrence in address.occurrences() {
            let value = occurrence.value;
            if !value.is_text() {
                continue;
            }
            let mut earlier = occurrence.earlier.iter().map(Atom::value);
            let is_first = earlier.all(|it| it.is_some_and(|it| it.is_merged));
            if is_first && value.lead.is_none() && self.bound(value).is_free() {
                self.url_start(&occurrence);
                continue;
            }
            if lengthens_host(&occurrence) {
                if self.filter(value) != Some(Filter::UrlPath) {
                    let advice = "write the `/` or the `?` before it in the command";
                    return self.refuse(value, "could lengthen the URL's host", advice);
                }
                self.guard(value, Guard::BeginsPath);
            }
            self.encode_in_url(&occurrence);
        }
    }

    /// Follows a value that is a whole URL, or the start of one.
    fn url_start(&mut self, occurrence: &Occurrence) {
        let value = occurrence.value;
        if occurrence.after.starts_with("://") {
            return self.refuse(value, "would choose the URL's scheme", USE_AN_ENUM);
        }
        if occurrence.after.is_empty() {
            self.guard(value, Guard::WebAddress);
        } else {
            self.guard(value, Guard::WebAddressOrHost);
        }
        self.escape(value, Escape::UrlGlob);
    }

    fn encode_in_url(&mut self, occurrence: &Occurrence) {
        if self.bound(occurrence.value).is_free() {
            self.escape(occurrence.value, Escape::Url);
            self.guard_segment(occurrence);
        }
    }

    fn note_host(&mut self, address: &Expansion) {
        let mut text = String::new();
        for atom in &address.atoms {
            text += &match atom {
                Atom::Text(known) => known.replace(HOLE, "…"),
                Atom::Unknown(variable) if variable.is_empty() => "$(…)".to_owned(),
                Atom::Unknown(variable) => format!("${variable}"),
                Atom::Value(value) => format!("{{{{{}}}}}", self.bound(*value).placeholder.name),
            };
        }
        let origin = url::shown_origin(&text);
        if !origin.is_empty() {
            push_new(&mut self.findings.hosts, &origin);
        }
    }

    /// Encodes a value that is a name or a value in `name=value&…`.
    fn form_field(&mut self, occurrence: &Occurrence) {
        let text = format!("{}{HOLE}{}", occurrence.before, occurrence.after);
        if is_form(&text) && self.bound(occurrence.value).is_free() {
            self.escape(occurrence.value, Escape::Url);
        }
    }

    fn text_or_file(&mut self, occurrence: &Occurrence) {
        if occurrence.before.starts_with('@') {
            return self.upload(occurrence.value);
        }
        if occurrence.may_begin_word() {
            self.forbid_first(occurrence.value, "@", NAMES_A_FILE);
        }
    }

    /// Follows a value in `name=text` or `name=@file`.
    fn field_or_file(&mut self, occurrence: &Occurrence, role: Role) {
        let value = occurrence.value;
        let Some((_, text)) = occurrence.before.split_once('=') else {
            if occurrence.after.contains('=') {
                self.forbid(value, "=", "which would end the field's name");
            } else {
                self.forbid(value, "@<", NAMES_A_FILE);
            }
            return;
        };
        let leads = text.chars().all(|c| c == HOLE || c == ' ');
        if text.starts_with(['@', '<']) && !text.contains(';') {
            return self.upload(value);
        }
        if role == Role::FieldOrFile {
            if leads {
                self.forbid_first(value, "@", NAMES_A_FILE);
            }
        } else if text.is_empty()
            && (occurrence.after.is_empty() || occurrence.after.starts_with(';'))
        {
            self.escape(value, Escape::Multipart);
        } else if text.starts_with('"') && text.matches('"').count() == 1 {
            self.forbid(value, "\"", "which would end the field");
            self.escape(value, Escape::Backslashes);
        } else {
            self.forbid(value, ";", "which would end the field");
            if leads {
                self.forbid_first(value, "@<\"( \t", NAMES_A_FILE);
            }
        }
    }

    /// Follows a value in an item of HTTPie, whose first separator says what kind of item it is.
    fn request_item(&mut self, occurrence: &Occurrence) {
        let value = occurrence.value;
        let separators = [':', '=', '@'];
        let before = &occurrence.before;
        let item = before.trim_start_matches(|c| !separators.contains(&c));
        let text = item.trim_start_matches(separators);
        let separator = &item[..item.len() - text.len()];
        if separator.contains('@') {
            return self.upload(value);
        }
        if separator.is_empty() {
            self.forbid(value, "@", NAMES_A_FILE);
        } else if text.chars().all(|c| c == HOLE) {
            self.forbid_first(value, "@=", "which would change the kind of the item");
        }
        if separator == ":" {
            self.guard_text(value, ONE_LINE);
        }
    }

    /// Lets a value name a file to send only if it cannot leave the working folder.
    fn upload(&mut self, value: Value) {
        if value.is_text() && !self.bound(value).is_word() && !self.input(value).is_path {
            let advice = "give it `type = \"path\"`, which keeps it inside the working folder";
            return self.refuse(value, "could name any file to send", advice);
        }
        let because = "with which the command would read other files";
        self.forbid(value, ",;\"{}[]", because);
    }

    fn forbid(&mut self, value: Value, characters: &'static str, because: &'static str) {
        self.guard_text(value, Guard::Without(characters, because));
    }

    fn forbid_first(&mut self, value: Value, characters: &'static str, because: &'static str) {
        self.guard_text(value, Guard::NotFirst(characters, because));
    }
}

/// Returns whether a body begins with `name=`.
pub fn is_form(text: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || c == HOLE || "_-.[]%".contains(c);
    text.trim_start_matches(is_in_name).starts_with('=')
}

/// Returns whether a value comes straight after what may be a complete host.
fn lengthens_host(occurrence: &Occurrence) -> bool {
    let (origin, path) = url::split_origin(&occurrence.before);
    let ends_host = occurrence.after.is_empty() || occurrence.after.starts_with(['/', '?', ':']);
    let follows_host = match occurrence.earlier.last() {
        _ if occurrence.value.lead.is_some() => occurrence
            .before
            .ends_with(|c: char| c == HOLE || c.is_alphanumeric()),
        Some(Atom::Unknown(_)) => true,
        Some(Atom::Text(text)) => ends_host && text.ends_with(char::is_alphanumeric),
        _ => false,
    };
    follows_host && path.is_empty() && !origin.is_empty()
}
