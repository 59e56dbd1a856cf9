//! What is secret, and how it is masked.

mod mask;

pub use self::mask::Masker;
pub use crate::config::secrets::is_secret_name;

/// Whether a value has a credential inside it, such as a URL's user or `password=…`.
pub fn holds_credential(value: &str) -> bool {
    let has_user = value.contains("://") && value.contains('@');
    let mut pairs = value
        .split([';', '&', '?'])
        .filter_map(|pair| pair.split_once('='));
    has_user || pairs.any(|(name, value)| is_secret_name(name) && !value.is_empty())
}
