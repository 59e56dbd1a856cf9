//! Changes to a request for servers that reject part of it.

use super::classify::Cause;
use super::error::ProviderError;
use crate::types::error::ErrorKind;

/// One change to what is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adaptation {
    /// Do not ask for a stream's usage.
    NoStreamOptions,
    /// Mark blocks for caching, but not the request as a whole.
    NoTopLevelCacheMark,
    /// Do not ask for prompt caching.
    NoCacheFields,
    /// Give Gemini a placeholder for the signature of each call that has none.
    PlaceholderSignatures,
    /// Give each assistant message that has no `reasoning_content` a blank one.
    PlaceholderReasoning,
    /// Do not send the model's reasoning back.
    NoReasoning,
    /// Send the token limit as `max_completion_tokens`.
    MaxCompletionTokens,
    /// Send `auto` for a forced `tool_choice`. The agent loop enforces the choice.
    NoForcedChoice,
    /// Send every call's id as nine letters and digits.
    ShortCallIds,
    /// Put a short assistant message between a result and a user's message.
    AssistantAfterResults,
    /// Send schemas in a simplified form that every server accepts.
    SimplifySchemas,
    /// Put what each `$ref` points to in its place.
    InlineReferences,
    /// Ask for the answer's schema in the system prompt. The agent loop checks the answer.
    SchemaInPrompt,
    /// Send a result's text without its images.
    NoResultImages,
    /// Leave out each tool with an input whose name is not `[a-zA-Z0-9_.-]{1,64}`.
    NoUnusualInputNames,
    /// Send a PDF as an `image_url` part, as Gemini takes it.
    PdfAsImageUrl,
    /// Send a PDF as a `document_url` part, as Mistral takes it.
    PdfAsDocumentUrl,
}

/// A set of adaptations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Adaptations(u32);

impl Adaptations {
    pub fn has(self, adaptation: Adaptation) -> bool {
        self.0 & (1 << adaptation as u32) != 0
    }

    pub fn with(self, adaptation: Adaptation) -> Self {
        Self(self.0 | (1 << adaptation as u32))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Phrases in an error message that suggest an adaptation.
struct Trigger {
    adaptation: Adaptation,
    any_of: &'static [&'static str],
    none_of: &'static [&'static str],
}

/// In the order in which they are tried.
const TRIGGERS: &[Trigger] = &[
    Trigger {
        adaptation: Adaptation::NoStreamOptions,
        any_of: &["stream_options", "include_usage"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::NoUnusualInputNames,
        any_of: &["property keys should match"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::PdfAsDocumentUrl,
        any_of: &["document_url"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::PdfAsImageUrl,
        any_of: &["content part type: file"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::NoTopLevelCacheMark,
        any_of: &["cache_control"],
        // These begin the path of a block's mark.
        none_of: &["system.", "messages.", "tools."],
    },
    Trigger {
        adaptation: Adaptation::NoCacheFields,
        any_of: &["cache_control", "prompt_cache_key", "prompt caching"],
        none_of: &[],
    },
    Trigger {
        adaptation: Adaptation::PlaceholderSignatures,
        any_of: &["thought_signature", "thought signature"],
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
        adaptation: Adaptation::PlaceholderReasoning,
        any_of: &[
            "passed back",
            "reasoning_content is missing",
            "missing `reasoning_content`",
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
            "signature",
            "redacted_thinking",
            "thinking block",
        ],
        none_of: &["effort"],
    },
    Trigger {
        adaptation: Adaptation::MaxCompletionTokens,
        any_of: &["max_tokens"],
        // These are about the value, not the name. Renaming the field could drop the limit.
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
        adaptation: Adaptation::SimplifySchemas,
        any_of: &[
            "schema",
            "parameters",
            "properties",
            "pattern",
            "grammar",
            "function",
            "tools",
        ],
        none_of: &["response_format", "output_config", "output_format"],
    },
    Trigger {
        adaptation: Adaptation::SchemaInPrompt,
        any_of: &[
            "response_format",
            "response format",
            "text.format",
            "output_config.format",
            "output_config:",
            "output format",
            "schema",
            "grammar",
            "structured output",
        ],
        // These mean that the user's schema is invalid, so the error must reach the user.
        none_of: &["invalid schema for response_format", "subset"],
    },
    Trigger {
        adaptation: Adaptation::NoResultImages,
        any_of: &["image", "vision", "multimodal", "multi-modal"],
        none_of: &[],
    },
];

/// Returns the adaptations that might make a rejected request succeed, the likeliest first.
pub fn candidates(error: &ProviderError) -> Vec<Adaptation> {
    let has_no_other_cause = matches!(
        error.cause,
        Cause::Unknown | Cause::Transient | Cause::Known(ErrorKind::NotFound)
    );
    // For unsupported input, local servers answer 500 and gateways 404.
    if !has_no_other_cause || !matches!(error.status, Some(400 | 404 | 415 | 422 | 500 | 501)) {
        return Vec::new();
    }
    let mentions = |phrases: &[&str]| {
        phrases
            .iter()
            .any(|phrase| error.match_text().contains(phrase))
    };
    let mut found: Vec<_> = TRIGGERS
        .iter()
        .filter(|trigger| mentions(trigger.any_of) && !mentions(trigger.none_of))
        .map(|trigger| trigger.adaptation)
        .collect();
    // A server that takes only text may say no more than that `content` is not a string.
    if matches!(error.status, Some(400 | 415 | 422)) {
        found.push(Adaptation::NoResultImages);
    }
    found
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;
    use reqwest::header::HeaderMap;

    use super::*;

    fn after(status: u16, phrases: &str) -> Vec<Adaptation> {
        let status = StatusCode::from_u16(status).unwrap();
        candidates(&ProviderError::http(status, &HeaderMap::new(), phrases))
    }

    #[test]
    fn images_are_dropped_for_any_rejection_but_not_for_a_transient_error() {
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
