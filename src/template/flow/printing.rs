//! Follows values through `echo` and `printf`, which must print them exactly.

use super::Tracer;
use super::phrases::mark_if_phrase;
use crate::template::escape::Escape;
use crate::template::expansion::{Expansion, Level, edited, merged};
use crate::template::guard::{Guard, is_echo_option};
use crate::template::shell::Shell;

const NO_BACKSLASH: Guard = Guard::Unescaped(Escape::Backslashes);

impl Tracer<'_> {
    /// Follows `echo`, whose handling of backslashes and options differs from shell to shell. If it
    /// is written out in the script, `written` is its offset and whether its words have a
    /// backslash.
    pub fn echo(&mut self, arguments: &[Expansion], written: Option<(usize, bool)>) -> Expansion {
        let literals = arguments.iter().map_while(Expansion::literal);
        let options: Vec<_> = literals.take_while(|word| is_echo_option(word)).collect();
        let letters = options.concat();
        let words = &arguments[options.len()..];
        let text = Expansion::join(words);
        let in_sh = self.frame.shell == Some(Shell::Sh);
        if in_sh
            && letters.contains(['e', 'E'])
            && let Some(value) = self.checker.free_in(&text.unprocessed())
        {
            let problem = "would be printed by `echo -e`, which `sh` may not have";
            let advice =
                "use printf '…%s…\\n' with the value as an argument, or add `shell = \"bash\"`";
            self.checker.refuse(value, problem, advice);
        }
        let mut interprets = letters.trim_end_matches(['-', 'n']).ends_with('e');
        let ending = if letters.contains('n') { "" } else { "\n" };
        if let Some((offset, has_backslash)) = written.filter(|_| !self.frame.is_inner) {
            // Backslashes that the author wrote for sh's `echo` keep their meaning.
            interprets |= in_sh && has_backslash;
            let conversion = if interprets { "%b" } else { "%s" };
            let echo = self.checker.findings.echoes.entry(offset).or_default();
            echo.options = options.len();
            echo.format = format!("{conversion}{}", ending.escape_default());
            // Replacing an `echo` changes the fingerprint that logs hold of a waiting call, so a
            // program's output does not ask for it.
            let values = text.values().filter(|it| it.level != Level::Output);
            echo.placeholders.extend(values.map(|it| it.placeholder));
        } else {
            if let Some(value) = words.first().and_then(Expansion::only_value) {
                self.checker.guard_text(value, Guard::NoEchoOption);
            }
            for value in text.values().filter(|_| in_sh) {
                self.checker.guard_text(value, NO_BACKSLASH);
            }
        }
        let mut printed = words.to_vec();
        for word in &mut printed {
            self.checker.check_word(word);
            if interprets {
                *word = self.escape_all(word, Escape::Backslashes);
            }
        }
        let mut output = Expansion::join(&printed).followed_by(&Expansion::of_text(ending));
        mark_if_phrase(&mut output);
        output.copied()
    }

    pub fn printf(&mut self, mut arguments: &[Expansion]) -> Expansion {
        let mut target = None;
        if let [option, rest @ ..] = arguments
            && option.prefix().starts_with("-v")
        {
            arguments = rest;
            target = Some(option.after(2));
            if option.literal() == Some("-v") {
                target = arguments.split_off_first().cloned();
            }
        }
        match arguments {
            [first, rest @ ..] if first.literal() == Some("--") => arguments = rest,
            [format, ..] => self.checker.guard_option(format),
            [] => {}
        }
        let Some((format, operands)) = arguments.split_first() else {
            return Expansion::default();
        };
        self.checker.check_word(format);
        let format = self.escape_all(format, Escape::PrintfFormat);
        let output = self.formatted(&format, operands).copied();
        let Some(target) = target else {
            return output;
        };
        self.store_in(&target, output);
        Expansion::default()
    }

    /// Puts `operands` into `format`. Those that are left over are merged into the result.
    fn formatted(&mut self, format: &Expansion, operands: &[Expansion]) -> Expansion {
        let format = format.replace("\\n", &Expansion::of_text("\n"));
        let pieces = format.replace("%%", &Expansion::unknown()).split("%");
        let mut output = pieces[0].clone();
        let mut operands = operands.iter();
        for piece in &pieces[1..] {
            let conversion = piece.prefix().trim_start_matches(is_conversion_flag);
            let flags = &piece.prefix()[..piece.prefix().len() - conversion.len()];
            // A `*` takes the width from an operand of its own.
            let operand = operands.nth(flags.matches('*').count());
            output.append(&self.converted(
                &operand.cloned().unwrap_or_default(),
                flags,
                conversion,
            ));
            output.append(&piece.after(flags.len() + 1));
        }
        mark_if_phrase(&mut output);
        self.checker.check_surroundings(&output);
        // The format is used again for the rest, and unknown text may hold conversions of its own.
        let rest = operands.as_slice();
        for operand in rest {
            self.checker.check_word(operand);
        }
        if !rest.iter().any(Expansion::has_values) {
            return output;
        }
        if format.text().trim_end_matches("\\0").trim_end() == "%s" {
            return merged(rest.iter().chain([&output]));
        }
        // Any of them may land anywhere in the format.
        let mut again = edited(rest).followed_by(&format);
        mark_if_phrase(&mut again);
        edited([output, again])
    }

    fn converted(&mut self, operand: &Expansion, flags: &str, conversion: &str) -> Expansion {
        self.checker.check_word(operand);
        if conversion.starts_with('b') {
            self.escape_all(operand, Escape::Backslashes);
        }
        match conversion.chars().next() {
            Some('s') if !flags.contains('.') => operand.clone(),
            Some(letter) if "defgiouxX".contains(letter) => Expansion::unknown(),
            _ => edited([operand]),
        }
    }

    /// Escapes each value in text whose backslashes, and perhaps `%`, are interpreted, and returns
    /// what is printed of it.
    fn escape_all(&mut self, text: &Expansion, escape: Escape) -> Expansion {
        for occurrence in text.unprocessed().occurrences() {
            let value = occurrence.value;
            let before = occurrence.before.replace("\\\\", "").replace("%%", "");
            let in_conversion = escape == Escape::PrintfFormat
                && before.trim_end_matches(is_conversion_flag).ends_with('%');
            if value.is_text() && (before.ends_with('\\') || in_conversion) {
                let problem = "would complete the `%` or the backslash before it";
                let advice = "double that character, or print the value with printf's `%s`";
                self.checker.refuse(value, problem, advice);
            }
            self.checker.escape(value, escape);
        }
        let mut printed = text.clone();
        for value in printed.values_mut() {
            value.is_interpreted = true;
        }
        printed
    }
}

fn is_conversion_flag(c: char) -> bool {
    c.is_ascii_digit() || "-+#.* ".contains(c)
}
