//! Turns the operations of an OpenAPI document into HTTP tools.
//!
//! `document` parses the text, `bundle` gathers the files that it refers to, and `swagger` gives
//! Swagger 2 the shape of OpenAPI 3. `shape` flattens schemas. For each operation, `request`
//! finds the inputs and where they go, and `tool` describes them through `schema` in as much detail
//! as fits. `convert` drives all that.

mod address;
mod bundle;
mod convert;
mod credentials;
mod document;
mod request;
mod schema;
mod shape;
mod swagger;
#[cfg(test)]
mod tests;
mod tool;
mod yaml;

pub use self::convert::{Options, convert};
