//! Decides what is secret and which commands get it, and masks it in text.

mod classify;
mod dotenv;
mod embedded;
mod encodings;
mod mask;
mod names;
mod patterns;
mod registry;
mod settings;
#[cfg(test)]
mod tests;
mod values;

pub use self::classify::{bare_key, may_hold_secret};
pub use self::dotenv::is_environment_file;
pub use self::embedded::{holds_credential, option_name, split_pair, without_scheme};
pub use self::mask::{MaskStream, Masker, find_mask};
pub use self::names::is_secret_name;
pub use self::registry::{Confinement, SecretSettings, Secrets, SecretsBuilder};
pub use self::values::looks_generated;
