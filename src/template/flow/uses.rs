//! Decides what one use of a value needs, from the role of the word that it is in.

use super::literals::{looks_like_json, open_quote};
use super::tracer::Tracer;
use crate::template::error::Compiled;
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Route, Sighting};
use crate::template::filter::Filter;
use crate::template::guard::Guard;
use crate::template::programs::{Argument, Grammar, Program, Role, languages};
use crate::template::url;
use crate::template::variables::is_name;

const GIVE_A_DEFAULT: &str = "give it a `default`, or a `flag` and a word of its own";

/// How the names of settings begin, in git, ssh and wget, whose values are never run.
const INERT_SETTINGS: &[&str] = &[
    "author.",
    "color.",
    "committer.",
    "connecttimeout",
    "http.extraheader",
    "identityfile",
    "init.defaultbranch",
    "port",
    "serveralive",
    "user",
];

impl Tracer<'_> {
    /// Follows operands that have one role, and could be options.
    pub fn use_operands(&mut self, words: &[Expansion], role: Role) -> Compiled {
        for word in words {
            let argument = Argument {
                word: word.clone(),
                role,
                option: String::new(),
                may_be_option: true,
            };
            self.use_argument(&argument, &Program::PLAIN)?;
        }
        Ok(())
    }

    /// Follows some arguments of `program`.
    pub fn use_arguments(&mut self, arguments: &[Argument], program: &Program) -> Compiled {
        for argument in arguments {
            self.use_argument(argument, program)?;
        }
        Ok(())
    }

    /// Follows one argument of `program`.
    pub fn use_argument(&mut self, argument: &Argument, program: &Program) -> Compiled {
        let word = &argument.word;
        // An option takes the first item of an array, and the others stand alone.
        let is_array = word.only_value().is_some_and(|value| {
            self.bound(value).spreads && self.bound(value).placeholder.input.array
        });
        let overflows = is_array && !argument.option.is_empty() && word.flag.is_none();
        if argument.may_be_option || overflows {
            self.guard_option(word);
        }
        if argument.role == Role::Code {
            self.code(word, program.language, None)?;
            return Ok(());
        }
        self.use_text(word)?;
        self.use_if_url(word)?;
        self.guard_inner_words(word);
        match argument.role {
            Role::Code | Role::Data => {}
            Role::Other => self.keep_paths_local(word),
            Role::CodeFile => {
                let saved = self.saved(word).unwrap_or_default();
                self.code_stream(saved, program.language, None)?;
            }
            Role::Environment => {
                let (name, _) = word.prefix().split_once('=').unwrap_or_default();
                let value = word.after(name.len() + 1).carried(Route::Variable);
                self.exported.insert(name.to_owned());
                self.scope.add(name, vec![vec![value]]);
            }
            Role::Setting => {
                let name = word.prefix().to_lowercase();
                if let Some(value) = self.free_in(word)
                    && !(name.contains('=') && INERT_SETTINGS.iter().any(|it| name.starts_with(it)))
                {
                    return Err(self.refuse_as_code(value, &languages::SETTING));
                }
            }
            Role::AwkAssignment => {
                for sighting in word.sightings() {
                    if sighting
                        .before
                        .split_once('=')
                        .is_some_and(|(name, _)| is_name(name))
                    {
                        self.escape(sighting.value, Escape::Backslashes);
                    } else if sighting.leads() && argument.option.is_empty() {
                        self.escape(sighting.value, Escape::LocalPath);
                    }
                }
            }
            Role::MakeArgument => {
                for value in word.values() {
                    self.guard_text(value, Guard::Inert);
                }
            }
            role => self.use_in_request(word, role)?,
        }
        Ok(())
    }

    /// Follows text that a program gets, whatever it does with it.
    pub fn use_text(&mut self, text: &Expansion) -> Compiled {
        self.count_uses(text);
        self.inspect(text)
    }

    /// Checks what the text around each value says of it, with no need to know the program.
    pub fn inspect(&mut self, text: &Expansion) -> Compiled {
        if text.has_values() && looks_like_json(&text.text()) {
            self.require_literals(text, &languages::JSON)?;
        }
        for sighting in text.sightings() {
            match self.bound(sighting.value).placeholder.filter {
                Some(Filter::Url | Filter::UrlPath) => self.guard_segment(&sighting),
                Some(filter) if !sighting.value.unquoted => {
                    self.refuse_more_quotes(&sighting, filter, None)?;
                    if filter == Filter::Sql {
                        self.escape_after_minus(&sighting);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Keeps a value from making `.` or `..` a segment of a URL's path.
    pub fn guard_segment(&mut self, sighting: &Sighting) {
        let beside = url::dots_beside(&sighting.before, &sighting.after);
        self.guard(sighting.value, Guard::NoDotSegment(beside));
    }

    /// Keeps the values that could begin `word` from making it an option.
    pub fn guard_option(&mut self, word: &Expansion) {
        for sighting in word.sightings() {
            let value = sighting.value;
            if value.route == Route::Split {
                self.guard(value, Guard::NoOptionWord);
            }
            // bash makes a word of each choice in `{a,b}`.
            let before = &sighting.before;
            if before.starts_with('{') && before.ends_with(['{', ',']) && !before.contains('"') {
                self.guard(value, Guard::NoOption { after: Vec::new() });
            }
            if !sighting.leads() {
                continue;
            }
            let earlier = sighting.earlier.iter().filter_map(Atom::value);
            let after: Vec<_> = earlier.map(|earlier| earlier.placeholder).collect();
            if sighting.after.starts_with('-') && !sighting.after.starts_with("- ") {
                self.guard(
                    value,
                    Guard::NotEmpty {
                        after: after.clone(),
                    },
                );
            }
            self.guard(value, Guard::NoOption { after });
        }
    }

    /// A value that is quoted for some unknown shell may begin one of that shell's words.
    pub fn guard_inner_words(&mut self, text: &Expansion) {
        for sighting in text.sightings() {
            let command = sighting.before.rsplit([';', '|', '&', '\n']).next();
            if self.bound(sighting.value).placeholder.filter == Some(Filter::Sh)
                && !sighting.value.unquoted
                && sighting.before.ends_with(char::is_whitespace)
                && !command.is_some_and(|command| command.contains(" -- "))
            {
                self.guard(sighting.value, Guard::NoOption { after: Vec::new() });
            }
        }
    }

    /// Keeps a `path` that begins a word, or an option's value, from being read as anything else.
    fn keep_paths_local(&mut self, word: &Expansion) {
        for sighting in word.sightings() {
            let before = &sighting.before;
            let begins = before.is_empty() || (before.starts_with('-') && before.ends_with('='));
            let bound = self.bound(sighting.value);
            let is_bare = matches!(bound.placeholder.filter, None | Some(Filter::Sh))
                && (bound.literal().is_none() || sighting.value.unquoted);
            if begins && bound.placeholder.input.is_path && is_bare {
                self.escape(sighting.value, Escape::LocalPath);
            }
        }
    }

    /// Refuses a literal that stands inside quotes or a comment. `grammar` is that of the code
    /// around it, if it is known to be in code.
    pub fn refuse_more_quotes(
        &self,
        sighting: &Sighting,
        filter: Filter,
        grammar: Option<Grammar>,
    ) -> Compiled {
        let Sighting { before, after, .. } = sighting;
        let is_between = |quote: char| before.ends_with(quote) && after.starts_with(quote);
        let is_enclosed = match filter {
            // In shell code, the scanner knows better than a count of quotes.
            Filter::Sh => is_between('\'') || is_between('"'),
            Filter::Sql if grammar.is_none() => {
                before.matches('\'').count() % 2 == 1 && after.contains('\'')
            }
            Filter::Json | Filter::Sql => open_quote(before, grammar)
                .is_some_and(|closer| closer == '\n' || after.contains(closer)),
            Filter::Url | Filter::UrlPath | Filter::Raw => false,
        };
        if !is_enclosed {
            return Ok(());
        }
        let advice = match filter {
            Filter::Sql => "remove the quotes around it; join text with ||, as in '%' || … || '%'",
            _ => "remove the quotes around it",
        };
        let problem = "brings its own quotes, so it cannot stand in quotes or in a comment";
        Err(self.refuse(sighting.value, problem, advice))
    }

    /// Refuses an input whose absence would change `word`, unless the script has looked at it.
    pub fn refuse_glued_absence(&self, word: &Expansion) -> Compiled {
        for value in word.values() {
            let placeholder = &self.bound(value).placeholder;
            let is_tested =
                value.route != Route::Direct && self.tested.contains(&value.placeholder);
            if word.atoms.len() > 1 && placeholder.drops_its_text() && !is_tested {
                let message = format!(
                    "`{}` may be absent, which would change the word that it is part of",
                    placeholder.name
                );
                let advice = format!(
                    "{GIVE_A_DEFAULT}; in SQL or JSON, the `sql` or `json` filter writes a null"
                );
                return Err(placeholder.error(message, advice));
            }
        }
        Ok(())
    }

    /// Refuses an input whose absence would give its place, as the program or as an option's
    /// value, to the next word.
    pub fn refuse_absent_words(&self, words: &[Expansion]) -> Compiled {
        for (position, word) in words.iter().enumerate() {
            let Some(value) = word.only_value().filter(|it| it.route == Route::Direct) else {
                continue;
            };
            let previous = words[..position]
                .last()
                .map(Expansion::text)
                .unwrap_or_default();
            let follows_option = previous.starts_with('-')
                && !["-", "--"].contains(&previous.as_str())
                && !previous.contains('=');
            let is_needed = position == 0 || (follows_option && position + 1 < words.len());
            let bound = self.bound(value);
            let placeholder = &bound.placeholder;
            if is_needed
                && bound.spreads
                && placeholder.input.may_be_absent()
                && word.flag.is_none()
            {
                let message = format!(
                    "`{}` may be absent, and the next word would then take its place",
                    placeholder.name
                );
                return Err(placeholder.error(message, GIVE_A_DEFAULT));
            }
        }
        Ok(())
    }
}
