//! Decides which tools files are in force, and merges them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::source::{Location, Source};
use super::tools::{McpSpec, Resolver, TestCase, ToolSpec};
use super::{Environment, format, trust};
use crate::types::error::Result;

pub const STARTER_TOOLS: &str = include_str!("../../tools.example.toml");
const FILE_NAME: &str = "tools.toml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// By `--tools` or `$ATLAS_TOOLS`.
    Named,
    ConfigFolder,
    /// A project file that was found.
    Trusted,
    Untrusted,
    Starter,
}

#[derive(Default)]
pub struct ToolsFiles {
    pub files: Vec<(PathBuf, Origin)>,
    pub system: Option<String>,
    pub tools: Vec<ToolSpec>,
    pub servers: Vec<Rc<McpSpec>>,
    pub tests: Vec<TestCase>,
}

/// The nearest `tools.toml`. The search stays inside the repository or the home folder, since a
/// shared folder such as `/tmp` may hold anyone's file.
pub fn project_file(environment: &Environment) -> Option<PathBuf> {
    let home = environment
        .home
        .as_ref()
        .and_then(|home| home.canonicalize().ok());
    let top = environment
        .cwd
        .ancestors()
        .position(|folder| Some(folder) == home.as_deref() || folder.join(".git").exists());
    environment
        .cwd
        .ancestors()
        .take(top.unwrap_or(0) + 1)
        .map(|folder| folder.join(FILE_NAME))
        .find(|path| path.is_file())
}

impl ToolsFiles {
    /// Loads the `named` files, or else those that are found.
    pub fn load(named: &[PathBuf], environment: &Environment) -> Result<Self> {
        let mut wanted: Vec<_> = named
            .iter()
            .map(|path| (environment.cwd.join(path), Origin::Named))
            .collect();
        if wanted.is_empty() {
            wanted.extend(
                environment
                    .config_path(FILE_NAME)
                    .filter(|path| path.is_file())
                    .map(|path| (path, Origin::ConfigFolder)),
            );
            wanted.extend(project_file(environment).map(|path| (path, Origin::Untrusted)));
        }
        let mut merged = Self::default();
        if wanted.is_empty() {
            let name = "tools.example.toml";
            merged.add(
                &Source::new(name.into(), STARTER_TOOLS),
                environment.cwd.join(name),
                Origin::Starter,
                environment,
            )?;
        }
        for (path, mut origin) in wanted {
            if merged
                .files
                .iter()
                .any(|(loaded, _)| same_file(loaded, &path))
            {
                continue;
            }
            let source = Source::read(&path, environment.shorten(&path))?;
            if origin == Origin::Untrusted && trust::holds(environment, &path, &source.text) {
                origin = Origin::Trusted;
            }
            merged.add(&source, path, origin, environment)?;
        }
        refuse_twins(
            "tool",
            merged
                .tools
                .iter()
                .map(|tool| (&tool.definition.name, &tool.location)),
        )?;
        refuse_twins(
            "MCP server",
            merged
                .servers
                .iter()
                .map(|server| (&server.name, &server.location)),
        )?;
        Ok(merged)
    }

    /// A project file as it would be once trusted, with the very text that was read.
    pub fn load_project(path: &Path, environment: &Environment) -> Result<(Self, String)> {
        let (mut files, source) = (
            Self::default(),
            Source::read(path, environment.shorten(path))?,
        );
        files.add(&source, path.to_owned(), Origin::Trusted, environment)?;
        Ok((files, source.text.clone()))
    }

    /// Takes back what only trust allows, and returns whether there was any such thing.
    pub fn distrust(&mut self) -> bool {
        let had_licence =
            !self.servers.is_empty() || self.tools.iter().any(|tool| !tool.rules.confirm);
        self.tools
            .iter_mut()
            .for_each(|tool| tool.rules.confirm = true);
        self.servers.clear();
        had_licence
    }

    fn add(
        &mut self,
        source: &Rc<Source>,
        path: PathBuf,
        origin: Origin,
        environment: &Environment,
    ) -> Result<()> {
        let file: format::File = source.parse()?;
        let resolver = Resolver {
            source,
            origin,
            folder: path.parent().unwrap_or(&environment.cwd),
            environment,
        };
        for (name, tool) in &file.tools {
            self.tools.push(resolver.tool(name, tool)?);
        }
        for (name, server) in &file.mcp {
            self.servers.push(Rc::new(resolver.mcp(name, server)?));
        }
        for test in file.tests {
            self.tests.push(resolver.test(test)?);
        }
        self.system = self
            .system
            .take()
            .into_iter()
            .chain(file.system)
            .reduce(|first, second| format!("{first}\n\n{second}"));
        self.files.push((path, origin));
        Ok(())
    }

    pub fn has(&self, wanted: Origin) -> Option<&Path> {
        self.files
            .iter()
            .find(|(_, origin)| *origin == wanted)
            .map(|(path, _)| path.as_path())
    }
}

fn same_file(first: &Path, second: &Path) -> bool {
    first
        .canonicalize()
        .is_ok_and(|first| second.canonicalize().is_ok_and(|second| first == second))
}

fn refuse_twins<'a>(
    kind: &str,
    named: impl Iterator<Item = (&'a String, &'a Location)>,
) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, location) in named {
        if let Some(first) = seen.insert(name, location) {
            let message = format!("the {kind} `{name}` is already defined in {}", first.file());
            return Err(location.error(message, "rename one, or choose a file with --tools"));
        }
    }
    Ok(())
}
