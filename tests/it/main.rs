//! Runs the built program as its users do, against servers and commands that the tests set up.

mod approval;
mod ask;
mod batch;
mod chat;
mod docs;
mod faults;
mod files;
mod generated;
mod import;
mod mcp;
mod packaging;
mod providers;
mod real;
mod refusals;
mod review;
mod safety;
mod scripts;
mod sessions;
mod soak;
mod stored;
mod support;
mod terminal;
mod testing;
mod values;
mod window;
mod wire;
