//! Draws an error: its cause, its place in a file, and its remedies.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::markdown::fold;
use super::style::{ACCENT, BAD, Palette};
use crate::text::escape_controls;
use crate::types::error::{Error, Place};

pub fn render(error: &Error, palette: Palette, columns: usize) -> String {
    let mut text = match &error.place {
        Some(place) => with_caret(&escape_controls(&error.message), place, palette, columns),
        None => format!(
            "{} {}",
            palette.paint(BAD.bold(), "error:"),
            fold(&error.message, columns, "       ")
        ),
    };
    for hint in &error.hints {
        text += &format!(
            "\n{} {}",
            palette.paint(ACCENT.bold(), "hint:"),
            fold(hint, columns, "      ")
        );
    }
    text
}

fn with_caret(message: &str, place: &Place, palette: Palette, columns: usize) -> String {
    let [before, marked, after, path, label] = [
        &place.before,
        &place.marked,
        &place.after,
        &place.path,
        &place.label,
    ]
    .map(|text| escape_controls(text));
    let caret = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let caret = caret.label(Some(&*label).filter(|label| !label.is_empty()));
    let snippet = Snippet::source(format!("{before}{marked}{after}\n"))
        .line_start(place.line)
        .path(&*path);
    let renderer = if palette.coloured {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    let report = Level::ERROR
        .primary_title(message)
        .element(snippet.annotation(caret));
    renderer
        .term_width(columns.clamp(60, 160))
        .render(&[report])
}
