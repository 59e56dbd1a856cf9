//! Fields that we chose to send, and what to do when a server refuses one.

use serde_json::{Map, Value};

/// Once made, an adaptation holds for the rest of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Adaptations {
    pub no_stream_options: bool,
    pub no_reasoning: bool,
    pub max_completion_tokens: bool,
}

type Switch = fn(&mut Adaptations) -> &mut bool;

const TABLE: [(&str, Switch); 7] = [
    ("stream_options", |made| &mut made.no_stream_options),
    ("include_usage", |made| &mut made.no_stream_options),
    ("reasoning_content", |made| &mut made.no_reasoning),
    ("reasoning_details", |made| &mut made.no_reasoning),
    ("extra_content", |made| &mut made.no_reasoning),
    ("encrypted_content", |made| &mut made.no_reasoning),
    ("max_tokens", |made| &mut made.max_completion_tokens),
];

impl Adaptations {
    /// Adapts to each field that `complaint` names and `sent` holds, unless the user set it.
    pub fn after(mut self, complaint: &str, sent: &str, users_fields: &Map<String, Value>) -> Self {
        let complaint = complaint
            .to_lowercase()
            .replace("encrypted content", "encrypted_content");
        // A complaint about the number is not one about the name, and swapping would lose the cap.
        let about_the_number = [
            "too large",
            "at most",
            "less than",
            "exceed",
            "context",
            "must be",
        ]
        .iter()
        .any(|words| complaint.contains(words));
        for (field, switch) in TABLE {
            let refused = complaint.contains(field) && (field != "max_tokens" || !about_the_number);
            *switch(&mut self) |= refused
                && sent.contains(&format!("{field}\""))
                && !users_fields.contains_key(field);
        }
        self
    }
}
