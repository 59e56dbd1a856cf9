//! Templates that are safe, but unlikely to do what their author meant.

use super::binding::BoundPlaceholder;
use super::error::{Compiled, Field};
use super::input::Inputs;
use super::syntax::{Piece, Placeholder, unused};

const SHELL_OPERATORS: &[&str] = &[">", ">>", "<", "|", "&&", "||"];

/// Refuses an array whose first element is a whole command line.
pub fn refuse_unsplit_array(words: &[String]) -> Compiled {
    // A path may hold a space.
    if let Some(first) = words.first()
        && let Some((start, _)) = first.split_once(' ')
        && !start.contains(['/', '{'])
    {
        return Err(Field::Command.error(
            first,
            "an array's first element is the program alone",
            "give each word an element of its own, or make the command one string",
        ));
    }
    Ok(())
}

/// Refuses `{name}` and `$name` where `{{name}}` was meant.
pub fn refuse_misspelled_placeholders(
    command: &str,
    placeholders: &[Placeholder],
    inputs: &Inputs,
) -> Compiled {
    for name in unused(inputs, placeholders) {
        // A name in capitals is the environment's.
        if name.starts_with(char::is_uppercase) || command.contains("{{{{") {
            continue;
        }
        for spelling in [format!("{{{name}}}"), format!("${name}")] {
            // A name that also stands elsewhere is the script's own variable.
            if mentions(command, name) && !mentions(&command.replace(&spelling, ""), name) {
                let message = format!(
                    "`{spelling}` is not a placeholder, so the input `{name}` is never used"
                );
                let advice = format!("write `{{{{{name}}}}}`");
                return Err(Field::Command.error(&spelling, message, advice));
            }
        }
    }
    Ok(())
}

/// Refuses an input whose `flag` would never be written.
pub fn refuse_dropped_flags(command: &str, placeholders: &[BoundPlaceholder]) -> Compiled {
    for BoundPlaceholder { placeholder, .. } in placeholders {
        let name = &placeholder.name;
        let writes_flag =
            |other: &BoundPlaceholder| other.spreads && other.placeholder.name == *name;
        if let Some(flag) = &placeholder.input.flag
            && !placeholders.iter().any(writes_flag)
            && !contains_flag(command, flag)
        {
            return Err(placeholder.error(
                format!("the flag `{flag}` of `{name}` would never be written"),
                "give the placeholder a word of its own in the command, or remove `flag`",
            ));
        }
    }
    Ok(())
}

pub fn unused_inputs<'a>(
    inputs: &Inputs,
    placeholders: impl IntoIterator<Item = &'a Placeholder>,
) -> Vec<String> {
    let names = unused(inputs, placeholders).into_iter();
    names
        .map(|name| format!("the input `{name}` is never used"))
        .collect()
}

/// Warns of each element of an array that only a shell would act on.
pub fn shell_operators(elements: &[Vec<Piece>]) -> Vec<String> {
    let mut warnings = Vec::new();
    for pieces in elements {
        if let [Piece::Text(word)] = &pieces[..]
            && SHELL_OPERATORS.contains(&word.as_str())
        {
            warnings.push(format!(
                "`{word}` is a plain argument, since an array runs with no shell"
            ));
        }
    }
    warnings
}

/// Returns whether the author has written `flag` in the command, alone or joined to a placeholder.
fn contains_flag(command: &str, flag: &str) -> bool {
    let mut words = command.split(|c: char| c.is_whitespace() || "'\"{=".contains(c));
    words.any(|word| word == flag.trim_end_matches('='))
}

fn mentions(text: &str, name: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|word| word == name)
}
