//! Fills a template for one call.

use super::syntax::Piece;
use super::variables::{Variables, expand};
use super::word::Quoting;
use super::{Program, Template};
use crate::secrets::Masker;
use crate::text::{shell_word, visible};
use crate::types::arguments::Arguments;

/// Everything about one run of a command that its values decide.
#[derive(Debug, serde::Serialize)]
pub struct Invocation {
    pub argv: Vec<String>,
    pub stdin: Option<String>,
    pub env: Vec<(String, String)>,
}

/// The words that each site gives.
type Values = Vec<Vec<String>>;

impl Template {
    /// An error is a sentence for the model.
    pub fn render(
        &self,
        arguments: &Arguments,
        variables: &Variables,
    ) -> Result<Invocation, String> {
        let values = self.values(arguments)?;
        let argv = match &self.program {
            Program::Shell(pieces) => self.shell_argv(pieces, &values),
            Program::Direct(elements) => self.direct_argv(elements, &values),
        };
        let env: Vec<_> = self
            .env
            .iter()
            .map(|(name, pieces)| {
                let expanded: Vec<_> = pieces
                    .iter()
                    .map(|piece| match piece {
                        Piece::Text(text) => Piece::Text(expand(text, variables)),
                        other => other.clone(),
                    })
                    .collect();
                (name.clone(), fill(&expanded, &values))
            })
            .collect();
        if argv.is_empty() {
            return Err("the command would be empty".into());
        }
        if argv
            .iter()
            .chain(env.iter().map(|(_, value)| value))
            .any(|text| text.contains('\0'))
        {
            return Err("a value contains a NUL character, which no command line can hold".into());
        }
        Ok(Invocation {
            argv,
            stdin: self.stdin.as_deref().map(|pieces| fill(pieces, &values)),
            env,
        })
    }

    /// The command as a person would have typed it, with every character of every value visible.
    pub fn show(&self, arguments: &Arguments, masker: &Masker) -> Result<String, String> {
        let mut values = self.values(arguments)?;
        values
            .iter_mut()
            .flatten()
            .for_each(|word| masker.apply(word));
        let shown = match &self.program {
            Program::Direct(elements) => self
                .direct_argv(elements, &values)
                .iter()
                .map(|word| visible(&shell_word(word)))
                .collect::<Vec<_>>()
                .join(" "),
            Program::Shell(pieces) => self.script(pieces, &values, |quoting, word| {
                let escaped = |special: &str| {
                    word.chars()
                        .flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c]))
                        .collect()
                };
                visible(&match quoting {
                    Quoting::Single => word.replace('\'', r"'\''"),
                    Quoting::Double => escaped("\\$`\""),
                    Quoting::HereDocument => escaped("\\$`"),
                    _ => shell_word(word).into_owned(),
                })
            }),
        };
        Ok(masker.masked(shown.trim()))
    }

    fn values(&self, arguments: &Arguments) -> Result<Values, String> {
        let mut values: Values = Vec::with_capacity(self.sites.len());
        for site in &self.sites {
            let is_empty = |earlier: &usize| {
                values
                    .get(*earlier)
                    .is_none_or(|words| words.iter().all(String::is_empty))
            };
            let leads = site
                .lead
                .as_ref()
                .is_some_and(|lead| lead.after.iter().all(is_empty));
            values.push(site.words(arguments, leads)?);
        }
        Ok(values)
    }

    fn direct_argv(&self, elements: &[Vec<Piece>], values: &Values) -> Vec<String> {
        let words = |pieces: &Vec<Piece>| match pieces[..] {
            [Piece::Placeholder(index)] => values[index].clone(),
            _ => vec![fill(pieces, values)],
        };
        elements.iter().flat_map(words).collect()
    }

    /// Values travel as arguments. The script's first line copies them to variables, since a
    /// function or `set` would replace the arguments, and only those variables' names are written in.
    fn shell_argv(&self, pieces: &[Piece], values: &Values) -> Vec<String> {
        let mut passed = Vec::new();
        let script = self.script(pieces, values, |quoting, word| {
            passed.push(word.to_owned());
            let variable = format!("${{_atlas{}}}", passed.len());
            match quoting {
                Quoting::Bare => format!("\"{variable}\""),
                Quoting::Single => format!("'\"{variable}\"'"),
                _ => variable,
            }
        });
        let copies: String = (1..=passed.len())
            .map(|n| format!("_atlas{n}=${{{n}}} "))
            .collect();
        let script = if passed.is_empty() {
            script
        } else {
            format!("{copies}; set --; {script}")
        };
        [
            self.shell.name().into(),
            "-c".into(),
            script,
            self.shell.name().into(),
        ]
        .into_iter()
        .chain(passed)
        .collect()
    }

    fn script(
        &self,
        pieces: &[Piece],
        values: &Values,
        mut spell: impl FnMut(Quoting, &str) -> String,
    ) -> String {
        let spelled = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Placeholder(index) if self.sites[*index].quoting == Quoting::Comment => {
                self.sites[*index].slot.name.clone()
            }
            Piece::Placeholder(index) => values[*index]
                .iter()
                .map(|word| spell(self.sites[*index].quoting, word))
                .collect::<Vec<_>>()
                .join(" "),
        });
        spelled.collect()
    }
}

fn fill(pieces: &[Piece], values: &Values) -> String {
    let texts = pieces.iter().flat_map(|piece| match piece {
        Piece::Text(text) => std::slice::from_ref(text),
        Piece::Placeholder(index) => &values[*index],
    });
    texts.map(String::as_str).collect()
}
