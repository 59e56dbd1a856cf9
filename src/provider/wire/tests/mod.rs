//! Tests of both wires.

mod chat;
mod properties;
mod requests;
mod responses;
mod support;
