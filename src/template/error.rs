//! Errors that are found when a template is compiled.

/// The key that a template was written in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Command,
    Stdin,
    Env(String),
    Http,
    Prompt,
}

/// A template that cannot be used safely.
#[derive(Debug)]
pub struct TemplateError {
    pub field: Field,
    /// The text to point at, and how many times it has come earlier in the field.
    pub at: (String, usize),
    pub message: String,
    pub advice: String,
    /// The other placeholders that are refused.
    pub others: Vec<TemplateError>,
}

/// The result of a step in compiling a template.
pub type Compiled<T = ()> = Result<T, Box<TemplateError>>;

impl Field {
    /// Makes an error that points at the first `text` in this field.
    pub fn error(
        &self,
        text: &str,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Box<TemplateError> {
        Box::new(TemplateError {
            field: self.clone(),
            at: (text.to_owned(), 0),
            message: message.into(),
            advice: advice.into(),
            others: Vec::new(),
        })
    }
}
