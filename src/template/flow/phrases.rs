//! Refuses a string inside a phrase that goes to a program, which might read the phrase as code.

use super::checker::Checker;
use super::requests::is_form;
use crate::template::expansion::{Expansion, Level};
use crate::template::guard::Guard;
use crate::template::programs::{Argument, Role};
use crate::template::syntax::is_listed;

/// Options whose value is text for people, or a search pattern, whatever the program.
const TEXT_OPTIONS: &str = "-m --message --title --body --subject --description --summary \
    --comment --reason --note --notes --text --grep --search -name -iname -path -ipath";

const NO_DASH: Guard = Guard::NotFirst("-", "which the command could read as an option");

impl Checker<'_> {
    /// Checks an argument of a program, its stdin or its environment.
    pub fn check_phrase(&mut self, text: &Expansion) {
        for value in text.values().filter(|it| it.is_in_phrase && it.is_text()) {
            let bound = self.bound(value);
            let placeholder = &bound.placeholder;
            let is_quoted = placeholder.filter.is_some() || bound.literal().is_some();
            if value.level == Level::Output || placeholder.is_prose || is_quoted {
                continue;
            }
            if placeholder.input.is_plain && !value.is_processed {
                self.guard(value, NO_DASH);
            } else {
                let name = &placeholder.name;
                let advice = format!(
                    "pass it as an argument of its own; or quote it with the `sql`, `json` or `sh` \
                     filter; or, if only people read this text, write {{{{{name}|text}}}}"
                );
                let problem = "is inside a phrase, which the program could read as code";
                self.refuse(value, problem, &advice);
            }
        }
    }
}

/// Marks the values in `word` if its own text has white space, a quote or a parenthesis.
pub fn mark_if_phrase(word: &mut Expansion) {
    let is_mark = |c: char| c.is_whitespace() || "'\"`()".contains(c);
    if word.has_values() && word.text().trim_end_matches('\n').contains(is_mark) {
        word.set_in_phrase(true);
    }
}

/// Returns the arguments of a program, with the values of its options for text no longer marked.
pub fn without_text_options(arguments: &[Expansion]) -> Vec<Expansion> {
    let mut words = arguments.to_vec();
    for (position, word) in words.iter_mut().enumerate() {
        let attached = word.prefix().split_once('=').map(|(option, _)| option);
        let previous = arguments[..position].last().and_then(Expansion::literal);
        let mut options = attached.into_iter().chain(previous);
        if options.any(|option| is_listed(TEXT_OPTIONS, option)) {
            word.set_in_phrase(false);
        }
    }
    words
}

/// Returns whether an argument is text, or a part of a request that a value cannot leave.
pub fn takes_phrases(argument: &Argument) -> bool {
    let text = argument.word.text();
    // A field of this name holds GraphQL or another query language.
    let is_query = text.starts_with("query=");
    match argument.role {
        Role::Text | Role::Header | Role::Url | Role::Endpoint | Role::Multipart => true,
        Role::Body | Role::BodyOrFile => is_form(&text) && !is_query,
        Role::Field | Role::EncodedField | Role::FieldOrFile | Role::RequestItem => !is_query,
        _ => false,
    }
}
