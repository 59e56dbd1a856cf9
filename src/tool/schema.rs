//! A JSON Schema that is compiled when it is first needed, and never fetches anything.

use std::cell::OnceCell;

use jsonschema::Validator;
use serde_json::Value;

use crate::secrets::Masker;
use crate::text::clip;

const MOST_PROBLEMS: usize = 8;

pub struct Schema {
    pub written: Value,
    validator: OnceCell<Result<Validator, String>>,
}

impl Schema {
    pub fn new(written: Value) -> Self {
        Self {
            written,
            validator: OnceCell::new(),
        }
    }

    /// An error says what is wrong with the schema itself.
    pub fn compiled(&self) -> Result<&Validator, &str> {
        let compile = || {
            jsonschema::options()
                .offline()
                .build(&self.written)
                .map_err(|error| located(&error))
        };
        self.validator
            .get_or_init(compile)
            .as_ref()
            .map_err(String::as_str)
    }

    /// An error says what is wrong with `value`.
    pub fn check(&self, value: &Value, masker: &Masker) -> Result<(), String> {
        let validator = self
            .compiled()
            .map_err(|cause| format!("the schema cannot be used: {cause}"))?;
        let describe = |error| {
            let text = masker.masked(&located(&error));
            // The value comes first in a message, and the reason after it.
            let reason = &text[text.ceil_char_boundary(text.len().saturating_sub(150))..];
            if text.len() > 400 {
                format!("{}{reason}", clip(&text, 150))
            } else {
                text
            }
        };
        let problems: Vec<_> = validator
            .iter_errors(value)
            .take(MOST_PROBLEMS)
            .map(describe)
            .collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(problems.join("; "))
        }
    }
}

fn located(error: &jsonschema::ValidationError) -> String {
    match error.instance_path().to_string().trim_start_matches('/') {
        "" => error.to_string(),
        path => format!("`{path}`: {error}"),
    }
}
