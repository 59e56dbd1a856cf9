//! Turns a document's security schemes into references to environment variables.

use serde_json::Value;

use super::document::{Document, Operation, SkipReason, component, excerpt, items, text};
use crate::import::entries;
use crate::import::names::{reference, variable_name};

/// Words of a title that do not tell one API from another.
const COMMON_WORDS: &[&str] = &[
    "A", "AN", "API", "FASTAPI", "HTTP", "MY", "OPENAPI", "REST", "SWAGGER", "THE",
];

/// Parameters that are credentials whatever the document calls them, in lower case and without
/// `x-`, `-` or `_`. A secret word is not enough: a model must be able to pass a `page_token`.
const CREDENTIAL_PARAMETERS: &[&str] = &["accesstoken", "apikey", "apitoken", "authtoken"];

/// The part of a request in which a value travels.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Path,
    Query,
    Header,
    Json,
    Form,
    Multipart,
    /// The value is the whole JSON body.
    Body,
}

/// A header or query field whose value comes from the environment.
pub struct Credential {
    pub place: Place,
    pub key: String,
    pub template: String,
    pub variable: String,
    /// What the user should put in the variable.
    pub meaning: String,
}

/// The credentials of one operation.
pub struct Security {
    pub credentials: Vec<Credential>,
    /// The operation can also be called with none.
    pub is_optional: bool,
}

/// Names the variables of one document.
pub struct Credentials<'a> {
    document: &'a Document,
    /// What each name begins with, from the document's title.
    prefix: String,
}

impl<'a> Credentials<'a> {
    /// Derives the variables' prefix from the first distinctive word of the title.
    pub fn new(document: &'a Document) -> Self {
        let title = excerpt(text(&document.root["info"]["title"])).to_ascii_uppercase();
        let word = title
            .split(|c: char| !c.is_ascii_alphanumeric())
            .find(|word| word.starts_with(char::is_alphabetic) && !COMMON_WORDS.contains(word));
        Self {
            document,
            prefix: word.unwrap_or("API").to_owned(),
        }
    }

    pub fn variable(&self, purpose: &str) -> String {
        format!("{}_{}", self.prefix, variable_name(purpose))
    }

    /// Returns the credentials of the first way to sign in that can be expressed. A password comes
    /// last, because the user has to encode it.
    pub fn of(&self, operation: &Operation) -> Result<Security, SkipReason> {
        let requirements = operation.definition.get("security");
        let requirements = items(requirements.unwrap_or(&self.document.root["security"]));
        let mut ways = Vec::new();
        let mut reason = None;
        for requirement in requirements {
            let way = entries(requirement).map(|(name, _)| self.for_scheme(name));
            match way.collect::<Result<Vec<_>, _>>() {
                Ok(way) => ways.push(way),
                Err(cause) => reason = Some(cause),
            }
        }
        let is_basic = |credential: &Credential| credential.template.starts_with("Basic ");
        let is_optional = ways.iter().any(Vec::is_empty);
        let best = ways
            .into_iter()
            .min_by_key(|way| (way.is_empty(), way.iter().any(is_basic)));
        match (best, reason) {
            (None, Some(reason)) => Err(reason),
            (best, _) => Ok(Security {
                credentials: best.unwrap_or_default(),
                is_optional,
            }),
        }
    }

    /// Returns a credential if the parameter clearly holds one, which the model should not supply.
    pub fn for_parameter(&self, parameter: &Value, place: Place) -> Option<Credential> {
        let key = text(&parameter["name"]);
        let lowercase = key.to_ascii_lowercase();
        let bare = lowercase.trim_start_matches("x-");
        let is_known = CREDENTIAL_PARAMETERS.contains(&bare.replace(['-', '_'], "").as_str());
        let is_needed = parameter["required"] == true;
        let is_credential = match place {
            Place::Header => {
                bare == "authorization" || (is_needed && (is_known || bare == "token"))
            }
            Place::Query => is_needed && is_known,
            _ => false,
        };
        is_credential.then(|| self.key(place, key, bare))
    }

    fn for_scheme(&self, name: &str) -> Result<Credential, SkipReason> {
        let schemes = component(&self.document.root, "securitySchemes");
        let scheme = self.document.resolve(&schemes[name])?;
        let key = text(&scheme["name"]);
        let key_schemes = entries(schemes)
            .filter_map(|(_, scheme)| self.document.resolve(scheme).ok())
            .filter(|scheme| scheme["type"] == "apiKey");
        let purpose = if key_schemes.take(2).count() > 1 {
            format!("{}_KEY", variable_name(name).trim_end_matches("_KEY"))
        } else {
            "KEY".to_owned()
        };
        let http_scheme = text(&scheme["scheme"]).to_ascii_lowercase();
        match (text(&scheme["type"]), text(&scheme["in"])) {
            ("apiKey", "header") if is_header_name(key) => {
                Ok(self.key(Place::Header, key, &purpose))
            }
            ("apiKey", "query") if !key.is_empty() && !key.contains("{{") => {
                Ok(self.key(Place::Query, key, &purpose))
            }
            ("apiKey", "cookie") if is_header_name(key) => {
                let mut cookie = self.key(Place::Header, "Cookie", &purpose);
                cookie.template = format!("{key}={}", cookie.template);
                cookie.meaning = format!("the value of the cookie `{key}`");
                Ok(cookie)
            }
            ("http", _) if http_scheme == "basic" => {
                Ok(self.authorization("Basic", "CREDENTIALS", "`user:password` in base64"))
            }
            ("http", _) if http_scheme == "bearer" => {
                Ok(self.authorization("Bearer", "TOKEN", "a bearer token"))
            }
            ("oauth2" | "openIdConnect", _) => {
                Ok(self.authorization("Bearer", "TOKEN", "an OAuth access token"))
            }
            _ => Err(SkipReason::Unsupported(format!(
                "its security scheme `{}` is not a key, a token or a password",
                excerpt(name)
            ))),
        }
    }

    fn key(&self, place: Place, key: &str, purpose: &str) -> Credential {
        let variable = self.variable(purpose);
        Credential {
            place,
            key: key.to_owned(),
            template: reference(&variable),
            variable,
            meaning: format!("the whole value of `{}`", excerpt(key)),
        }
    }

    fn authorization(&self, scheme: &str, purpose: &str, meaning: &str) -> Credential {
        let variable = self.variable(purpose);
        Credential {
            place: Place::Header,
            key: "Authorization".into(),
            template: format!("{scheme} {}", reference(&variable)),
            variable,
            meaning: meaning.into(),
        }
    }
}

pub fn is_header_name(name: &str) -> bool {
    reqwest::header::HeaderName::from_bytes(name.as_bytes()).is_ok()
}
