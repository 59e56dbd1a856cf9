//! Keeps a value inside its part of a URL, or of a request that curl or its kind makes.

use super::tracer::Tracer;
use crate::template::error::Compiled;
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Sighting, Value};
use crate::template::filter::Filter;
use crate::template::guard::Guard;
use crate::template::input::Kind;
use crate::template::programs::{CommandLine, Role, languages};
use crate::template::url::{self, HOLE};
use crate::template::variables::push_new;

/// How the name of a variable that holds a web address ends.
const ADDRESS_NAMES: &[&str] = &["API", "URL", "ENDPOINT"];

const ENDS_THE_HEADER: &str = "which would end the header";
const NAMES_A_FILE: &str = "which the command would read as naming a file";

impl Tracer<'_> {
    /// The URL that `word` looks like, alone or as the value in `--option=…`.
    pub fn url_in(&self, word: &Expansion) -> Option<Expansion> {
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
    pub fn use_if_url(&mut self, word: &Expansion) -> Compiled {
        // In a message, the URL ends at a space.
        match self
            .url_in(word)
            .and_then(|address| address.fields().into_iter().next())
        {
            Some(address) => self.use_url(&address),
            None => Ok(()),
        }
    }

    /// Follows a word that is a part of a request.
    pub fn use_in_request(&mut self, word: &Expansion, role: Role) -> Compiled {
        if role == Role::Url {
            return self.use_url(word);
        }
        for sighting in word.sightings() {
            let value = sighting.value;
            match role {
                Role::Endpoint if word.atoms.len() > 1 => self.encode_in_url(&sighting),
                Role::Header => {
                    self.forbid(value, "\r\n", ENDS_THE_HEADER);
                    self.text_or_file(&sighting)?;
                }
                Role::Body => self.form_field(&sighting),
                Role::BodyOrFile => {
                    self.text_or_file(&sighting)?;
                    self.form_field(&sighting);
                }
                Role::TextOrFile => self.text_or_file(&sighting)?,
                Role::EncodedField if sighting.before.contains('=') => {}
                Role::EncodedField if sighting.before.contains('@') => self.upload(value)?,
                Role::EncodedField => self.forbid(value, "@", NAMES_A_FILE),
                Role::FieldOrFile | Role::Multipart => self.field_or_file(&sighting, role)?,
                Role::RequestItem => self.request_item(&sighting)?,
                Role::Upload | Role::OptionsFile => self.upload(value)?,
                _ => {}
            }
        }
        self.use_file_in_request(word, role)
    }

    /// Follows the values in a file, or on stdin, that `word` has read into a request.
    fn use_file_in_request(&mut self, word: &Expansion, role: Role) -> Compiled {
        if role == Role::OptionsFile {
            self.code_stream(self.read_file(word), &languages::SETTING, None)?;
        } else if word.prefix().starts_with('@') {
            for mut text in self.read_file(&word.after(1)) {
                self.number_relayed(&mut text);
                for sighting in text.sightings() {
                    match role {
                        Role::BodyOrFile => self.form_field(&sighting),
                        Role::Header => self.forbid(sighting.value, "\r\n", ENDS_THE_HEADER),
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes a body for plain text if a header says that it is not a form.
    pub fn note_body_type(line: &mut CommandLine) {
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

    /// Whether `word` is an HTTP method, or a choice of them.
    pub fn is_method(&self, word: &Expansion) -> bool {
        let is_method = |text: &str| text.chars().all(|c| c.is_ascii_uppercase());
        if let Some(value) = word.only_value() {
            let input = &self.bound(value).placeholder.input;
            let mut choices = input.listed.iter();
            return input.kind == Kind::Listed
                && choices.all(|it| it.as_str().is_some_and(is_method));
        }
        word.literal().is_some_and(is_method)
    }

    fn use_url(&mut self, address: &Expansion) -> Compiled {
        self.note_host(address);
        for sighting in address.sightings() {
            let value = sighting.value;
            if !self.bound(value).is_text() {
                continue;
            }
            if sighting.before.is_empty() && self.bound(value).is_free() {
                self.url_start(&sighting)?;
                continue;
            }
            if lengthens_host(&sighting) {
                if self.bound(value).placeholder.filter != Some(Filter::UrlPath) {
                    let advice = "write the `/` or the `?` before it in the command";
                    return Err(self.refuse(value, "could lengthen the URL's host", advice));
                }
                self.guard(value, Guard::BeginsPath);
            }
            self.encode_in_url(&sighting);
        }
        Ok(())
    }

    /// Follows a value that is a whole URL, or the start of one.
    fn url_start(&mut self, sighting: &Sighting) -> Compiled {
        let value = sighting.value;
        if sighting.after.starts_with("://") {
            let advice = "list the choices in an `enum`";
            return Err(self.refuse(value, "would choose the URL's scheme", advice));
        }
        if sighting.after.is_empty() {
            self.guard(value, Guard::WebAddress);
        } else {
            self.guard(value, Guard::WebAddressOrHost);
        }
        self.escape(value, Escape::UrlGlob);
        Ok(())
    }

    fn encode_in_url(&mut self, sighting: &Sighting) {
        if self.bound(sighting.value).is_free() {
            self.escape(sighting.value, Escape::Url);
            self.guard_segment(sighting);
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
    fn form_field(&mut self, sighting: &Sighting) {
        let is_name = |text: &str| {
            text.chars()
                .all(|c| c.is_alphanumeric() || c == HOLE || "_-.[]%".contains(c))
        };
        let text = format!("{}{HOLE}{}", sighting.before, sighting.after);
        let is_form = text.split_once('=').is_some_and(|(name, _)| is_name(name));
        if is_form && self.bound(sighting.value).is_free() {
            self.escape(sighting.value, Escape::Url);
        }
    }

    fn text_or_file(&mut self, sighting: &Sighting) -> Compiled {
        if sighting.before.starts_with('@') {
            return self.upload(sighting.value);
        }
        if sighting.leads() {
            self.forbid_first(sighting.value, "@", NAMES_A_FILE);
        }
        Ok(())
    }

    /// Follows a value in `name=text` or `name=@file`.
    fn field_or_file(&mut self, sighting: &Sighting, role: Role) -> Compiled {
        let value = sighting.value;
        let Some((_, text)) = sighting.before.split_once('=') else {
            if sighting.after.contains('=') {
                self.forbid(value, "=", "which would end the field's name");
            } else {
                self.forbid(value, "@<", NAMES_A_FILE);
            }
            return Ok(());
        };
        let leads = text.chars().all(|c| c == HOLE || c == ' ');
        if text.starts_with(['@', '<']) && !text.contains(';') {
            return self.upload(value);
        }
        if role == Role::FieldOrFile {
            if leads {
                self.forbid_first(value, "@", NAMES_A_FILE);
            }
        } else if text.is_empty() && (sighting.after.is_empty() || sighting.after.starts_with(';'))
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
        Ok(())
    }

    /// Follows a value in an item of HTTPie, whose first separator says what kind of item it is.
    fn request_item(&mut self, sighting: &Sighting) -> Compiled {
        let value = sighting.value;
        let separators = [':', '=', '@'];
        let item = sighting
            .before
            .trim_start_matches(|c| !separators.contains(&c));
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
            self.forbid(value, "\r\n", ENDS_THE_HEADER);
        }
        Ok(())
    }

    /// Lets a value name a file to send only if it cannot leave the working folder.
    fn upload(&mut self, value: Value) -> Compiled {
        let bound = self.bound(value);
        if bound.is_text() && !bound.is_word() && !bound.placeholder.input.is_path {
            let advice = "give it `type = \"path\"`, which keeps it inside the working folder";
            return Err(self.refuse(value, "could name any file to send", advice));
        }
        self.forbid(
            value,
            ",;\"{}[]",
            "with which the command would read other files",
        );
        Ok(())
    }

    fn forbid(&mut self, value: Value, characters: &'static str, because: &'static str) {
        self.guard_text(
            value,
            Guard::Without {
                characters,
                because,
            },
        );
    }

    fn forbid_first(&mut self, value: Value, characters: &'static str, because: &'static str) {
        self.guard_text(
            value,
            Guard::NotFirst {
                characters,
                because,
            },
        );
    }
}

/// Whether a value comes straight after what may be a complete host.
fn lengthens_host(sighting: &Sighting) -> bool {
    let (origin, path) = url::split_origin(&sighting.before);
    let ends_host = sighting.after.is_empty() || sighting.after.starts_with(['/', '?', ':']);
    let follows_host = match sighting.earlier.last() {
        Some(Atom::Unknown(_)) => true,
        Some(Atom::Text(text)) => ends_host && text.ends_with(char::is_alphanumeric),
        _ => false,
    };
    follows_host && path.is_empty() && !origin.is_empty()
}
