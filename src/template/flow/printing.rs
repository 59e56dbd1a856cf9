//! Follows values through `echo` and `printf`, which must print them exactly.

use super::findings::Echo;
use super::scope::Stream;
use super::tracer::{Tracer, no_output};
use crate::template::error::Compiled;
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Route};
use crate::template::guard::{Guard, is_echo_option};
use crate::template::shell::{Command, Part, Shell};

/// Which `echo` runs.
#[derive(Clone, Copy)]
pub enum Printer<'a> {
    /// The shell's own, named by the first word of this command.
    Written(&'a Command),
    /// The shell's own, reached in some other way.
    Builtin,
    Program,
}

impl Tracer<'_> {
    /// Follows `echo`, whose handling of backslashes and options differs from shell to shell.
    pub fn echo(&mut self, arguments: &[Expansion], printer: Printer) -> Compiled<Stream> {
        let literals = arguments.iter().map_while(Expansion::literal);
        let options: Vec<_> = literals.take_while(|word| is_echo_option(word)).collect();
        let letters = options.concat();
        let words = &arguments[options.len()..];
        let text = Expansion::join(words);
        let in_sh = self.frame.shell == Some(Shell::Sh) && !matches!(printer, Printer::Program);
        for word in words {
            self.use_text(word)?;
            self.use_if_url(word)?;
        }
        if let Some(value) = self.free_in(&text)
            && in_sh
            && letters.contains(['e', 'E'])
        {
            return Err(self.refuse(
                value,
                "would be printed by `echo -e`, which `sh` may not have",
                "use printf '…%s…\\n' with the value as an argument, or add `shell = \"bash\"`",
            ));
        }

        let mut interprets = letters.trim_end_matches(['-', 'n']).ends_with('e');
        if let Printer::Written(command) = printer
            && let Some(offset) = command.offset
            && !self.frame.is_inner
        {
            // Backslashes that the author wrote for sh's `echo` keep their meaning.
            interprets |= in_sh && has_backslash(command);
            let conversion = if interprets { "%b" } else { "%s" };
            let ending = if letters.contains('n') { "" } else { "\\n" };
            self.note_echo(Echo {
                offset,
                options: options.len(),
                format: [conversion, ending].concat(),
                placeholders: text.values().map(|value| value.placeholder).collect(),
            });
        } else {
            self.guard_echo(words, printer, in_sh);
        }
        if interprets {
            self.escape_all(&text, Escape::Backslashes)?;
        }

        let mut output = text.carried(Route::Output);
        if !letters.contains('n') {
            output.push(Atom::Text("\n".into()));
        }
        Ok(vec![output])
    }

    fn note_echo(&mut self, echo: Echo) {
        let echoes = &mut self.findings.echoes;
        match echoes.iter_mut().find(|known| known.offset == echo.offset) {
            Some(known) => known.placeholders.extend(echo.placeholders),
            None => echoes.push(echo),
        }
    }

    /// Refuses the values that would be changed by an `echo` that cannot be replaced.
    fn guard_echo(&mut self, words: &[Expansion], printer: Printer, in_sh: bool) {
        if let Some(first) = words.first() {
            if matches!(printer, Printer::Program) {
                self.guard_option(first);
            } else if let Some(value) = first.only_value() {
                self.guard_text(value, Guard::NoEchoOption);
            }
        }
        if in_sh {
            for value in words.iter().flat_map(Expansion::values) {
                self.guard_text(value, Guard::NeedsNo(Escape::Backslashes));
            }
        }
    }

    /// Follows `printf`.
    pub fn printf(&mut self, mut arguments: &[Expansion]) -> Compiled<Stream> {
        let mut variable = None;
        if let [option, name, rest @ ..] = arguments
            && option.literal() == Some("-v")
        {
            self.refuse_evaluated(std::slice::from_ref(name), "printf -v")?;
            variable = name.literal();
            arguments = rest;
        }
        match arguments {
            [first, rest @ ..] if first.literal() == Some("--") => arguments = rest,
            [format, ..] => self.guard_option(format),
            [] => {}
        }
        let Some((format, operands)) = arguments.split_first() else {
            return Ok(no_output());
        };
        for word in arguments {
            self.use_text(word)?;
            self.use_if_url(word)?;
        }
        self.escape_all(format, Escape::PrintfFormat)?;

        let mut output = self.formatted(format, operands)?;
        self.inspect(&output)?;
        output = output.carried(Route::Output);
        if let Some(name) = variable {
            self.store(name, vec![vec![output]])?;
            return Ok(no_output());
        }
        Ok(vec![output])
    }

    /// Puts `operands` into `format`, which is used again for as long as some are left.
    fn formatted(&mut self, format: &Expansion, operands: &[Expansion]) -> Compiled<Expansion> {
        let mut output = Expansion::default();
        let mut operands = operands.iter();
        loop {
            let left = operands.len();
            for atom in &format.atoms {
                let Atom::Text(text) = atom else {
                    output.push(atom.clone());
                    continue;
                };
                for directive in directives(text) {
                    match directive {
                        Directive::Text(text) => output.push(Atom::Text(text)),
                        Directive::Conversion(letter) => {
                            if let Some(operand) = operands.next() {
                                output.append(&self.converted(operand, letter)?);
                            }
                        }
                    }
                }
            }
            if operands.len() == left {
                // The format is not known, so any operand may be printed.
                output.append(&Expansion::join(operands.as_slice()));
                return Ok(output);
            }
            if operands.len() == 0 {
                return Ok(output);
            }
        }
    }

    fn converted(&mut self, operand: &Expansion, letter: char) -> Compiled<Expansion> {
        if letter == 'b' {
            self.escape_all(operand, Escape::Backslashes)?;
        }
        Ok(match letter {
            's' | 'b' => operand.clone(),
            // A number, or with `%q` a word that is quoted for the shell.
            _ => Expansion::unknown(),
        })
    }

    /// Escapes each value in text whose backslashes, and perhaps `%`, are interpreted.
    fn escape_all(&mut self, text: &Expansion, escape: Escape) -> Compiled {
        for sighting in text.sightings() {
            let before = sighting.before.replace("\\\\", "").replace("%%", "");
            let in_conversion = escape == Escape::PrintfFormat
                && before.trim_end_matches(is_conversion_flag).ends_with('%');
            if self.bound(sighting.value).is_text() && (before.ends_with('\\') || in_conversion) {
                return Err(self.refuse(
                    sighting.value,
                    "would complete the `%` or the backslash before it",
                    "double that character, or print the value with printf's `%s`",
                ));
            }
            self.escape(sighting.value, escape);
        }
        Ok(())
    }
}

fn has_backslash(command: &Command) -> bool {
    let mut parts = command.words.iter().flat_map(|word| &word.parts);
    parts.any(|part| matches!(part, Part::Text(text) if text.contains('\\')))
}

/// A stretch of a format.
enum Directive {
    Text(String),
    /// It takes an operand, and ends in this letter.
    Conversion(char),
}

fn is_conversion_flag(c: char) -> bool {
    c.is_ascii_digit() || "-+#. ".contains(c)
}

fn directives(format: &str) -> Vec<Directive> {
    let mut directives = Vec::new();
    let mut characters = format.chars();
    while let Some(c) = characters.next() {
        let directive = match c {
            '\\' => match characters.next() {
                Some('n' | '0') => Directive::Text("\n".into()),
                Some('t' | 'r') => Directive::Text(" ".into()),
                other => Directive::Text(other.into_iter().collect()),
            },
            '%' => {
                let mut letter = characters.find(|&c| !is_conversion_flag(c));
                // A `*` takes the width from an operand of its own.
                while letter == Some('*') {
                    directives.push(Directive::Conversion('d'));
                    letter = characters.find(|&c| !is_conversion_flag(c));
                }
                match letter {
                    Some('%') => Directive::Text("%".into()),
                    letter => Directive::Conversion(letter.unwrap_or('s')),
                }
            }
            _ => Directive::Text(c.into()),
        };
        directives.push(directive);
    }
    directives
}
