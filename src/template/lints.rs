//! Commands that are safe, but unlikely to do what their author meant.

use super::syntax::{ALL, Piece, Placeholder};
use super::{Field, Inputs, Program, Source, Template, TemplateError};

const SHELL_OPERATORS: [&str; 6] = [">", ">>", "<", "|", "&&", "||"];

fn unused<'a>(inputs: &'a Inputs, slots: &[&Placeholder]) -> Vec<&'a String> {
    inputs
        .keys()
        .filter(|name| {
            !slots
                .iter()
                .any(|slot| slot.name == **name || slot.name == ALL)
        })
        .collect()
}

/// Refuses those that cannot be meant.
pub fn refuse(
    command: &Source,
    slots: &[Placeholder],
    inputs: &Inputs,
) -> Result<(), Box<TemplateError>> {
    let mistake = |text: &str, message: String, advice: String| {
        Err(Box::new(TemplateError {
            field: Field::Command,
            at: (text.to_owned(), 0),
            message,
            advice,
        }))
    };
    let text = match command {
        Source::Shell { script, .. } => (*script).to_owned(),
        // A path may hold a space.
        Source::Direct([first, ..])
            if first
                .split_once(' ')
                .is_some_and(|(start, _)| !start.contains(['/', '{'])) =>
        {
            return mistake(
                first,
                "an array's first element is the program alone".into(),
                "give each word an element of its own, or make the command one string".into(),
            );
        }
        Source::Direct(words) => words.join(" "),
    };
    for name in unused(inputs, &slots.iter().collect::<Vec<_>>()) {
        // A name that also stands elsewhere is the script's own variable, and one in capitals is the environment's.
        let mentions = |text: &str| {
            text.split(|c: char| !c.is_alphanumeric() && c != '_')
                .any(|word| word == name)
        };
        let is_slip = |spelling: &String| {
            mentions(&text)
                && !mentions(&text.replace(spelling, ""))
                && !name.starts_with(char::is_uppercase)
        };
        let spellings = [format!("{{{name}}}"), format!("${name}")];
        if let Some(spelling) = spellings
            .into_iter()
            .find(is_slip)
            .filter(|_| !text.contains("{{{{"))
        {
            return mistake(
                &spelling,
                format!("`{spelling}` is not a placeholder, so the input `{name}` is never used"),
                format!("write `{{{{{name}}}}}`"),
            );
        }
    }
    Ok(())
}

impl Template {
    /// Those that could be meant, for `check` to mention.
    pub fn warnings(&self, inputs: &Inputs) -> Vec<String> {
        let unused = unused(
            inputs,
            &self.sites.iter().map(|site| &site.slot).collect::<Vec<_>>(),
        );
        let elements = if let Program::Direct(elements) = &self.program {
            elements.as_slice()
        } else {
            &[]
        };
        let operators = elements.iter().filter_map(|pieces| match &pieces[..] {
            [Piece::Text(word)] if SHELL_OPERATORS.contains(&word.as_str()) => Some(format!(
                "`{word}` is a plain argument, since an array runs with no shell"
            )),
            _ => None,
        });
        unused
            .into_iter()
            .map(|name| format!("the input `{name}` is never used"))
            .chain(operators)
            .chain(self.env.iter().flat_map(|(name, pieces)| {
                super::variables::missing_braces(pieces, &format!("env.{name}"))
            }))
            .collect()
    }
}
