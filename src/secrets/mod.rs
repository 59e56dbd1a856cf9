//! What is secret, and how it is masked.

mod mask;

pub use self::mask::Masker;
