//! Asks a person for a missing input, or whether to go on. It uses the terminal itself, so stdin
//! may be a pipe.

use console::Term;
use dialoguer::{Input as TextInput, Select};

use super::screen::Screen;
use super::tty::{Tty, terminal_error};
use crate::process::SavedModes;
use crate::runtime::Host;
use crate::template::{Input, Kind};
use crate::text::{clip, visible};
use crate::types::arguments::Json;
use crate::types::error::{Error, ErrorKind, Result};

/// A terminal at which a person can be asked. Dropping it leaves the terminal as it was found.
pub struct Questions<'a> {
    host: Host<'a>,
    _modes: SavedModes,
}

impl<'a> Questions<'a> {
    /// Returns `None` unless stderr is a terminal, and this is its foreground job.
    pub fn open(screen: &Screen, host: Host<'a>) -> Option<Self> {
        let modes =
            SavedModes::now().filter(|modes| screen.err.is_terminal && modes.is_in_foreground())?;
        Some(Self {
            host,
            _modes: modes,
        })
    }

    /// Asks for one key, `y` or `n`. Enter gives the `default`, if there is one.
    pub async fn confirm(&self, prompt: String, default: Option<bool>) -> Result<bool> {
        let tty = Tty::open().ok_or_else(|| terminal_error("it cannot be opened"))?;
        let (choices, keys) = match default {
            Some(true) => ("Y/n", "yn\r\n"),
            Some(false) => ("y/N", "yn\r\n"),
            None => ("y/n", "yn"),
        };
        let question = format!("{prompt} [{choices}] ");
        let cancellation = self.host.cancellation;
        let chosen = tty.choose(&question, keys.as_bytes(), cancellation).await;
        let is_yes = match chosen {
            Ok(b'y') => true,
            Ok(b'n') => false,
            Ok(_) => default == Some(true),
            Err(error) => {
                let _ = tty.write("\n");
                return Err(error);
            }
        };
        tty.write(if is_yes { "yes\n" } else { "no\n" })?;
        tty.discard_typing(cancellation).await?;
        Ok(is_yes)
    }

    /// Asks for an input by its type, and returns it as it would be typed after `name=`.
    pub async fn input(
        &self,
        name: &str,
        description: Option<&str>,
        input: &Input,
    ) -> Result<String> {
        let prompt = match description.and_then(|text| text.trim().lines().next()) {
            Some(about) => visible(&format!("{name} ({})", clip(about, 200))),
            None => visible(name),
        };
        let mut choices = input.choices();
        if !choices.is_empty() {
            let items = Vec::from_iter(choices.iter().map(|choice| visible(choice)));
            let choose = move || {
                Select::new()
                    .with_prompt(prompt)
                    .items(items)
                    .default(0)
                    .interact()
            };
            return Ok(choices.swap_remove(self.ask(choose).await?));
        }
        if input.kind == Kind::Boolean {
            return Ok(self.confirm(prompt, None).await?.to_string());
        }
        let kind = if input.array { Kind::Text } else { input.kind };
        let check = move |text: &String| {
            let value = Json::lenient(text).value();
            match kind {
                Kind::Integer if !value.is_i64() && !value.is_u64() => {
                    Err("expected a whole number")
                }
                Kind::Number if !value.is_number() => Err("expected a number"),
                Kind::Object if !value.is_object() => Err("expected a JSON object"),
                _ => Ok(()),
            }
        };
        self.ask(move || {
            TextInput::new()
                .with_prompt(prompt)
                .validate_with(check)
                .interact_text()
        })
        .await
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce() -> dialoguer::Result<T> + Send + 'static,
    ) -> Result<T> {
        let asking = move || {
            question().map_err(|dialoguer::Error::IO(cause)| match cause.kind() {
                std::io::ErrorKind::Interrupted => Error::interrupted(ErrorKind::Sigint),
                _ => terminal_error(cause),
            })
        };
        let answer = self.host.run_blocking(asking).await;
        if answer.is_err() {
            // A question that is cut short leaves its line open, and the cursor hidden.
            let _ = Term::stderr().show_cursor();
            let _ = Term::stderr().write_line("");
        }
        answer
    }
}
