//! Resolves the `[[rules]]` of one file. A rule that cannot be read is refused, never skipped.

use globset::{Glob, GlobBuilder};
use serde_json::{Map, Value};

use super::format::{self, Action, At, Strings};
use super::glob::{LazyGlob, NameGlobs};
use super::path_pattern::PathPattern;
use super::resolve::Resolver;
use super::spec_rule::{Condition, Rule, ValuePattern, ValueSource};
use crate::config::source::Location;
use crate::template::{Token, is_variable_name, tokens};
use crate::text::suggest;
use crate::types::error::{Error, Result};
use crate::types::schema::Schema;

/// The keywords that a table in `args` may have. JSON Schema ignores any other, so a misspelt one
/// would match every value.
const KEYWORDS: &str = "\
    type enum const pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum \
    multipleOf items prefixItems minItems maxItems uniqueItems contains minContains maxContains \
    properties required additionalProperties patternProperties propertyNames minProperties \
    maxProperties dependentRequired dependentSchemas anyOf oneOf allOf not if then else \
    description $ref $defs";

const STRING_KEYWORDS: &[&str] = &["pattern", "minLength", "maxLength"];
const NUMBER_KEYWORDS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

impl Resolver<'_> {
    /// Compiles one rule. Whether it can match any tool is checked once the tools are known.
    pub fn rule(&self, rule: format::Rule) -> Result<Rule> {
        let mut args = Vec::new();
        for (input, written) in rule.args {
            let location = self.at(&input);
            let choices = written
                .as_array()
                .map_or(std::slice::from_ref(&written), Vec::as_slice);
            if choices.is_empty() {
                let advice = "list at least one value";
                return Err(location.error("an empty array matches nothing", advice));
            }
            refuse_placeholders(&written, &location)?;
            let mut patterns = Vec::new();
            for choice in choices {
                let Value::String(text) = choice else {
                    patterns.push(value_pattern(choice, rule.action, &location)?);
                    continue;
                };
                patterns.push(self.glob_pattern(text, rule.action, &location)?);
                // `app/{-lang}/**` may mean the folder of that very name.
                if rule.action != Action::Allow && text.contains(['{', '[']) {
                    let literal = with_brackets_escaped(text);
                    patterns.extend(self.glob_pattern(&literal, rule.action, &location).ok());
                }
            }
            args.push(Condition {
                input: (*input).clone(),
                patterns,
                written,
            });
        }
        let name_globs = |written: &At<Strings>| {
            let location = self.at(written);
            if written.as_slice().is_empty() {
                return Err(location.error("an empty array matches nothing", "name a tool"));
            }
            let mut matchers = Vec::new();
            for text in written.as_slice() {
                matchers.push(glob(text.trim(), &location)?.compile_matcher());
            }
            Ok(NameGlobs(matchers))
        };
        Ok(Rule {
            tool: name_globs(&rule.tool)?,
            args,
            after: rule.after.as_ref().map(name_globs).transpose()?,
            after_calls: rule.after_calls,
            action: rule.action,
            reason: rule.reason,
            location: Some(self.at(&rule.tool)),
            origin: self.origin,
        })
    }

    /// Compiles a string both for text and for paths, since its input's type is not known yet.
    fn glob_pattern(
        &self,
        text: &str,
        action: Action,
        location: &Location,
    ) -> Result<ValuePattern> {
        let location = location.find_string(text);
        let bases = vec![self.folder.to_owned(), self.cwd.to_owned()];
        let path = PathPattern::new(text, action, bases, self.environment, &location);
        let text_glob = match glob(text, &location) {
            // A folder such as `[post-id]` is no valid class, but is a valid name.
            Err(_) if path.is_ok() => glob(&text.replace('[', "\\["), &location)?,
            compiled => compiled?,
        };
        Ok(ValuePattern::Glob {
            text: LazyGlob::new(text_glob),
            path: path.map(Box::new).map_err(Box::new),
        })
    }
}

impl Condition {
    /// Fails if one of its patterns cannot be used for a path.
    pub fn check_paths(&self) -> Result<()> {
        for pattern in &self.patterns {
            if let ValuePattern::Glob {
                path: Err(error), ..
            } = pattern
            {
                return Err(Error::clone(error));
            }
        }
        Ok(())
    }

    /// Returns the first of its patterns that has a wildcard.
    pub fn wildcard(&self) -> Option<&str> {
        self.patterns.iter().find_map(|pattern| match pattern {
            ValuePattern::Glob { text, .. } if text.has_wildcard() => Some(text.pattern()),
            _ => None,
        })
    }

    /// Fails if a schema has a keyword for another type than the input is `declared` to have.
    /// JSON Schema lets every such value pass, so `maximum` would not limit a string.
    pub fn check_type(&self, declared: &Value, rule: &Location) -> Result<()> {
        let scalar = declared.get("items").unwrap_or(declared);
        let Some(kind) = scalar["type"].as_str() else {
            return Ok(());
        };
        let misfits = match kind {
            "string" => NUMBER_KEYWORDS.to_vec(),
            "integer" | "number" => STRING_KEYWORDS.to_vec(),
            _ => [STRING_KEYWORDS, NUMBER_KEYWORDS].concat(),
        };
        for pattern in &self.patterns {
            if let ValuePattern::Schema(schema) | ValuePattern::Sourced { schema, .. } = pattern
                && schema.written.get("type").is_none()
                && let Some(key) = misfits.iter().find(|key| schema.written.get(key).is_some())
            {
                let input = &self.input;
                let message = format!("`{key}` says nothing of `{input}`, whose type is {kind}");
                let advice = "every value would match; change the input's type, or the rule";
                return Err(rule.find(key).error(message, advice));
            }
        }
        Ok(())
    }
}

fn value_pattern(written: &Value, action: Action, location: &Location) -> Result<ValuePattern> {
    match written {
        // TOML's dates reach JSON as a table with a private key.
        Value::Object(table) if table.keys().any(|key| key.starts_with("$__toml")) => {
            Err(location.error("no input is a date", "put it in quotes"))
        }
        Value::Null => Err(location.error("no input is `nan` or `inf`", "give a finite number")),
        Value::Object(table) => {
            let mut keywords = table.clone();
            let sources = take_sources(&mut keywords, action, location)?;
            let keywords = Value::from(keywords);
            check_keywords(&keywords, location)?;
            let schema = Box::new(Schema::new(keywords));
            if let Err(cause) = schema.compiled() {
                return Err(location.error("this is not a usable JSON Schema", cause));
            }
            let Some(sources) = sources else {
                return Ok(ValuePattern::Schema(schema));
            };
            Ok(ValuePattern::Sourced {
                sources,
                is_negated: action != Action::Allow,
                schema,
            })
        }
        Value::Array(_) => Err(location.error(
            "an array of choices cannot hold another",
            "make it one array",
        )),
        _ => Ok(ValuePattern::Equal(written.clone())),
    }
}

/// Removes `from` or `not_from` from a table, and reads its sources.
fn take_sources(
    table: &mut Map<String, Value>,
    action: Action,
    location: &Location,
) -> Result<Option<Vec<ValueSource>>> {
    let (key, other) = match action {
        Action::Allow => ("from", "not_from"),
        Action::Ask | Action::Deny => ("not_from", "from"),
    };
    if table.contains_key(other) {
        let message = format!("a rule with `action = \"{action}\"` cannot have `{other}`");
        let advice = "`from` goes with `allow`, and `not_from` with `ask` or `deny`";
        return Err(location.find(other).error(message, advice));
    }
    let Some(written) = table.shift_remove(key) else {
        return Ok(None);
    };
    let advice = "a source is \"prompt\", \"inputs.NAME\" or \"tools.GLOB\"";
    let names = serde_json::from_value::<Strings>(written).ok();
    let Some(names) = names.filter(|names| !names.as_slice().is_empty()) else {
        return Err(location
            .find(key)
            .error(format!("`{key}` names no source"), advice));
    };
    let mut sources = Vec::new();
    for name in names.as_slice() {
        let location = location.find_string(name);
        sources.push(match name.split_once('.') {
            None if name == "prompt" => ValueSource::Prompt,
            Some(("inputs", input)) if !input.is_empty() => ValueSource::Input(input.to_owned()),
            Some(("tools", tools)) => ValueSource::Tools(glob(tools, &location)?.compile_matcher()),
            _ => return Err(location.error(format!("unknown source `{name}`"), advice)),
        });
    }
    Ok(Some(sources))
}

/// Refuses `{{name}}`, which would be compared as it is written.
fn refuse_placeholders(written: &Value, location: &Location) -> Result<()> {
    for after_braces in written.to_string().split("{{").skip(1) {
        let Some((inside, _)) = after_braces.split_once("}}") else {
            continue;
        };
        let name = inside.split('|').next().unwrap_or_default().trim();
        if is_variable_name(&name.replace(['.', '-', ' '], "_")) {
            let name = name.trim_start_matches("inputs.");
            let advice = format!("to compare with an input, write {{ from = \"inputs.{name}\" }}");
            return Err(location
                .find("{{")
                .error("a rule takes no placeholder", advice));
        }
    }
    Ok(())
}

fn with_brackets_escaped(pattern: &str) -> String {
    let mut escaped = String::new();
    for token in tokens(pattern) {
        match token {
            Token::Variable(name) => escaped += &format!("${{{name}}}"),
            Token::Text(text) | Token::Malformed(text) => {
                for c in text.chars() {
                    if "{}[]".contains(c) && !escaped.ends_with('\\') {
                        escaped.push('\\');
                    }
                    escaped.push(c);
                }
            }
        }
    }
    escaped
}

fn check_keywords(schema: &Value, location: &Location) -> Result<()> {
    let Value::Object(table) = schema else {
        return Ok(());
    };
    for (key, inner) in table {
        if !KEYWORDS.split(' ').any(|keyword| keyword == key) {
            let message = format!("a table in `args` is a JSON Schema, which has no `{key}`");
            return Err(location
                .find(key)
                .error(message, suggest(key, KEYWORDS.split(' '))));
        }
        let nested: Vec<_> = match (key.as_str(), inner) {
            ("const" | "enum" | "dependentRequired", _) => Vec::new(),
            (_, Value::Array(schemas)) => schemas.iter().collect(),
            ("properties" | "patternProperties" | "dependentSchemas" | "$defs", _) => inner
                .as_object()
                .into_iter()
                .flat_map(|named| named.values())
                .collect(),
            _ => vec![inner],
        };
        for schema in nested {
            check_keywords(schema, location)?;
        }
    }
    Ok(())
}

fn glob(pattern: &str, location: &Location) -> Result<Glob> {
    let built = GlobBuilder::new(pattern).empty_alternates(true).build();
    built.map_err(|cause| location.error("this is not a valid glob", cause.kind().to_string()))
}
