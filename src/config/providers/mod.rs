//! The providers that have a name, and the choice of one for a run.

mod address;
mod selection;
mod settings;

pub use self::address::Address;
pub use self::selection::{Provider, Selection, bare_key};
pub use self::settings::{Api, Catalog, Settings};
