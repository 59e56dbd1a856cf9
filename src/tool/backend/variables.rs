//! Finds the values for `${NAME}` in a tools file.

use crate::secrets::Secrets;
use crate::template::Variables;
use crate::types::error::{Error, ErrorKind, Result};

/// The variable that holds a call's idempotency key.
pub const CALL_ID: &str = "ATLAS_CALL_ID";

/// The variable that holds the folder of a tool's own file.
pub const TOOLS_DIR: &str = "ATLAS_TOOLS_DIR";

/// The values of `names`, besides those in `known`. A provider's key must be in `pass_env`.
pub fn look_up(
    names: impl IntoIterator<Item = String>,
    known: Variables,
    pass_env: &[String],
    secrets: &Secrets,
) -> Result<Variables> {
    let mut variables = known;
    for name in names {
        if variables.contains_key(&name) {
            continue;
        }
        let Some(value) = secrets.value(&name) else {
            let message = format!("it needs {name}, which is not set");
            return Err(Error::usage(ErrorKind::UnsetVariable, message)
                .hint(format!("set {name} in the environment")));
        };
        if secrets.is_provider_key(&name) && !pass_env.contains(&name) {
            let message = format!("it needs {name}, which holds a model provider's key");
            return Err(
                Error::usage(ErrorKind::UnsetVariable, message).hint(format!(
                    "if it may have that key, add pass_env = [\"{name}\"]"
                )),
            );
        }
        variables.insert(name, value.to_owned());
    }
    Ok(variables)
}
