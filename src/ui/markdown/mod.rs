//! Renders Markdown while it streams, without changing what the text says.
//!
//! This is deliberately less than CommonMark, which reads `24*60*60` as emphasis and `\.` as an
//! escape. A mark is dropped only where it can hardly be anything else: a stray `*` costs nothing,
//! and a lost one changes the meaning.

mod block;
mod inline;
mod renderer;
mod table;
mod wrap;

pub use self::renderer::Markdown;
pub use self::wrap::fold;

#[cfg(test)]
mod tests;
