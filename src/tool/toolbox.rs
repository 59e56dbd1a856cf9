//! The tools that are on offer.

use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;

use super::command::CommandTool;
use super::mock::Mock;
use super::{Backend, Schema};
use crate::config::{Location, Secrets, ToolLimits, ToolSpec};
use crate::secrets::Masker;
use crate::template::Inputs;
use crate::text::suggest;
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Definition;

#[derive(Clone)]
pub struct Tool {
    pub definition: Definition,
    pub rules: ToolLimits,
    pub inputs: Inputs,
    pub schema: Rc<Schema>,
    /// Where its schema was written, if in a tools file.
    pub location: Option<Location>,
    pub backend: Rc<dyn Backend>,
}

#[derive(Clone)]
pub struct Toolbox {
    tools: IndexMap<String, Rc<Tool>>,
    pub secrets: Rc<Secrets>,
}

impl Tool {
    pub fn command(spec: ToolSpec, caller: &Path) -> Self {
        Self {
            definition: spec.definition,
            rules: spec.rules,
            inputs: spec.inputs,
            schema: Rc::new(Schema::new(spec.schema)),
            location: Some(spec.location),
            backend: Rc::new(CommandTool {
                spec: spec.command,
                caller: caller.to_owned(),
            }),
        }
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// A schema that does not compile is a mistake in the file, not the model's.
    pub fn check_schema(&self) -> Result<()> {
        match (&self.location, self.schema.compiled()) {
            (Some(location), Err(cause)) => Err(location
                .error(format!("the schema of `{}` is invalid", self.name()), "")
                .hint(cause)),
            _ => Ok(()),
        }
    }

    /// The arguments that the tool would get, defaults included. An error says what is wrong.
    pub fn accept(&self, text: &str, masker: &Masker) -> Result<Arguments, String> {
        let mut arguments =
            Arguments::parse(text).map_err(|problem| format!("the arguments are {problem}"))?;
        arguments.0.retain(|name, value| {
            !(value.is_null()
                && self
                    .inputs
                    .get(name)
                    .is_some_and(|input| !input.required && !input.nullable))
        });
        self.schema.check(&arguments.json().value(), masker)?;
        for (name, default) in self
            .inputs
            .iter()
            .filter_map(|(name, input)| Some((name, input.default.as_ref()?)))
        {
            arguments
                .0
                .entry(name.clone())
                .or_insert_with(|| Json::of(default));
        }
        Ok(arguments)
    }
}

impl Toolbox {
    pub fn new(tools: impl IntoIterator<Item = Tool>, secrets: Rc<Secrets>) -> Self {
        let named = tools.into_iter().map(|mut tool| {
            secrets.masker.apply(&mut tool.definition.description);
            secrets.masker.apply_json(&mut tool.definition.parameters);
            (tool.name().to_owned(), Rc::new(tool))
        });
        Self {
            tools: named.collect(),
            secrets,
        }
    }

    pub fn get(&self, name: &str) -> Option<&Rc<Tool>> {
        self.tools.get(name)
    }

    /// For a name that the user gave.
    pub fn require(&self, name: &str) -> Result<&Rc<Tool>> {
        self.get(name).ok_or_else(|| {
            Error::usage(
                ErrorKind::UnknownTool,
                format!("there is no tool named `{name}`"),
            )
            .hint(suggest(name, self.names()))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<Tool>> {
        self.tools.values()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    pub fn definitions(&self) -> Vec<&Definition> {
        self.iter().map(|tool| &tool.definition).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    pub fn retain(&mut self, wanted: impl Fn(&Tool) -> bool) {
        self.tools.retain(|_, tool| wanted(tool));
    }

    /// The same tools, of which those in `outputs` only pretend to run.
    pub fn with_mocks(&self, outputs: &IndexMap<String, String>) -> Result<Self> {
        let mut mocked = self.clone();
        for (name, output) in outputs {
            let real = self.require(name)?;
            let backend = Rc::new(Mock {
                real: real.backend.clone(),
                output: output.clone(),
            });
            mocked.tools[name] = Rc::new(Tool {
                backend,
                rules: ToolLimits {
                    confirm: false,
                    ..real.rules
                },
                ..Tool::clone(real)
            });
        }
        Ok(mocked)
    }
}
