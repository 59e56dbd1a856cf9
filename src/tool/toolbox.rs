//! The tools that can be called.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use globset::GlobMatcher;
use indexmap::IndexMap;

use super::arguments::{accept, repair};
use super::backend::{Backend, CommandTool, HttpPool, HttpTool, Mock, MockOutput};
use super::builtin::MAX_PAGE_BYTES;
use super::output::OutputStore;
use super::search::SearchIndex;
use crate::config::Location;
use crate::config::tools::{Builtin, DiffInputs, Signature, ToolAction, ToolLimits, ToolSpec};
use crate::secrets::Secrets;
use crate::text::{clip, suggest};
use crate::types::arguments::Json;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::{Definition, ToolCall};

/// With more tools than this, a model that names an unknown one is told only the nearest.
const MAX_LISTED_TOOLS: usize = 12;
const MAX_SUGGESTED_TOOLS: usize = 5;

/// One tool of any kind.
#[derive(Clone)]
pub struct Tool {
    pub definition: Definition,
    pub signature: Rc<Signature>,
    pub limits: ToolLimits,
    pub kind: ToolKind,
    /// The folder in which its `path` inputs must lie.
    pub cwd: PathBuf,
    pub diff: Option<DiffInputs>,
    /// A jq filter for its output.
    pub select: Option<String>,
    pub builtin: Option<Builtin>,
    pub backend: Rc<dyn Backend>,
}

/// Where a tool comes from.
#[derive(Clone)]
pub enum ToolKind {
    /// From this place in a tools file.
    Declared(Location),
    Mcp,
    /// A built-in that the loop adds by itself.
    Internal,
}

/// Tools by name, with what they all share.
#[derive(Clone)]
pub struct Toolbox {
    tools: IndexMap<String, Rc<Tool>>,
    /// The built-ins that a conversation's model can call, whether or not they are offered yet.
    internal: Vec<Rc<Tool>>,
    /// The names that a rule denies whatever the arguments. Such tools are never offered or found.
    pub denied: Vec<GlobMatcher>,
    /// Made by the first search, and shared by copies until their tools change.
    index: Rc<OnceCell<SearchIndex>>,
    pub secrets: Rc<Secrets>,
    pub store: Rc<OutputStore>,
    /// Where the tools that may change during a run come from.
    pub updates: Option<Rc<dyn ToolUpdates>>,
}

/// A source of tools whose list can change, as an MCP server's can.
pub trait ToolUpdates {
    /// Returns the number of the latest list, and its tools if that number is not `known`.
    fn latest(&self, known: u64) -> LocalBoxFuture<'_, (u64, Option<Vec<Tool>>)>;
}

impl Tool {
    /// Returns the tool that a file declares. `caller` is the user's working folder.
    pub fn declared(spec: &ToolSpec, caller: &Path, pool: &Rc<HttpPool>) -> Self {
        let mut builtin = None;
        let backend: Rc<dyn Backend> = match &spec.action {
            ToolAction::Builtin(which) => Rc::new(*builtin.insert(*which)),
            ToolAction::Command(command) => Rc::new(CommandTool {
                spec: command.clone(),
                caller: caller.to_owned(),
            }),
            ToolAction::Http(http) => Rc::new(HttpTool {
                spec: http.clone(),
                pool: pool.clone(),
                read_only: spec.limits.read_only,
            }),
        };
        Self {
            definition: spec.definition.clone(),
            signature: spec.signature.clone(),
            limits: spec.limits,
            kind: ToolKind::Declared(spec.location.clone()),
            cwd: spec.cwd.clone(),
            diff: spec.diff.clone(),
            select: spec.select.clone(),
            builtin,
            backend,
        }
    }

    /// Makes a built-in that reaches only the conversation itself.
    fn internal(builtin: Builtin) -> Self {
        let signature = builtin.signature();
        Self {
            definition: Definition {
                name: builtin.name().to_owned(),
                description: builtin.description().to_owned(),
                parameters: signature.schema.written.clone(),
                strict: None,
            },
            signature: Rc::new(signature),
            limits: ToolLimits {
                is_internal: true,
                read_only: true,
                // It cuts by itself, and adds a line that says where to go on.
                max_output: 2 * MAX_PAGE_BYTES,
                ..ToolLimits::DEFAULT
            },
            kind: ToolKind::Internal,
            cwd: PathBuf::new(),
            diff: None,
            select: None,
            builtin: Some(builtin),
            backend: Rc::new(builtin),
        }
    }

    /// Returns a copy that prints `output` instead of running, and needs no approval.
    pub fn mocked(&self, output: &MockOutput, keeps_select: bool) -> Self {
        Self {
            backend: Rc::new(Mock {
                real: self.backend.clone(),
                output: output.clone(),
            }),
            select: self.select.clone().filter(|_| keeps_select),
            // It writes nothing, so no write needs a guard or a diff.
            diff: None,
            builtin: None,
            limits: ToolLimits {
                confirm: false,
                is_trusted: true,
                is_mocked: true,
                ..self.limits
            },
            ..self.clone()
        }
    }

    /// Returns whether it writes a file, in a way that can be shown as a diff.
    pub fn writes_files(&self) -> bool {
        self.diff.is_some() || self.builtin == Some(Builtin::EditFile)
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// Fails if its schema does not compile, which is a mistake in the file and not the model's.
    pub fn check_schema(&self) -> Result<()> {
        if let ToolKind::Declared(location) = &self.kind
            && let Err(cause) = self.signature.schema.compiled()
        {
            let message = format!("the schema of `{}` is invalid", self.name());
            return Err(location.error(message, "").hint(cause));
        }
        Ok(())
    }
}

impl Toolbox {
    pub fn new(secrets: Rc<Secrets>) -> Self {
        Self {
            tools: IndexMap::new(),
            internal: vec![Rc::new(Tool::internal(Builtin::ReadOutput))],
            denied: Vec::new(),
            index: Rc::default(),
            secrets,
            store: Rc::default(),
            updates: None,
        }
    }

    /// Adds a tool, with any secret in what the model is told of it masked.
    pub fn insert(&mut self, mut tool: Tool) {
        self.secrets.masker.apply(&mut tool.definition.description);
        self.secrets
            .masker
            .apply_json(&mut tool.definition.parameters);
        self.tools.insert(tool.name().to_owned(), Rc::new(tool));
        self.index = Rc::default();
    }

    /// Makes `find_tools` and `call_tool` callable.
    pub fn enable_search(&mut self) {
        for builtin in [Builtin::FindTools, Builtin::CallTool] {
            self.internal.push(Rc::new(Tool::internal(builtin)));
        }
    }

    /// Returns the visible tools that match `query`, best first. One of exactly that name wins.
    pub fn search(&self, query: &str) -> Vec<&Rc<Tool>> {
        let index = self
            .index
            .get_or_init(|| SearchIndex::new(self.iter().map(|tool| &tool.definition)));
        let mut ranked = Vec::from_iter(
            index
                .rank(query)
                .into_iter()
                .map(|position| &self.tools[position]),
        );
        ranked.retain(|tool| self.is_visible(tool));
        ranked.sort_by_key(|tool| tool.name() != query.trim());
        ranked
    }

    /// Returns whether a model may be told of a tool.
    pub fn is_visible(&self, tool: &Tool) -> bool {
        !self.denied.iter().any(|glob| glob.is_match(tool.name()))
    }

    pub fn visible(&self) -> impl Iterator<Item = &Rc<Tool>> {
        self.iter().filter(|tool| self.is_visible(tool))
    }

    /// Returns the call inside a valid call of `call_tool`, and any other call as it is.
    pub fn unwrap_call<'a>(&self, call: &'a ToolCall) -> Cow<'a, ToolCall> {
        if call.name != Builtin::CallTool.name() || self.get(&call.name).is_some() {
            return Cow::Borrowed(call);
        }
        let signature = match self.internal(Builtin::CallTool) {
            Some(tool) => tool.signature.clone(),
            // A conversation that began with search still has such calls once it is off.
            None => Builtin::CallTool.signature().into(),
        };
        let Ok(arguments) = accept(&signature, &call.arguments, &self.secrets.masker) else {
            return Cow::Borrowed(call);
        };
        let mut inner = ToolCall {
            id: call.id.clone(),
            name: arguments.string("name"),
            arguments: arguments
                .get("arguments")
                .map_or("{}", Json::text)
                .to_owned(),
            extra_content: None,
        };
        self.repair(&mut inner);
        Cow::Owned(inner)
    }

    pub fn get(&self, name: &str) -> Option<&Rc<Tool>> {
        self.tools.get(name)
    }

    /// Returns the tool that a model means by this name. The user's own wins over an internal one.
    pub fn callable(&self, name: &str) -> Option<&Rc<Tool>> {
        let mut internal = self.internal.iter().filter(|_| !self.is_empty());
        self.get(name)
            .or_else(|| internal.find(|tool| tool.name() == name))
    }

    /// Returns an internal tool, unless there are no other tools or one of the user's has its name.
    pub fn internal(&self, builtin: Builtin) -> Option<&Rc<Tool>> {
        self.callable(builtin.name())
            .filter(|tool| tool.limits.is_internal)
    }

    /// Returns whether a model that calls this name reaches an internal tool.
    pub fn is_internal(&self, name: &str) -> bool {
        self.callable(name)
            .is_some_and(|tool| tool.limits.is_internal)
    }

    /// Returns whether any tool replaces whole files, so that what the model sees of them matters.
    pub fn replaces_files(&self) -> bool {
        self.iter().any(|tool| tool.diff.is_some())
    }

    /// Returns the tool that the user named.
    pub fn require(&self, name: &str) -> Result<&Rc<Tool>> {
        self.get(name).ok_or_else(|| {
            Error::usage(
                ErrorKind::UnknownTool,
                format!("there is no tool named `{name}`"),
            )
            .hint(suggest(name, self.names()))
        })
    }

    /// Writes what a model is told when it names a tool that does not exist.
    pub fn unknown_tool(&self, name: &str) -> String {
        let name = self.secrets.masker.masked(name);
        let name = clip(&name, 100);
        let mut tools = Vec::from_iter(self.visible());
        let mut lead = "The tools are";
        if tools.len() > MAX_LISTED_TOOLS {
            tools = self.search(&name);
            tools.truncate(MAX_SUGGESTED_TOOLS);
            lead = "The nearest are";
        }
        let names = Vec::from_iter(tools.iter().map(|tool| tool.name())).join(", ");
        let choices = if names.is_empty() {
            "No tools like it are available.".into()
        } else {
            format!("{lead}: {names}.")
        };
        format!("Error: there is no tool named `{name}`. {choices}")
    }

    /// Returns the tools, in the order in which they are offered.
    pub fn iter(&self) -> impl Iterator<Item = &Rc<Tool>> {
        self.tools.values()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    pub fn retain(&mut self, wanted: impl Fn(&Tool) -> bool) {
        self.tools.retain(|_, tool| wanted(tool));
        self.index = Rc::default();
    }

    pub fn replace_mcp_tools(&mut self, tools: Vec<Tool>) {
        self.retain(|tool| !matches!(tool.kind, ToolKind::Mcp));
        for tool in tools {
            self.insert(tool);
        }
    }

    /// Repairs a malformed name or arguments of a call, where the intent is certain.
    pub fn repair(&self, call: &mut ToolCall) {
        if self.callable(&call.name).is_none() {
            let name = call.name.split("<|").next().unwrap_or_default().trim();
            let name = name.strip_prefix("functions.").unwrap_or(name);
            if self.callable(name).is_some() {
                call.name = name.to_owned();
            }
        }
        if let Some(tool) = self.callable(&call.name)
            && let Some(repaired) = repair(&tool.signature, &call.arguments, tool.limits.read_only)
        {
            call.arguments = repaired;
        }
    }

    /// Makes the tool of this name print `output` instead of running.
    pub fn mock(&mut self, name: &str, output: &MockOutput, keeps_select: bool) {
        if let Some(tool) = self.tools.get_mut(name) {
            *tool = Rc::new(tool.mocked(output, keeps_select));
            // A new list would bring the real tool back.
            self.updates = None;
        }
    }
}
