//! Works out what each placeholder's position in its word and command means.

use super::filter::Filter;
use super::site::{BoundPlaceholder, Lead};
use super::syntax::Placeholder;
use super::word::{Command, HOLE, Part, Quoting, Script, Word, text_of};
use super::{Input, Inputs, Kind, TemplateError};

const CURL_FILE_OPTIONS: [&str; 9] = [
    "-d",
    "--data",
    "--data-ascii",
    "--data-binary",
    "--data-urlencode",
    "--json",
    "-H",
    "--header",
    "-w",
];
const GIVE_A_DEFAULT: &str = "give it a `default`, or a `flag` and a word of its own";

pub fn place(
    script: &Script,
    slots: Vec<Placeholder>,
    inputs: &Inputs,
) -> Result<Vec<BoundPlaceholder>, Box<TemplateError>> {
    let all = Input {
        kind: Kind::Object,
        required: true,
        ..Input::default()
    };
    let site = |(index, slot): (usize, Placeholder)| BoundPlaceholder {
        input: inputs.get(&slot.name).unwrap_or(&all).clone(),
        quoting: script.quoting.get(&index).copied().unwrap_or_default(),
        filter: slot.filter,
        spreads: false,
        lead: None,
        segment_dots: None,
        names_file_with_at: false,
        slot,
    };
    let mut sites: Vec<_> = slots.into_iter().enumerate().map(site).collect();

    for command in &script.commands {
        for word in command.words.iter().chain(&command.operands) {
            mark_urls(word, &mut sites);
            refuse_glued_absence(word, &sites)?;
        }
        mark_words(command, &mut sites)?;
    }
    for (_, word) in &script.variables {
        mark_urls(word, &mut sites);
        refuse_glued_absence(word, &sites)?;
    }
    for word in script
        .commands
        .iter()
        .flat_map(|command| &command.fed)
        .chain(&script.stdin)
    {
        mark_segments(word, &mut sites);
        mark_inner_words(word, &mut sites);
    }
    for (_, index) in script.arithmetic.iter().flat_map(Word::slots) {
        let BoundPlaceholder { slot, input, .. } = &sites[index];
        if input.kind != Kind::Integer || input.array || input.may_be_absent() {
            let message = format!(
                "`{}` is in `$((…))`, where the shell would evaluate it",
                slot.written
            );
            return Err(slot.error(
                message,
                "make it `type = \"integer\"`, and required or with a `default`",
            ));
        }
    }
    Ok(sites)
}

fn mark_urls(word: &Word, sites: &mut [BoundPlaceholder]) {
    let text = word.text().to_ascii_lowercase();
    let value = text
        .split_once('=')
        .filter(|(option, _)| option.starts_with('-'))
        .map_or(text.as_str(), |(_, value)| value);
    if value.starts_with("http://") || value.starts_with("https://") {
        for (_, index) in word.slots() {
            sites[index].filter.get_or_insert(Filter::Url);
        }
    }
    mark_segments(word, sites);
}

fn mark_segments(word: &Word, sites: &mut [BoundPlaceholder]) {
    for (at, index) in word.slots() {
        let (before, after) = (text_of(&word.parts[..at]), text_of(&word.parts[at + 1..]));
        let left = before.rsplit('/').next().unwrap_or_default();
        let right = after
            .split(['/', '?', '#', ' ', '\n', '"', '\''])
            .next()
            .unwrap_or_default();
        let beside = [left, right].concat().replace(HOLE, "");
        let in_path = !before
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default()
            .contains(['?', '#']);
        sites[index].segment_dots =
            (in_path && beside.bytes().all(|byte| byte == b'.')).then_some(beside.len());
    }
}

/// A value quoted for another shell may begin one of that shell's words.
fn mark_inner_words(word: &Word, sites: &mut [BoundPlaceholder]) {
    for (at, index) in word.slots() {
        let before = text_of(&word.parts[..at]);
        let this_command = before
            .rsplit([';', '|', '&', '\n'])
            .next()
            .unwrap_or_default();
        if sites[index].filter == Some(Filter::Sh)
            && before.ends_with(char::is_whitespace)
            && !this_command.contains(" -- ")
        {
            sites[index].lead = Some(Lead::default());
        }
    }
}

fn refuse_glued_absence(word: &Word, sites: &[BoundPlaceholder]) -> Result<(), Box<TemplateError>> {
    let mut glued = word
        .slots()
        .filter(|_| word.parts.len() > 1)
        .map(|(_, index)| &sites[index]);
    // These filters write a literal for an absent value too.
    match glued.find(|site| {
        site.input.may_be_absent() && !matches!(site.filter, Some(Filter::Json | Filter::Sql))
    }) {
        Some(BoundPlaceholder { slot, .. }) => Err(slot.error(
            format!(
                "`{}` may be absent, which would change the word that it is part of",
                slot.name
            ),
            format!("{GIVE_A_DEFAULT}; in SQL or JSON, the `sql` or `json` filter writes a null"),
        )),
        None => Ok(()),
    }
}

fn mark_words(command: &Command, sites: &mut [BoundPlaceholder]) -> Result<(), Box<TemplateError>> {
    let mut options_ended = false;
    let mut previous = String::new();
    let is_curl = command.words.iter().any(|word| word.program() == "curl");
    for (position, word) in command.words.iter().enumerate() {
        if let Some(index) = word.only_slot().filter(|_| !word.quoted) {
            let site = &mut sites[index];
            site.spreads = true;
            let after_option = previous.starts_with('-')
                && previous != "--"
                && previous != "-"
                && !previous.contains('=');
            let shifts_words =
                position == 0 || (after_option && position + 1 < command.words.len());
            if shifts_words && site.input.may_be_absent() && site.input.flag.is_none() {
                let message = format!(
                    "`{}` may be absent, and the next word would then take its place",
                    site.slot.name
                );
                return Err(site.slot.error(message, GIVE_A_DEFAULT));
            }
        }
        let mut after = Vec::new();
        for (at, part) in word
            .parts
            .iter()
            .enumerate()
            .take_while(|(_, part)| !matches!(part, Part::Text(_)))
        {
            if let Part::Slot(index) = *part {
                let then_dash = matches!(word.parts.get(at + 1), Some(Part::Text(text)) if text.starts_with('-') && !text.starts_with("- "));
                let site = &mut sites[index];
                site.lead = (!options_ended).then(|| Lead {
                    after: after.clone(),
                    then_dash,
                });
                let option = site.input.flag.as_deref().unwrap_or(&previous);
                site.names_file_with_at =
                    is_curl && site.filter.is_none() && CURL_FILE_OPTIONS.contains(&option);
                after.push(index);
            }
        }
        mark_inner_words(word, sites);
        previous = word.text();
        options_ended |= previous == "--";
    }
    for (_, index) in command.operands.iter().flat_map(Word::slots) {
        let BoundPlaceholder {
            slot,
            input,
            quoting,
            ..
        } = &sites[index];
        if input.may_be_absent() && *quoting == Quoting::Bare && command.name() != "case" {
            return Err(slot.error(
                format!(
                    "`{}` may be absent, which would leave the redirection without a file",
                    slot.name
                ),
                "give it a `default`",
            ));
        }
    }
    Ok(())
}
