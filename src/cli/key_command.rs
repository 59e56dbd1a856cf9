//! Asks `api_key_command` for the key.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use crate::process::output_of;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::SavedModes;

/// Long enough to type a passphrase.
pub const LIMIT: Duration = Duration::from_secs(120);

/// The first line that the command prints.
pub async fn run(command: &[String], limit: Duration, stop: &Cancellation) -> Result<String> {
    let failed = |cause: String| {
        Error::usage(ErrorKind::KeyCommand, format!("api_key_command {cause}"))
            .hint("run it by hand: it must print the key on its first line")
    };
    let (program, arguments) = command
        .split_first()
        .ok_or_else(|| failed("is empty".into()))?;
    // A password manager may ask at the terminal, and be ended while echo is off.
    let terminal = SavedModes::now();
    let running = async {
        tokio::time::timeout(limit, output_of(program, arguments, terminal.is_some()))
            .await
            .map_err(|_| {
                failed(format!(
                    "had not finished after {}",
                    humantime::format_duration(limit)
                ))
            })?
            .map_err(|cause| failed(format!("could not start `{program}`: {cause}")))
    };
    let (status, output) = stop.unless_stopped(running).await?;
    // Ctrl-C at its prompt is an interruption, not its failure.
    stop.check()?;
    if status.signal() == Some(libc::SIGINT) {
        return Err(Error::interrupted(ErrorKind::Sigint));
    }
    if !status.success() {
        return Err(failed(format!("failed ({status})")));
    }
    terminal.into_iter().for_each(SavedModes::discard);
    Ok(String::from_utf8_lossy(&output)
        .trim()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned())
}

#[cfg(test)]
mod tests {
    use super::{Cancellation, Duration, run};

    #[tokio::test]
    async fn a_command_that_hangs_is_given_up() {
        let error = run(
            &["sleep".into(), "300".into()],
            Duration::from_millis(10),
            &Cancellation::default(),
        )
        .await
        .unwrap_err();
        assert_eq!(error.message, "api_key_command had not finished after 10ms");
    }
}
