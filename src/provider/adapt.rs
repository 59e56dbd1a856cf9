//! The parts of a request that some server refuses, and what is sent in their place.

use super::error::ProviderError;
use super::wording::Cause;
use crate::types::error::ErrorKind;

/// One change to what is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adaptation {
    /// Do not ask for a stream's usage.
    NoStreamOptions,
    /// Do not send the model's reasoning back.
    NoReasoning,
    /// Call the cap `max_completion_tokens`.
    MaxCompletionTokens,
    /// Send `auto` for a forced `tool_choice`. The agent loop enforces the choice.
    NoForcedChoice,
    /// Send every call's id as nine letters and digits.
    ShortCallIds,
    /// Put a short assistant message between a result and a user's message.
    AssistantAfterResults,
    /// Send schemas in the plain form that every server takes.
    MendSchemas,
    /// Ask for the answer's schema in the system prompt. The agent loop checks the answer.
    SchemaInPrompt,
    /// Send a result's text without its images.
    NoResultImages,
}

/// A set of adaptations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Adaptations(u16);

impl Adaptations {
    /// Whether the set holds `adaptation`.
    pub fn has(self, adaptation: Adaptation) -> bool {
        self.0 & (1 << adaptation as u16) != 0
    }

    /// This set and `adaptation`.
    pub fn with(self, adaptation: Adaptation) -> Self {
        Self(self.0 | (1 << adaptation as u16))
    }

    /// Both sets.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Words in a refusal that call for an adaptation.
struct Trigger {
    adaptation: Adaptation,
    any_of: &'static [&'static str],
    none_of: &'static [&'static str],
}

/// Words of a complaint about the answer's schema itself, which the user should get to read.
const FAULT_IN_THE_SCHEMA: &[&str] = &["invalid schema for response_format", "subset"];

/// In the order in which they are tried.
const TRIGGERS: &[Trigger] = &[
    Trigger {
        adaptation: Adaptation::NoStreamOptions,
        any_of: &["stream_options", "include_usage"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::NoForcedChoice,
        any_of: &[
            "tool_choice",
            "tool choice",
            "forces tool use",
            "forced tool",
        ],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::NoReasoning,
        any_of: &[
            "reasoning",
            "extra_content",
            "encrypted_content",
            "encrypted content",
        ],
        none_of: &["effort"],
    },
    Trigger {
        adaptation: Adaptation::MaxCompletionTokens,
        any_of: &["max_tokens"],
        // A complaint about the number is not one about the name. Renaming could lose the cap.
        none_of: &[
            "too large",
            "at most",
            "less than",
            "exceed",
            "context",
            "must be",
        ],
    },
    Trigger {
        adaptation: Adaptation::ShortCallIds,
        any_of: &["call id", "call_id", "tool_use_id", "].id", "tool_use.id"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::AssistantAfterResults,
        any_of: &["after role", "must alternate"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::MendSchemas,
        any_of: &[
            "schema",
            "parameters",
            "properties",
            "pattern",
            "grammar",
            "function",
            "tools",
        ],
        none_of: &["response_format"],
    },
    Trigger {
        adaptation: Adaptation::SchemaInPrompt,
        any_of: &[
            "response_format",
            "response format",
            "text.format",
            "schema",
            "grammar",
        ],
        none_of: FAULT_IN_THE_SCHEMA,
    },
    Trigger {
        adaptation: Adaptation::SchemaInPrompt,
        any_of: &["structured output"],
        none_of: FAULT_IN_THE_SCHEMA,
    },
    Trigger {
        adaptation: Adaptation::NoResultImages,
        any_of: &["image", "vision", "multimodal", "multi-modal"],
        none_of: &[],
    },
];

/// The adaptations that might get a refused request through, the likeliest first.
pub fn candidates(refusal: &ProviderError) -> Vec<Adaptation> {
    let has_no_other_cause = matches!(
        refusal.cause,
        Cause::Unknown | Cause::Transient | Cause::Known(ErrorKind::NotFound)
    );
    // Local servers answer 500 to what they cannot take, and gateways 404.
    if !has_no_other_cause || !matches!(refusal.status, Some(400 | 404 | 415 | 422 | 500 | 501)) {
        return Vec::new();
    }
    let says = |words: &[&str]| words.iter().any(|word| refusal.complaint().contains(word));
    let mut found: Vec<_> = TRIGGERS
        .iter()
        .filter(|trigger| says(trigger.any_of) && !says(trigger.none_of))
        .map(|trigger| trigger.adaptation)
        .collect();
    // A server that takes only text may say no more than that `content` is not a string.
    if matches!(refusal.status, Some(400 | 415 | 422)) {
        found.push(Adaptation::NoResultImages);
    }
    found
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;
    use reqwest::header::HeaderMap;

    use super::*;

    fn after(status: u16, words: &str) -> Vec<Adaptation> {
        let status = StatusCode::from_u16(status).unwrap();
        candidates(&ProviderError::http(status, &HeaderMap::new(), words))
    }

    #[test]
    fn images_are_dropped_for_any_plain_refusal_but_not_for_a_passing_fault() {
        let dropped = [Adaptation::NoResultImages];
        assert_eq!(after(400, "content must be a string"), dropped);
        assert_eq!(after(500, "image input is not supported"), dropped);
        assert_eq!(
            after(404, "No endpoints found that support image input"),
            dropped
        );
        assert_eq!(after(500, "internal error"), []);
        assert_eq!(after(429, "too many images a minute"), []);
        assert_eq!(after(400, "with its images, the prompt is too long"), []);
    }
}
