//! MCP in both directions. No other module knows the protocol or its crate.

mod client;
mod serve;
mod tool;

pub use self::client::Servers;
pub use self::serve::serve;
use crate::template::{Inputs, Kind};
use crate::types::arguments::Arguments;

fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("atlas-tools", env!("CARGO_PKG_VERSION"))
}

/// The protocol's crate would round an integer that does not fit in 64 bits.
fn check_integers(arguments: &Arguments, inputs: &Inputs) -> Result<(), String> {
    let is_rounded = |value: &serde_json::Value| {
        value.is_f64() && value.as_f64().is_some_and(|number| number.abs() > 9e18)
    };
    for (name, json) in arguments.0.iter().filter(|(name, _)| {
        inputs
            .get(*name)
            .is_some_and(|input| input.kind == Kind::Integer)
    }) {
        let value = json.value();
        if is_rounded(&value)
            || value
                .as_array()
                .is_some_and(|items| items.iter().any(is_rounded))
        {
            return Err(format!(
                "`{name}` is too large an integer to pass through MCP exactly"
            ));
        }
    }
    Ok(())
}
