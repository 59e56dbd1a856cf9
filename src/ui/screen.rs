//! Standard output and standard error, and what each can show.

use std::borrow::Cow;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::os::fd::AsFd;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use clap::ColorChoice;
use serde::Serialize;

use super::markdown::fold;
use super::style::{ACCENT, ATTENTION, BAD, DIM, Palette};
use crate::text::{escape_controls, escaped_json};
use crate::types::error::{Error, Place, Result};

/// How wide a line of progress may be in a log.
const LOG_COLUMNS: usize = 200;

/// How much is said on stderr.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

/// The two output streams.
#[derive(Clone, Copy, Debug)]
pub struct Screen {
    pub out: Channel,
    pub err: Channel,
    pub verbosity: Verbosity,
    /// For the terminal itself, wherever the two streams go.
    pub(super) tty_palette: Palette,
    /// The terminal cannot move its cursor or style its text.
    pub(super) is_dumb: bool,
    /// GitHub Actions reads the streams, and obeys any workflow command in them.
    pub(super) is_github_actions: bool,
}

/// The capabilities of one output stream.
#[derive(Clone, Copy, Debug)]
pub struct Channel {
    pub is_terminal: bool,
    pub(super) palette: Palette,
}

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// Returns the terminal's size, or 80 by 24 if it reports none.
    pub fn of(terminal: impl AsFd) -> Self {
        match rustix::termios::tcgetwinsize(terminal) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => Self {
                columns: size.ws_col.into(),
                rows: size.ws_row.into(),
            },
            _ => Self {
                columns: 80,
                rows: 24,
            },
        }
    }
}

impl Screen {
    pub fn new(colour: ColorChoice, verbosity: Verbosity) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let has_no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let tty_palette = Palette {
            coloured: match colour {
                ColorChoice::Always => true,
                ColorChoice::Never => false,
                ColorChoice::Auto => !is_dumb && !has_no_color,
            },
        };
        let pipe_palette = Palette {
            coloured: colour == ColorChoice::Always,
        };
        let channel = |is_terminal: bool| Channel {
            is_terminal,
            palette: if is_terminal {
                tty_palette
            } else {
                pipe_palette
            },
        };
        Self {
            out: channel(stdout().is_terminal()),
            err: channel(stderr().is_terminal()),
            verbosity,
            tty_palette,
            is_dumb,
            is_github_actions: std::env::var_os("GITHUB_ACTIONS")
                .is_some_and(|value| value == "true"),
        }
    }

    /// Writes to stdout without escaping. The text must be our own, or already escaped.
    pub fn print(&self, text: &str) -> Result<()> {
        let mut out = stdout().lock();
        out.write_all(text.as_bytes()).map_err(Error::output)?;
        out.flush().map_err(Error::output)
    }

    pub fn print_json(&self, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_string(value).map_err(|cause| Error::output(cause.into()))?;
        if self.out.is_terminal {
            line = escaped_json(&line);
        }
        if self.is_github_actions {
            // That can only be inside a string, which this escape leaves the same.
            line = line.replace("##[", "##\\u005b");
        }
        line.push('\n');
        self.print(&line)
    }

    /// Escapes `text` under GitHub Actions, so that none of it is read as a workflow command.
    pub fn for_log<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_github_actions {
            escape_workflow_commands(text).into()
        } else {
            text.into()
        }
    }

    /// Writes a note to stderr, unless `-q` is given.
    pub fn info(&self, text: &str) {
        if self.verbosity > Verbosity::Quiet {
            self.notice(text);
        }
    }

    /// Writes a note to stderr, even if `-q` is given.
    pub fn notice(&self, text: &str) {
        let folded = fold(text, self.prose_columns(), "");
        self.write_stderr_line(&self.err.palette.paint(DIM, &folded));
    }

    pub fn warn(&self, text: &str) {
        let label = self.err.palette.paint(ATTENTION, "warning:");
        let folded = fold(text, self.prose_columns(), "         ");
        self.write_stderr_line(&format!("{label} {folded}"));
    }

    pub fn error(&self, error: &Error) {
        self.write_stderr_line(&render_error(error, self.err.palette, self.prose_columns()));
        for other in &error.others {
            self.write_stderr_line("");
            self.error(other);
        }
    }

    /// Writes to stderr. A run goes on if that fails.
    pub(super) fn write_stderr(&self, text: &str) {
        let _ = stderr().write_all(self.for_log(text).as_bytes());
    }

    pub(super) fn write_stderr_line(&self, line: &str) {
        self.write_stderr(&format!("{line}\n"));
    }

    /// Returns the width at which prose wraps. Logs are not wrapped, so they can be searched.
    pub(super) fn prose_columns(&self) -> usize {
        if self.err.is_terminal {
            Size::of(stderr()).columns
        } else {
            usize::MAX
        }
    }

    /// Returns the maximum width of a progress line.
    pub(super) fn err_columns(&self) -> usize {
        if self.err.is_terminal {
            Size::of(stderr()).columns
        } else {
            LOG_COLUMNS
        }
    }

    /// Returns the maximum width of a listing, which is unlimited in a pipe.
    pub fn out_columns(&self) -> usize {
        if self.out.is_terminal {
            Size::of(stdout()).columns
        } else {
            usize::MAX
        }
    }

    /// Returns whether stderr may hold lines that are redrawn.
    pub(super) fn animates(&self) -> bool {
        self.err.is_terminal && !self.is_dumb && self.verbosity > Verbosity::Quiet
    }
}

/// Formats an error, without a trailing newline.
fn render_error(error: &Error, palette: Palette, columns: usize) -> String {
    let mut text = match &error.place {
        Some(place) => with_caret(&error.message, place, palette, columns),
        None => {
            let label = palette.paint(BAD.bold(), "error:");
            format!("{label} {}", fold(&error.message, columns, "       "))
        }
    };
    for hint in &error.hints {
        let label = palette.paint(ACCENT.bold(), "hint:");
        text += &format!("\n{label} {}", fold(hint, columns, "      "));
    }
    text
}

fn with_caret(message: &str, place: &Place, palette: Palette, columns: usize) -> String {
    let mut line = escape_controls(&place.before).into_owned();
    let start = line.len();
    line += &escape_controls(&place.marked);
    let mut caret = AnnotationKind::Primary.span(start..line.len());
    if !place.label.is_empty() {
        caret = caret.label(escape_controls(&place.label));
    }
    line += &escape_controls(&place.after);
    line.push('\n');

    let snippet = Snippet::source(line)
        .line_start(place.line)
        .path(escape_controls(&place.path));
    let title = Level::ERROR.primary_title(escape_controls(message));
    let renderer = if palette.coloured {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    renderer
        .term_width(columns.clamp(60, 160))
        .render(&[title.element(snippet.annotation(caret))])
}

/// Puts `\` before a `:` that begins a line, and before the `[` of `##[`. The text may continue an
/// earlier write, so its start counts as following both a line break and `##`.
fn escape_workflow_commands(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut is_line_start = true;
    let mut hashes = 2;
    for c in text.chars() {
        if (c == ':' && is_line_start) || (c == '[' && hashes >= 2) {
            escaped.push('\\');
        }
        escaped.push(c);
        is_line_start = c == '\n' || c == '\r' || (is_line_start && c.is_whitespace());
        hashes = if c == '#' { hashes + 1 } else { 0 };
    }
    escaped
}
