//! How each provider takes a PDF, if it takes one.

use std::rc::Rc;

use super::adapt::{Adaptation, Adaptations};
use crate::config::{Catalog, Provider};
use crate::types::message::Message;

pub fn has_pdf(messages: &[Rc<Message>]) -> bool {
    messages.iter().any(|message| match message.as_ref() {
        Message::System(content) | Message::Developer(content) | Message::User(content) => {
            content.parts.iter().any(|part| part.pdf_url().is_some())
        }
        Message::Assistant(_) | Message::Tool { .. } => false,
    })
}

/// Returns the adaptations that `provider` is known to need for a PDF.
pub(super) fn adaptations(provider: &Provider) -> Adaptations {
    let none = Adaptations::default();
    if is_vendor(provider, "gemini", "generativelanguage.googleapis.com") {
        none.with(Adaptation::PdfAsImageUrl)
    } else if is_vendor(provider, "mistral", "api.mistral.ai") {
        none.with(Adaptation::PdfAsDocumentUrl)
    } else {
        none
    }
}

/// Returns whether the settings alone show that `provider` takes no PDF.
pub(super) fn is_unsupported(provider: &Provider) -> bool {
    provider.catalog == Catalog::Ollama
        || is_vendor(provider, "ollama", "ollama.com")
        || is_vendor(provider, "groq", "api.groq.com")
}

fn is_vendor(provider: &Provider, preset: &str, host: &str) -> bool {
    provider.name.as_deref() == Some(preset) || provider.address.url().host_str() == Some(host)
}
