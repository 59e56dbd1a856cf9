//! MCP in both directions. No other module knows the protocol or its crate.

mod connection;
mod failure;
mod guard;
mod login;
mod numbers;
mod oauth;
mod oauth_http;
mod refreshes;
mod serve;
mod server;
mod servers;
mod token_file;
mod tool;

pub use self::login::{Login, logout};
pub use self::refreshes::{finish_refreshes, refresh_delays_exit};
pub use self::serve::serve;
pub use self::servers::Servers;
pub use self::token_file::mask_saved_tokens;
