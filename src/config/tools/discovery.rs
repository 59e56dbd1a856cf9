//! Decides which tools files to load, and merges them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::adjust::{AdjustingFile, Adjustment, adjust};
use super::format::Action;
use super::include::{FileTree, IncludePattern, ParsedFile, identity};
use super::resolve::Resolver;
use super::spec::{McpSpec, Origin, TaskSpec, ToolSpec};
use super::spec_rule::Rule;
use super::spec_test::TestSpec;
use super::trust;
use crate::config::environment::Environment;
use crate::config::source::{Location, Source};
use crate::text::suggest;
use crate::types::error::{Error, ErrorKind, Result};

/// The tools that are offered when there is no tools file.
pub const STARTER_TOOLS: &str = include_str!("../../../tools.example.toml");
const STARTER_NAME: &str = "tools.example.toml";
const FILE_NAME: &str = "tools.toml";

/// The merged contents of all loaded tools files.
#[derive(Default)]
pub struct ToolsFiles {
    pub files: Vec<LoadedFile>,
    pub includes: Vec<IncludePattern>,
    pub system: Option<String>,
    pub tools: Vec<ToolSpec>,
    pub servers: Vec<Rc<McpSpec>>,
    pub rules: Vec<Rc<Rule>>,
    pub tasks: Vec<Rc<TaskSpec>>,
    pub tests: Vec<TestSpec>,
    /// What `check` says of the files themselves.
    pub warnings: Vec<String>,
    identities: HashSet<PathBuf>,
    /// Applied once every file is loaded.
    adjusting: Vec<AdjustingFile>,
}

pub struct LoadedFile {
    pub path: PathBuf,
    pub origin: Origin,
    pub is_included: bool,
}

/// Returns the folder of the repository or the home folder that the working folder is in.
pub fn top_folder(environment: &Environment) -> Option<&Path> {
    let home = environment.home.as_deref().map(identity);
    let is_top = |folder: &&Path| Some(*folder) == home.as_deref() || folder.join(".git").exists();
    environment.cwd.ancestors().find(is_top)
}

/// Returns the nearest `tools.toml`. The search stays inside the repository or the home folder,
/// since a shared folder such as `/tmp` may hold anyone's file.
pub fn project_file(environment: &Environment) -> Option<PathBuf> {
    let top = top_folder(environment).unwrap_or(&environment.cwd);
    let folders = environment
        .cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(top));
    folders
        .map(|folder| folder.join(FILE_NAME))
        .find(|path| path.is_file())
}

fn config_file(environment: &Environment) -> Option<PathBuf> {
    environment
        .config_path(FILE_NAME)
        .filter(|path| path.is_file())
}

impl ToolsFiles {
    pub fn named(paths: &[PathBuf], origin: Origin, environment: &Environment) -> Result<Self> {
        let paths: Vec<_> = paths
            .iter()
            .map(|path| environment.cwd.join(path))
            .collect();
        let identities: Vec<_> = paths.iter().map(|path| identity(path)).collect();
        let boundary = (!origin.is_trusted()).then_some(environment.cwd.as_path());
        let mut merged = Self::default();
        for path in &paths {
            let tree = FileTree::read(path, &identities, boundary, environment)?;
            merged.add(tree, origin, environment)?;
        }
        merged.add_own_restrictions(environment)?;
        merged.finish()?;
        Ok(merged)
    }

    /// Adds the `deny` and `ask` rules of the config folder, which hold whichever files are named.
    fn add_own_restrictions(&mut self, environment: &Environment) -> Result<()> {
        let Some(path) = config_file(environment) else {
            return Ok(());
        };
        for file in FileTree::read(&path, &[], None, environment)?.0 {
            if self.identities.contains(&file.identity) {
                continue;
            }
            let folder = file.folder().to_owned();
            let resolver = Resolver {
                source: &file.source,
                origin: Origin::ConfigFolder,
                folder: &folder,
                cwd: &environment.cwd,
                boundary: None,
                environment,
            };
            for rule in file.tables.rules {
                if rule.action != Action::Allow {
                    self.rules.push(Rc::new(resolver.rule(rule)?));
                }
            }
        }
        Ok(())
    }

    /// Loads the user's own file and the project's, or else the starter tools.
    pub fn found(environment: &Environment) -> Result<Self> {
        let own = config_file(environment);
        let mut project = project_file(environment);
        project.take_if(|project| own.as_deref().map(identity) == Some(identity(project)));
        let identities: Vec<_> = own
            .iter()
            .chain(&project)
            .map(|path| identity(path))
            .collect();

        let mut merged = Self::default();
        if let Some(path) = &own {
            let tree = FileTree::read(path, &identities, None, environment)?;
            merged.add(tree, Origin::ConfigFolder, environment)?;
        }
        if let Some(path) = &project {
            if let Some(tree) = read_if_trusted(path, environment) {
                merged.add(tree, Origin::Trusted, environment)?;
            } else {
                let tree = FileTree::read(path, &identities, path.parent(), environment)?;
                merged.add(tree, Origin::Untrusted, environment)?;
            }
        }
        if identities.is_empty() {
            let source = Source::new(STARTER_NAME.into(), STARTER_TOOLS);
            let starter = ParsedFile::new(environment.cwd.join(STARTER_NAME), source)?;
            merged.add(FileTree(vec![starter]), Origin::Starter, environment)?;
        }
        merged.finish()?;
        Ok(merged)
    }

    /// Loads a project file as if trusted, and returns it with the text that trust would cover.
    pub fn to_be_trusted(path: &Path, environment: &Environment) -> Result<(Self, String)> {
        let tree = read_as_trusted(path, environment)?;
        let text = tree.trusted_text();
        let mut files = Self::default();
        files.add(tree, Origin::Trusted, environment)?;
        files.finish()?;
        Ok((files, text))
    }

    /// If several files have this origin, the first is returned.
    pub fn with_origin(&self, origin: Origin) -> Option<&Path> {
        let file = self.files.iter().find(|file| file.origin == origin)?;
        Some(&file.path)
    }

    pub fn task(&self, name: &str) -> Result<&Rc<TaskSpec>> {
        if let Some(task) = self.tasks.iter().find(|task| task.name == name) {
            return Ok(task);
        }
        let message = format!("there is no task named `{name}`");
        let names = self.tasks.iter().map(|task| task.name.as_str());
        Err(Error::usage(ErrorKind::UnknownTask, message).hint(suggest(name, names)))
    }

    fn add(&mut self, tree: FileTree, origin: Origin, environment: &Environment) -> Result<()> {
        let cwd = match origin {
            Origin::Trusted | Origin::Untrusted => tree.0[0].folder().to_owned(),
            _ => environment.cwd.clone(),
        };
        for (index, file) in tree.0.into_iter().enumerate() {
            if !self.identities.insert(file.identity.clone()) {
                continue;
            }
            let folder = file.folder().to_owned();
            let resolver = Resolver {
                source: &file.source,
                origin,
                folder: &folder,
                cwd: &cwd,
                boundary: (!origin.is_trusted()).then_some(&cwd),
                environment,
            };
            for written in &file.tables.include {
                let pattern = environment.expand(Path::new(written.as_str()));
                self.includes.extend(IncludePattern::new(&folder, &pattern));
            }
            let first_tool = self.tools.len();
            let adjustments = self.add_tables(file.tables, &resolver)?;
            self.adjusting.push(AdjustingFile {
                identity: file.identity,
                includes: file.matches,
                tools: first_tool..self.tools.len(),
                adjustments,
            });
            self.warnings.extend(file.warnings);
            self.files.push(LoadedFile {
                path: file.path,
                origin,
                is_included: index > 0,
            });
        }
        Ok(())
    }

    /// Returns the tables that adjust included tools, and adds the rest.
    fn add_tables(
        &mut self,
        tables: super::format::File,
        resolver: &Resolver,
    ) -> Result<Vec<Adjustment>> {
        let mut adjustments = Vec::new();
        let mut mistakes = Vec::new();
        for (name, tool) in tables.tools {
            let added = if tool.has_action() || tables.include.is_empty() {
                resolver.tool(&name, tool).map(|it| self.tools.push(it))
            } else {
                resolver
                    .adjustment(&name, tool)
                    .map(|it| adjustments.push(it))
            };
            mistakes.extend(added.err());
        }
        if let Some(error) = mistakes.into_iter().reduce(Error::and) {
            return Err(error);
        }
        for (name, server) in &tables.mcp {
            self.servers.push(Rc::new(resolver.mcp(name, server)?));
        }
        for rule in tables.rules {
            self.rules.push(Rc::new(resolver.rule(rule)?));
        }
        for (name, task) in &tables.tasks {
            self.tasks.push(Rc::new(resolver.task(name, task)?));
        }
        for test in tables.tests {
            let test = resolver.test(test)?;
            self.refuse_shared_recordings(&test)?;
            self.tests.push(test);
        }
        self.system = match (self.system.take(), tables.system) {
            (Some(first), Some(second)) => Some(format!("{first}\n\n{second}")),
            (first, second) => first.or(second),
        };
        Ok(adjustments)
    }

    /// Fails if the recordings of a data set would overwrite those of an earlier test.
    fn refuse_shared_recordings(&self, test: &TestSpec) -> Result<()> {
        let Some(folder) = test.replay().filter(|_| test.has_cases()) else {
            return Ok(());
        };
        let Some(other) = self.tests.iter().find(|it| it.replay() == Some(folder)) else {
            return Ok(());
        };
        let message = format!("the test `{}` has the same `replay` folder", other.name);
        Err(test
            .location
            .error(message, "give each test a folder of its own"))
    }

    /// Refuses a name that is defined twice, and then applies the adjustments.
    fn finish(&mut self) -> Result<()> {
        let tools = self
            .tools
            .iter()
            .map(|tool| (&tool.definition.name, &tool.location));
        refuse_duplicates("tool", tools)?;
        let servers = self
            .servers
            .iter()
            .map(|server| (&server.name, &server.location));
        refuse_duplicates("MCP server", servers)?;
        let tasks = self.tasks.iter().map(|task| (&task.name, &task.location));
        refuse_duplicates("task", tasks)?;
        adjust(&mut self.tools, &std::mem::take(&mut self.adjusting))
    }
}

fn read_as_trusted(path: &Path, environment: &Environment) -> Result<FileTree> {
    let own = Vec::from_iter(config_file(environment).as_deref().map(identity));
    FileTree::read(path, &own, None, environment)
}

/// Returns the project's files, if they are as they were when the user trusted them.
fn read_if_trusted(path: &Path, environment: &Environment) -> Option<FileTree> {
    let record = trust::record_of(environment, path)?;
    let tree = read_as_trusted(path, environment).ok()?;
    record.covers(path, &tree.trusted_text()).then_some(tree)
}

fn refuse_duplicates<'a>(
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
