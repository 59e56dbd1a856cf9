//! Rewrites a host's values as a tools file's: its variables respelt, and its secrets taken out.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};

use crate::import::names::{reference, variable_name};
use crate::secrets::{is_secret_name, may_hold_secret, without_scheme};
use crate::template::is_variable_name;
use crate::tool::backend::TOOLS_DIR;

/// `${…}`, with at most one more level inside it.
static BRACED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{((?:[^{}]|\{[^{}]*\})*)\}").expect("it is valid"));
/// Gemini's `$NAME`, and opencode's `{env:NAME}`, each with the character before it.
static UNBRACED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|[^\w$])\$([A-Z_][A-Z0-9_]*)(?-u:\b)|(^|[^$])\{env:(\w+)\}")
        .expect("it is valid")
});

/// The variables that the imported servers use.
#[derive(Default)]
pub struct Variables {
    /// The secret that each new variable stands for.
    secrets: IndexMap<String, String>,
    /// What was changed, one line each.
    pub warnings: Vec<String>,
    /// The value that is being converted is a script for a shell.
    pub is_in_script: bool,
    /// While a command is converted, the variables to which the server's own `env` gives a value.
    pub set_by_server: Vec<String>,
}

/// Where a value was written.
pub struct Origin<'a> {
    pub server: &'a str,
    /// The name of the variable, header or option.
    pub name: &'a str,
    /// What to call the variable, should the value be a secret.
    pub variable: String,
}

/// A value in a tools file's spelling.
#[derive(Default)]
struct Respelt {
    template: String,
    /// The value without its references.
    literal: String,
    has_references: bool,
}

impl Variables {
    /// Converts `value` to a template. A secret is replaced by a variable, with a warning.
    pub fn template(&mut self, value: &str, origin: Origin) -> String {
        if value.contains("{file:") {
            let warning = format!(
                "{}: `{{file:…}}` is not read; use a variable",
                origin.server
            );
            self.warnings.push(warning);
        }
        let braced = self.with_braces(value, &origin);
        let respelt = self.respell(&braced, origin.server);
        let holds_secret = if respelt.has_references {
            // In `Bearer ${TOKEN}` and `user:${PASSWORD}@host` the secret is already elsewhere.
            let lacks_password = respelt.literal.contains(":@") || respelt.literal.contains("//@");
            !lacks_password && may_hold_secret("", &respelt.literal)
        } else {
            may_hold_secret(origin.name, &respelt.literal)
        };
        if !holds_secret {
            return respelt.template;
        }
        let secret = without_scheme(value);
        let scheme = &value[..value.len() - secret.len()];
        let variable = self.variable_for(secret, &origin);
        self.warnings.push(format!(
            "{}: the secret in `{}` is not copied; set {variable} to it",
            origin.server, origin.name
        ));
        format!("{scheme}{}", reference(&variable))
    }

    /// Chooses the variable for `secret`. If another secret already has the name, it gets the
    /// server's name as a prefix, or else a number.
    fn variable_for(&mut self, secret: &str, origin: &Origin) -> String {
        let mut variable = origin.variable.clone();
        let mut attempt = 1;
        while self
            .secrets
            .get(&variable)
            .is_some_and(|known| known != secret)
        {
            variable = match attempt {
                1 => format!("{}_{}", variable_name(origin.server), origin.variable),
                _ => format!("{}_{attempt}", origin.variable),
            };
            attempt += 1;
        }
        self.secrets.insert(variable.clone(), secret.to_owned());
        variable
    }

    /// Rewrites `$NAME` and `{env:NAME}` as `${NAME}`.
    fn with_braces(&mut self, value: &str, origin: &Origin) -> String {
        let braced = UNBRACED.replace_all(value, |found: &Captures| {
            let Some(name) = found.get(2).map(|name| name.as_str()) else {
                return format!("{}${{env:{}}}", &found[3], &found[4]);
            };
            if self.is_in_script {
                if is_secret_name(name) {
                    let warning = format!(
                        "{}: its script may need {name} in `pass_env`",
                        origin.server
                    );
                    self.warnings.push(warning);
                }
                return found[0].to_owned();
            }
            // Within a password, `$` is only a character.
            if is_secret_name(origin.name) && without_scheme(value).strip_prefix('$') != Some(name)
            {
                return found[0].to_owned();
            }
            format!("{}{}", &found[1], reference(name))
        });
        braced.into_owned()
    }

    fn respell(&mut self, value: &str, server: &str) -> Respelt {
        let mut respelt = Respelt::default();
        let mut copied = 0;
        for found in BRACED.find_iter(value) {
            let inside = &value[found.start() + 2..found.end() - 1];
            if let Some(replacement) = self.replacement(inside, server) {
                respelt.push_literal(&value[copied..found.start()]);
                respelt.template.push_str(&replacement.template);
                respelt.literal.push_str(&replacement.literal);
                respelt.has_references |= replacement.has_references;
                copied = found.end();
            }
        }
        respelt.push_literal(&value[copied..]);
        respelt
    }

    /// Returns our spelling of a host's `${inside}`, if there is one.
    fn replacement(&mut self, inside: &str, server: &str) -> Option<Respelt> {
        let mut warn = |text: String| self.warnings.push(format!("{server}: {text}"));
        match inside {
            "workspaceFolder" | "workspaceRoot" => return Some(Respelt::variable(TOOLS_DIR)),
            "userHome" => return Some(Respelt::variable("HOME")),
            "pathSeparator" | "/" => return Some(self.respell("/", server)),
            _ => {}
        }
        if let Some(input) = inside.strip_prefix("input:") {
            let mut variable = variable_name(input);
            // A plain word such as `path` or `user` may name a variable that is always set.
            if !variable.contains('_') && !is_secret_name(&variable) {
                variable = variable_name(&format!("{server}_{input}"));
            }
            warn(format!(
                "the host asked for `{input}`; set {variable} to it"
            ));
            return Some(Respelt::variable(&variable));
        }
        // `mcp-remote` fills these in itself, which keeps a token off its command line.
        if self.set_by_server.iter().any(|name| name == inside) {
            warn(format!(
                "{inside} is set by `env`, so the server must expand it itself"
            ));
            let mut escaped = Respelt::variable(inside);
            escaped.template.insert(0, '$');
            return Some(escaped);
        }
        let unprefixed = inside.strip_prefix("env:").unwrap_or(inside);
        let (name, default) = match unprefixed.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (unprefixed, None),
        };
        // Editors name their own values like `workspaceFolderBasename`.
        let is_camel_case = inside.starts_with(|c: char| c.is_ascii_lowercase())
            && inside == name
            && name.contains(|c: char| c.is_ascii_uppercase());
        if !is_variable_name(name) || is_camel_case {
            warn("a `${…}` of the host's own is kept as text".into());
            return None;
        }
        let Some(default) = default else {
            return Some(Respelt::variable(name));
        };
        if is_secret_name(name) && (default.is_empty() || may_hold_secret(name, default)) {
            warn(format!(
                "the default of {name} is not copied, so set {name}"
            ));
            return Some(Respelt::variable(name));
        }
        warn(format!(
            "{name} is replaced by its default; to use the variable, write {}",
            reference(name)
        ));
        Some(self.respell(default, server))
    }
}

impl Respelt {
    fn variable(name: &str) -> Self {
        Self {
            template: reference(name),
            literal: String::new(),
            has_references: true,
        }
    }

    fn push_literal(&mut self, text: &str) {
        self.literal.push_str(text);
        self.template.push_str(&text.replace("${", "$${"));
    }
}
