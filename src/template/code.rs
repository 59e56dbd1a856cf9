//! Refuses a model's text inside another program's code, unless it is a literal of that language.

use super::TemplateError;
use super::filter::Filter;
use super::interpreters::{Interpreter, JSON, Language};
use super::shell;
use super::site::BoundPlaceholder;
use super::syntax::Piece;
use super::word::{Command, Part, Quoting, Script, Word, text_of};

/// Programs whose arguments are never a command to run.
const NOT_WRAPPERS: [&str; 8] = [
    "echo", "printf", "grep", "rg", "for", "man", "which", "curl",
];
/// Programs that print their arguments.
const PRINTERS: [&str; 4] = ["echo", "printf", "basename", "dirname"];
/// Programs that print what they read, perhaps changed.
const RELAYS: [&str; 8] = ["cat", "tee", "tr", "cut", "sed", "sort", "head", "tail"];
const EVALUATES_IN_BASH: [&str; 7] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"];
/// How many assignments and substitutions a value is followed through.
const MAX_HOPS: usize = 4;

type Checked = Result<(), Box<TemplateError>>;

struct Checker<'a> {
    script: &'a Script,
    sites: &'a [BoundPlaceholder],
}

pub fn check(script: &Script, sites: &[BoundPlaceholder]) -> Checked {
    let checker = Checker { script, sites };
    script
        .commands
        .iter()
        .try_for_each(|command| checker.command(command))?;
    let in_commands = script
        .commands
        .iter()
        .flat_map(|command| command.words.iter().chain(&command.fed));
    for word in in_commands
        .chain(&script.stdin)
        .chain(script.variables.iter().map(|(_, word)| word))
    {
        if looks_like_json(&word.text()) {
            checker.literals(word, &JSON)?;
        }
        for (at, index) in word.slots() {
            if let Some(filter) = sites[index].filter {
                checker.refuse_more_quotes(word, at, index, filter, false)?;
            }
        }
    }
    script.arithmetic.iter().try_for_each(|word| {
        checker.refuse_carried(word, "`$((…))`", "make it `type = \"integer\"`")
    })
}

fn looks_like_json(text: &str) -> bool {
    let Some(at) = text.find(['{', '[']) else {
        return false;
    };
    let (before, inside) = (text[..at].trim(), text[at + 1..].trim_start());
    let begins_value = before.is_empty()
        || (!before.contains(' ') && (before.ends_with('=') || before.starts_with('-')));
    begins_value
        && (inside.starts_with('"')
            || looks_like_json(
                inside
                    .get(..inside.floor_char_boundary(80))
                    .filter(|rest| rest.starts_with(['{', '[']))
                    .unwrap_or_default(),
            ))
}

impl Checker<'_> {
    fn command(&self, command: &Command) -> Checked {
        let name = command.name();
        if let Some(program) = command.words.first().filter(|word| word.parts.len() > 1)
            && let Some(site) = self.free_in(program)
        {
            return Err(site.slot.error(
                format!(
                    "`{}` would help choose the program to run",
                    site.slot.written
                ),
                "list the choices in an `enum`",
            ));
        }
        let evaluates = (name == "[["
            && command
                .words
                .iter()
                .any(|word| EVALUATES_IN_BASH.contains(&word.text().as_str())))
            || ["read", "unset", "export", "local", "readonly"].contains(&name.as_str());
        if let Some(site) = command
            .words
            .iter()
            .filter(|_| evaluates)
            .find_map(|word| self.free_in(word).or_else(|| self.carried(word, MAX_HOPS)))
        {
            return Err(site.slot.error(
                format!("`{name}` would evaluate `{}`", site.slot.written),
                "make it an integer or an `enum`",
            ));
        }

        // An input with a flag is an option with its value, wherever it stands.
        let is_option = |word: &&Word| {
            word.only_slot().is_some_and(|index| {
                self.sites[index].spreads && self.sites[index].input.flag.is_some()
            })
        };
        let words: Vec<_> = command
            .words
            .iter()
            .filter(|word| !is_option(word))
            .collect();
        // `sudo`, `env`, `xargs`, `docker exec` and their kind put the program further along.
        for at in (0..words.len()).filter(|_| !NOT_WRAPPERS.contains(&name.as_str())) {
            let Some(interpreter) = Interpreter::named(&words[at].program()) else {
                continue;
            };
            let code = interpreter.find_code(&words[at + 1..]);
            for program in &code.programs {
                self.code(&program.iter().collect::<Vec<_>>(), interpreter.language)?;
            }
            if code.on_stdin {
                self.stdin(command, interpreter.language)?;
            }
        }
        Ok(())
    }

    fn stdin(&self, reader: &Command, language: &Language) -> Checked {
        let mut command = reader;
        loop {
            command
                .fed
                .iter()
                .try_for_each(|body| self.code(&[body], language))?;
            if !command.fed.is_empty() || command.reads_file {
                return Ok(());
            }
            let Some(upstream) = command.piped_from else {
                return self
                    .script
                    .stdin
                    .iter()
                    .try_for_each(|body| self.code(&[body], language));
            };
            command = &self.script.commands[upstream];
            let name = command.name();
            if PRINTERS.contains(&name.as_str()) {
                return self.printed(command, language);
            } else if !RELAYS.contains(&name.as_str()) {
                return Ok(());
            }
        }
    }

    /// Code that `echo` or `printf` writes into a pipe.
    fn printed(&self, printer: &Command, language: &Language) -> Checked {
        let is_printf = printer.name() == "printf";
        let mut words: Vec<_> = printer.words.iter().skip(1).collect();
        let format = words
            .first()
            .filter(|_| is_printf)
            .map(|word| word.text())
            .unwrap_or_default();
        let unescaped = &words[..if is_printf {
            words.len().min(1)
        } else {
            words.len()
        }];
        if let Some(site) = unescaped
            .iter()
            .find_map(|word| self.free_in(word))
            .filter(|site| site.literal().is_some())
        {
            let message = format!(
                "`{}` may turn backslashes in `{}` into quotes",
                printer.name(),
                site.slot.written
            );
            return Err(site.slot.error(
                message,
                "print it with printf '%s\\n' \"…\", or use the tool's `stdin`",
            ));
        }
        if let Some(site) = words
            .iter()
            .find_map(|word| self.free_in(word))
            .filter(|site| site.literal().is_some())
            && format
                .match_indices("%s")
                .any(|(at, _)| open_quote(&format[..at], Filter::Sql, true).is_some())
        {
            return Err(site.slot.error(
                format!("`{}` brings its own quotes", site.slot.written),
                "remove the quotes around `%s`",
            ));
        }
        if ["%s", "%s\\n"].contains(&format.as_str()) {
            words.remove(0);
        }
        self.code(&words, language)
    }

    /// Words that together make one program.
    fn code(&self, words: &[&Word], language: &Language) -> Checked {
        let mut joined = Word::default();
        for word in words {
            joined.parts.extend(word.parts.iter().cloned());
            joined.push(' ');
        }
        let mut meaningful = joined
            .parts
            .iter()
            .filter(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
        if let (Some(Part::Slot(_)), None) = (meaningful.next(), meaningful.next()) {
            // Running the model's program is what this tool is for.
            return Ok(());
        }
        if language.filter == Some(Filter::Sql) {
            self.refuse_array_as_list(&joined)?;
        }
        self.literals(&joined, language)?;
        self.refuse_carried(
            &joined,
            language.name,
            "use the placeholder itself there, with a filter or as an argument",
        )?;
        if language.filter == Some(Filter::Sh) {
            self.inner_shell(&joined)
        } else {
            Ok(())
        }
    }

    fn literals(&self, code: &Word, language: &Language) -> Checked {
        for (at, index) in code
            .slots()
            .filter(|&(_, index)| self.sites[index].is_free())
        {
            let site = &self.sites[index];
            if let Some(filter) = language
                .filter
                .filter(|&filter| site.literal() == Some(filter))
            {
                self.refuse_more_quotes(code, at, index, filter, true)?;
                continue;
            }
            let name = &site.slot.name;
            let other_way = language.other_way.replace('@', &format!("{{{{{name}}}}}"));
            let advice = match language.filter {
                Some(filter) => format!(
                    "write {{{{{name}|{}}}}} with no quotes of its own around it, or {other_way}",
                    filter.name()
                ),
                None => other_way,
            };
            return Err(site.slot.error(
                format!(
                    "`{}` would become part of {}",
                    site.slot.written, language.name
                ),
                advice,
            ));
        }
        Ok(())
    }

    /// An array is one JSON value, so `in (…)` would match nothing, without a word.
    fn refuse_array_as_list(&self, sql: &Word) -> Checked {
        for (at, index) in sql
            .slots()
            .filter(|&(_, index)| self.sites[index].input.array)
        {
            let (before, slot) = (
                text_of(&sql.parts[..at]).to_lowercase(),
                &self.sites[index].slot,
            );
            if before
                .trim_end()
                .strip_suffix('(')
                .is_some_and(|rest| rest.split_whitespace().next_back() == Some("in"))
            {
                let advice = format!(
                    "in SQLite, write in (select value from json_each({{{{{}|sql}}}}))",
                    slot.name
                );
                return Err(slot.error(
                    format!(
                        "`{}` gives one JSON array, not a list of values",
                        slot.written
                    ),
                    advice,
                ));
            }
        }
        Ok(())
    }

    /// A quoted word is only safe where the inner shell reads a word.
    fn inner_shell(&self, code: &Word) -> Checked {
        let Some(first) = self.free_in(code) else {
            return Ok(());
        };
        let pieces = code.parts.iter().map(|part| match part {
            Part::Slot(index) => Piece::Placeholder(*index),
            other => Piece::Text(text_of(std::slice::from_ref(other))),
        });
        let misplaced = |site: &BoundPlaceholder| {
            site.slot.error(
                format!(
                    "`{}` must stand unquoted in the inner script",
                    site.slot.written
                ),
                "give it a word of its own there, with no quotes around it",
            )
        };
        let inner = shell::scan(&pieces.collect::<Vec<_>>())
            .map_err(|unclear| misplaced(unclear.slot.map_or(first, |index| &self.sites[index])))?;
        if let Some((&index, _)) = inner
            .quoting
            .iter()
            .find(|&(&index, &quoting)| self.sites[index].is_free() && quoting != Quoting::Bare)
        {
            return Err(misplaced(&self.sites[index]));
        }
        // The inner shell takes the quotes off, so the value is free text again in what it runs.
        for command in &inner.commands {
            let words: Vec<_> = command.words.iter().collect();
            let Some(interpreter) = Interpreter::named(&command.name()) else {
                continue;
            };
            for program in interpreter.find_code(&words[1..]).programs {
                let whole = matches!(&program[..], [word] if word.only_slot().is_some());
                if let Some(site) = program
                    .iter()
                    .filter(|_| !whole)
                    .find_map(|word| self.free_in(word))
                {
                    let message = format!(
                        "`{}` would become part of {}",
                        site.slot.written, interpreter.language.name
                    );
                    return Err(site.slot.error(
                        message,
                        interpreter
                            .language
                            .other_way
                            .replace('@', &site.slot.written),
                    ));
                }
            }
        }
        Ok(())
    }

    fn refuse_more_quotes(
        &self,
        word: &Word,
        at: usize,
        index: usize,
        filter: Filter,
        in_code: bool,
    ) -> Checked {
        let (before, after) = (text_of(&word.parts[..at]), text_of(&word.parts[at + 1..]));
        let enclosed = match filter {
            // In shell code, `inner_shell` knows better than a count of quotes.
            Filter::Sh => ['\'', '"']
                .iter()
                .any(|&quote| before.ends_with(quote) && after.starts_with(quote)),
            Filter::Json | Filter::Sql => open_quote(&before, filter, in_code)
                .is_some_and(|close| close == '\n' || after.contains(close)),
            _ => false,
        };
        let slot = &self.sites[index].slot;
        let advice = if filter == Filter::Sql {
            "remove the quotes around it; join text with ||, as in '%' || … || '%'"
        } else {
            "remove the quotes around it"
        };
        if enclosed {
            Err(slot.error(
                format!(
                    "`{}` brings its own quotes, so it cannot stand in quotes or in a comment",
                    slot.written
                ),
                advice,
            ))
        } else {
            Ok(())
        }
    }

    fn free_in(&self, word: &Word) -> Option<&BoundPlaceholder> {
        word.slots()
            .map(|(_, index)| &self.sites[index])
            .find(|site| site.is_free())
    }

    fn refuse_carried(&self, word: &Word, destination: &str, advice: &str) -> Checked {
        match self.carried(word, MAX_HOPS) {
            Some(site) => Err(site.slot.error(
                format!(
                    "`{}` would reach {destination} through a variable or a substitution",
                    site.slot.written
                ),
                advice,
            )),
            None => Ok(()),
        }
    }

    /// Unfiltered text that a variable or a substitution brings into `word`.
    fn carried(&self, word: &Word, hops: usize) -> Option<&BoundPlaceholder> {
        let hops = hops.checked_sub(1)?;
        let within = |word: &Word| {
            self.free_in(word)
                .filter(|site| site.filter.is_none())
                .or_else(|| self.carried(word, hops))
        };
        word.parts.iter().find_map(|part| match part {
            Part::Variable(name) => {
                let assigned = self
                    .script
                    .variables
                    .iter()
                    .filter(|(variable, _)| variable == name)
                    .map(|(_, value)| value);
                let loops = self.script.commands.iter().filter(|command| {
                    command.name() == "for"
                        && command
                            .words
                            .get(1)
                            .is_some_and(|word| word.text() == *name)
                });
                assigned
                    .chain(loops.flat_map(|command| &command.words))
                    .find_map(within)
            }
            Part::Output(commands) => {
                let commands = &self.script.commands[commands.clone()];
                let passes_on = |command: &Command| {
                    PRINTERS
                        .iter()
                        .chain(&RELAYS)
                        .any(|name| *name == command.name())
                };
                let printed = commands.iter().flat_map(|command| {
                    command
                        .words
                        .iter()
                        .filter(|_| PRINTERS.contains(&command.name().as_str()))
                        .chain(&command.fed)
                });
                printed
                    .filter(|_| {
                        commands
                            .iter()
                            .rfind(|command| !command.words.is_empty())
                            .is_some_and(passes_on)
                    })
                    .find_map(within)
            }
            _ => None,
        })
    }
}

/// What would close the string or comment that is open at the end of `code`.
fn open_quote(code: &str, filter: Filter, in_code: bool) -> Option<char> {
    let is_sql = filter == Filter::Sql;
    // Outside known code, an apostrophe may be prose.
    let quotes = match (is_sql, in_code) {
        (true, true) => "'\"",
        (true, false) => "'",
        (false, true) => "\"'`",
        (false, false) => "\"",
    };
    let (mut open, mut chars) = (None, code.char_indices());
    while let Some((at, c)) = chars.next() {
        let comment = if is_sql {
            code[at..].starts_with("--")
        } else {
            c == '#' || (at == 0 || code[..at].ends_with('\n')) && code[at..].starts_with("//")
        };
        match open {
            Some(close) if c == close => open = None,
            Some(close) if c == '\\' && !is_sql && close != '\n' => drop(chars.next()),
            None if quotes.contains(c) => open = Some(c),
            None if in_code && comment => open = Some('\n'),
            _ => {}
        }
    }
    open
}
