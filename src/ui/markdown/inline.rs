//! Emphasis, code and links within a line.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text::escape_controls;
use crate::ui::style::{ACCENT, DIM, Palette};

pub struct Run {
    pub text: String,
    pub style: Style,
    /// It is not broken at its spaces, so that it can be copied.
    pub is_code: bool,
}

pub struct Parsed {
    pub runs: Vec<Run>,
    /// Text that is still to come could close a mark in this.
    pub is_open: bool,
}

fn run(text: &str, style: Style) -> Run {
    // After parsing, since `&#27;` spells an escape.
    Run {
        text: escape_controls(text).replace(['\t', '\n'], " "),
        style,
        is_code: false,
    }
}

pub fn parse(text: &str, base: Style, palette: Palette) -> Parsed {
    if !text.contains(['*', '_', '`', '[', '~', '\\', '&', '<']) {
        return Parsed {
            runs: vec![run(text, base)],
            is_open: false,
        };
    }
    // Between two words, a piece of a line cannot be taken for a list or a heading.
    let source = format!("x {text} x");
    let (mut runs, mut styles, mut links) = (Vec::new(), vec![base], Vec::new());
    let mut is_open = false;
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Strikethrough)
                if palette.coloured && source[range.clone()].starts_with("~~") =>
            {
                styles.push(style.strikethrough())
            }
            // Struck text must not read as if it stood, and one tilde more often means "about".
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough)
                if !palette.coloured || !source[range.clone()].starts_with("~~") =>
            {
                runs.push(run(
                    if source[range].starts_with("~~") {
                        "~~"
                    } else {
                        "~"
                    },
                    style,
                ));
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                styles.push(style.underline());
                links.push((dest_url, runs.len()));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                styles.pop();
                // The address is always shown, so that a link cannot pass for another.
                let shown = links.pop().filter(|(url, start)| {
                    runs[*start..]
                        .iter()
                        .map(|run| run.text.as_str())
                        .collect::<String>()
                        != **url
                });
                runs.extend(shown.map(|(url, _)| run(&format!(" ({url})"), DIM)));
            }
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough) => {
                drop(styles.pop())
            }
            Event::Code(code) => {
                let code = if palette.coloured {
                    code.to_string()
                } else {
                    format!("`{code}`")
                };
                runs.push(Run {
                    is_code: true,
                    ..run(&code, style.fg_color(ACCENT.get_fg_color()))
                });
            }
            Event::Text(words) => {
                is_open |= range.into_iter().any(|at| opens(&source, at));
                runs.push(run(&words, style));
            }
            Event::InlineHtml(html) => runs.push(run(&html, style)),
            _ => {}
        }
    }
    strip_padding(&mut runs);
    Parsed { runs, is_open }
}

/// Whether what follows `from` could close a mark. It saves parsing held text again for every word.
pub fn may_close(text: &str, from: usize) -> bool {
    let closes = |(at, mark): (usize, &str)| {
        "`])".contains(mark) || !text[..from + at].trim_end_matches(mark).ends_with(' ')
    };
    text[from..]
        .match_indices(['*', '_', '~', '`', ']', ')'])
        .any(closes)
}

/// Whether the byte at `at`, which was left as text, could yet turn out to be a mark.
fn opens(source: &str, at: usize) -> bool {
    if !b"`*_~[".contains(&source.as_bytes()[at]) || source[..at].ends_with('\\') {
        return false;
    }
    let (before, mark, after) = (&source[..at], source.as_bytes()[at], &source[at + 1..]);
    let leads = !after.starts_with(char::is_whitespace);
    match mark {
        b'`' => true,
        b'*' => leads,
        b'_' => leads && !before.ends_with(char::is_alphanumeric),
        b'~' => after.starts_with('~'),
        _ => after
            .split_once(']')
            .is_none_or(|(_, rest)| rest.starts_with('(') && !rest.contains(')')),
    }
}

fn strip_padding(runs: &mut [Run]) {
    if let Some(first) = runs
        .first_mut()
        .filter(|first| first.text.starts_with("x "))
    {
        first.text.drain(..2);
    }
    if let Some(last) = runs.last_mut().filter(|last| last.text.ends_with(" x")) {
        last.text.truncate(last.text.len() - 2);
    }
}
