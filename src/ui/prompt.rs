//! Asks a person whether a call may run.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;

use unicode_width::UnicodeWidthStr;

use super::style::{ATTENTION, BAD, BOLD, DIM, Palette};
use super::tty::Tty;
use super::{Editor, Screen, Typed, calls};
use crate::text::{escape_controls, escaped_json};
use crate::tool::{Approver, Decision, Policy, Question, Tool};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};

const ANSWERS: [(u8, &str); 5] = [
    (b'y', "yes"),
    (b'n', "no"),
    (b'a', "always"),
    (b'e', "edit"),
    (b'r', "reason"),
];
const CONTROL_D: u8 = 4;

/// The user's editor gets the terminal even when our own streams are pipes.
const EDITOR: &str = r#"sh -c 'eval "${VISUAL:-$EDITOR}" \"\$1\" </dev/tty >/dev/tty 2>&1' sh"#;

/// Asks about whatever the policy does not cover.
pub struct Prompter {
    policy: Policy,
    palette: Palette,
    has_editor: bool,
    tty: OnceCell<Option<Tty>>,
    always: RefCell<HashSet<String>>,
    has_asked: Cell<bool>,
}

impl Approver for Prompter {
    fn covers(&self, tool: &Tool) -> bool {
        self.policy.covers(tool) || self.always.borrow().contains(tool.name())
    }

    fn can_ask(&self) -> bool {
        self.tty().is_some()
    }

    fn ask(&self, question: &Question, stop: &Cancellation) -> Result<Decision> {
        let Some(tty) = self.tty() else {
            return Ok(Decision::No(None));
        };
        let keys: Vec<u8> = ANSWERS
            .iter()
            .map(|(key, _)| *key)
            .chain([b'\n', b'\r', CONTROL_D])
            .collect();
        self.has_asked.set(true);
        let chosen = tty.choose(&self.draw(question, tty.size()), &keys, stop);
        let word = |key: &u8| {
            ANSWERS
                .iter()
                .find(|(answer, _)| answer == key)
                .map_or("no", |(_, word)| word)
        };
        tty.write(&format!("{}\n", chosen.as_ref().map_or("", word)))?;
        Ok(match chosen? {
            b'y' => Decision::Yes,
            b'a' => {
                self.always
                    .borrow_mut()
                    .insert(question.tool.name().to_owned());
                Decision::Yes
            }
            b'e' => Decision::Edit(
                self.edit(question.arguments, stop)?
                    .unwrap_or(question.arguments.to_owned()),
            ),
            b'r' => Decision::No(
                read_line("Why not? ", "", stop)?.filter(|reason| !reason.trim().is_empty()),
            ),
            _ => Decision::No(None),
        })
    }
}

impl Prompter {
    pub fn new(policy: Policy, screen: &Screen, has_editor: bool) -> Self {
        Self {
            policy,
            palette: screen.tty_palette,
            has_editor,
            tty: OnceCell::new(),
            always: RefCell::default(),
            has_asked: Cell::new(false),
        }
    }

    /// Drops the rest of a word that was typed at a prompt, such as `es` and Enter, so that it does not
    /// become the next message or a shell command.
    pub fn discard_leftovers(&self) {
        if self.has_asked.take() {
            self.tty().into_iter().for_each(Tty::discard_input);
        }
    }

    fn tty(&self) -> Option<&Tty> {
        self.tty.get_or_init(Tty::open).as_ref()
    }

    fn draw(&self, question: &Question, (columns, rows): (usize, usize)) -> String {
        let (palette, preview) = (self.palette, question.preview);
        let mut text = String::new();
        if let Some(problem) = question.problem {
            text += &format!(
                "{} {}\n",
                palette.paint(BAD, "The edit was not taken:"),
                escape_controls(problem)
            );
        }
        text += &format!(
            "{} Run {}?\n",
            palette.paint(ATTENTION, "?"),
            palette.paint(BOLD, question.tool.name())
        );
        let details = preview
            .details
            .iter()
            .map(|(name, value)| format!("{name}: {value}"));
        let body: String = [preview.command.clone()]
            .into_iter()
            .chain(details)
            .map(|part| calls::quoted(&part, palette, columns))
            .collect();
        text += &body;
        let height = body.lines().count();
        if height + 3 > rows {
            text += &palette.paint(
                ATTENTION,
                &format!("This call is {height} rows long: scroll up to read all of it."),
            );
            text += "\n";
        }
        let choice = |(_, word): &(u8, &str)| {
            let key = if *word == "no" { "N" } else { &word[..1] };
            format!(
                "{}{}{}{}",
                palette.paint(DIM, "["),
                palette.paint(BOLD, key),
                palette.paint(DIM, "]"),
                &word[1..]
            )
        };
        let choices = ANSWERS.iter().map(choice).collect::<Vec<_>>().join(" ");
        let fits = "[y]es [N]o [a]lways [e]dit [r]eason: always".width() < columns;
        text + &choices + if fits { ": " } else { "\n> " }
    }

    /// None if the user left without a change.
    fn edit(&self, arguments: &str, stop: &Cancellation) -> Result<Option<String>> {
        let arguments = escaped_json(arguments);
        if !self.has_editor {
            return read_line("Arguments: ", &arguments, stop);
        }
        let edited = dialoguer::Editor::default()
            .executable(EDITOR)
            .extension(".json")
            .require_save(false)
            .edit(&arguments);
        stop.check()?;
        let edited = edited.map_err(|cause| {
            Error::usage(
                ErrorKind::Editor,
                format!("cannot edit the arguments: {cause}"),
            )
        })?;
        Ok(edited.filter(|text| !text.trim().is_empty()))
    }
}

impl Drop for Prompter {
    fn drop(&mut self) {
        self.discard_leftovers();
    }
}

fn read_line(prompt: &str, start: &str, stop: &Cancellation) -> Result<Option<String>> {
    match Editor::new(true, None)?.read(prompt, start)? {
        Typed::Line(line) => stop.check().map(|()| Some(line)),
        Typed::End => Ok(None),
        Typed::Interrupt => Err(Error::interrupted(ErrorKind::Sigint)),
    }
}
