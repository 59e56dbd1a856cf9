//! The Responses wire, used without state on the server.

mod assemble;
mod request;

pub(super) use self::request::Responses;
