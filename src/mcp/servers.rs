//! The MCP servers of one run, and the tools that they offer.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all, try_join_all};

use super::server::Server;
use super::tool::describe;
use crate::config::Environment;
use crate::config::tools::{McpSpec, NameFilter};
use crate::secrets::Secrets;
use crate::text::{digest, head, suggest};
use crate::tool::{Tool, ToolUpdates};
use crate::types::error::Result;

/// How long a server gets to list its tools again. After that, the old list stays.
const RELIST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_INSTRUCTIONS_BYTES: usize = 8 * 1024;

/// The running servers. `close` shuts them down gracefully. Otherwise they are killed once this
/// and their tools are dropped.
#[derive(Default)]
pub struct Servers {
    catalog: Rc<Catalog>,
}

/// The servers' tools as they were last listed.
#[derive(Default)]
struct Catalog {
    listings: Vec<Listing>,
    version: Cell<u64>,
    names: RefCell<Names>,
    /// Warnings about the servers and their schemas.
    warnings: RefCell<Vec<String>>,
}

struct Listing {
    server: Rc<Server>,
    instructions: Option<String>,
    may_change_tools: bool,
    tools: RefCell<Vec<Tool>>,
    /// The last warnings about unused settings, so that a new list does not repeat them.
    unused: RefCell<Vec<String>>,
}

/// The names that tools have on the wire. A tool keeps its name for the whole run.
#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    /// By the server's name and its own name for the tool.
    given: HashMap<(String, String), String>,
}

/// A view of the catalog that is filtered by `--only`.
struct FilteredCatalog {
    catalog: Rc<Catalog>,
    only: Option<NameFilter>,
}

impl Servers {
    /// Starts the servers concurrently. Their tools get names that are not in `taken`.
    /// If they `are_optional`, one that cannot start is only a warning.
    pub async fn start(
        specs: &[Rc<McpSpec>],
        taken: HashSet<String>,
        are_optional: bool,
        secrets: &Secrets,
        environment: &Environment,
    ) -> Result<Self> {
        let starting = specs
            .iter()
            .map(|spec| Listing::start(spec, secrets, environment));
        let mut catalog = Catalog::default();
        catalog.names.get_mut().taken = taken;
        let mut started = Vec::new();
        if are_optional {
            for result in join_all(starting).await {
                match result {
                    Ok(listing) => started.push(listing),
                    Err(error) => catalog.warnings.get_mut().push(error.in_full()),
                }
            }
        } else {
            started = try_join_all(starting).await?;
        }
        for (listing, listed) in started {
            catalog.fill(&listing, &listed);
            catalog.listings.push(listing);
        }
        Ok(Self {
            catalog: Rc::new(catalog),
        })
    }

    pub fn tools(&self) -> Vec<Tool> {
        self.catalog.tools()
    }

    /// Returns a source of updated tool lists, filtered by `only`.
    pub fn updates(&self, only: Option<NameFilter>) -> Option<Rc<dyn ToolUpdates>> {
        if self.catalog.listings.is_empty() {
            return None;
        }
        let catalog = self.catalog.clone();
        Some(Rc::new(FilteredCatalog { catalog, only }))
    }

    /// Returns whether the server is running and declares that its tool list never changes.
    pub fn has_final_list(&self, name: &str) -> bool {
        self.listing(name).is_some_and(|it| !it.may_change_tools)
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.listing(name).is_some()
    }

    fn listing(&self, name: &str) -> Option<&Listing> {
        let mut listings = self.catalog.listings.iter();
        listings.find(|listing| listing.server.spec.name == name)
    }

    /// Returns the servers' instructions, for the system prompt.
    pub fn instructions(&self) -> Vec<String> {
        let mut all = Vec::new();
        for listing in &self.catalog.listings {
            let spec = &listing.server.spec;
            if let Some(text) = &listing.instructions
                && !text.trim().is_empty()
            {
                let text = head(text.trim(), MAX_INSTRUCTIONS_BYTES);
                all.push(format!(
                    "About the tools whose names begin with {}_:\n{text}",
                    spec.name
                ));
            }
        }
        all
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.catalog.warnings.take()
    }

    /// Shuts the servers down gracefully.
    pub async fn close(self) {
        let listings = self.catalog.listings.iter();
        join_all(listings.map(|listing| listing.server.close())).await;
    }
}

impl Listing {
    /// Starts one server, and returns its listing with the tools that are to fill it.
    async fn start(
        spec: &Rc<McpSpec>,
        secrets: &Secrets,
        environment: &Environment,
    ) -> Result<(Self, Vec<rmcp::model::Tool>)> {
        let server = Server::new(spec, secrets, environment).await?;
        let (handle, listed) = server.start(secrets).await?;
        let listing = Self {
            server: Rc::new(server),
            instructions: handle.instructions(),
            may_change_tools: handle.may_change_tools(),
            tools: RefCell::default(),
            unused: RefCell::default(),
        };
        Ok((listing, listed))
    }
}

/// Returns a warning for each `[mcp.NAME.tools.TOOL]` that names no tool of the server, and
/// whether any of those restricts its tool. That tool may still be there, under a new name.
fn unused_settings(spec: &McpSpec, listed: &[rmcp::model::Tool]) -> (Vec<String>, bool) {
    let names = Vec::from_iter(listed.iter().map(|tool| &*tool.name));
    let mut warnings = Vec::new();
    let mut lost_restriction = false;
    for (name, settings) in &spec.tools {
        if names.contains(&name.as_str()) {
            continue;
        }
        let mut effect = "";
        if !spec.limits.confirm && (settings.limits.confirm || settings.select.is_some()) {
            lost_restriction = true;
            effect = ", and its tools without settings now need approval";
        }
        warnings.push(format!(
            "the MCP server `{}` has no tool `{name}`, so those settings are unused{effect}; {}",
            spec.name,
            suggest(name, names.iter().copied())
        ));
    }
    (warnings, lost_restriction)
}

impl Catalog {
    fn tools(&self) -> Vec<Tool> {
        self.listings
            .iter()
            .flat_map(|listing| listing.tools.borrow().clone())
            .collect()
    }

    fn fill(&self, listing: &Listing, listed: &[rmcp::model::Tool]) {
        let spec = &listing.server.spec;
        let (unused, lost_restriction) = unused_settings(spec, listed);
        if listing.unused.replace(unused.clone()) != unused {
            self.warnings.borrow_mut().extend(unused);
        }
        let mut tools = Vec::new();
        for entry in listed {
            if spec
                .only
                .as_ref()
                .is_some_and(|only| !only.is_match(&*entry.name))
            {
                continue;
            }
            let name = self.names.borrow_mut().of(&spec.name, &entry.name);
            let (mut tool, warning) = describe(name, entry, &listing.server);
            if lost_restriction && !spec.tools.contains_key(&*entry.name) {
                tool.limits.confirm = true;
            }
            self.warnings.borrow_mut().extend(warning);
            tools.push(tool);
        }
        listing.tools.replace(tools);
    }

    /// Fetches the tool list again from each server that has announced a change.
    async fn refresh(&self) {
        // An announcement may have come just behind the last result.
        tokio::task::yield_now().await;
        for listing in &self.listings {
            if let Some(handle) = listing.server.current()
                && handle.transport_state.take_tools_changed()
                && let Ok(Ok(listed)) =
                    tokio::time::timeout(RELIST_TIMEOUT, handle.list_tools()).await
            {
                self.fill(listing, &listed);
                self.version.set(self.version.get() + 1);
            }
        }
    }
}

impl ToolUpdates for FilteredCatalog {
    fn latest(&self, known: u64) -> LocalBoxFuture<'_, (u64, Option<Vec<Tool>>)> {
        let listing = async move {
            self.catalog.refresh().await;
            let version = self.catalog.version.get();
            if version == known {
                return (version, None);
            }
            let mut tools = self.catalog.tools();
            if let Some(only) = &self.only {
                tools.retain(|tool| only.is_match(tool.name()));
            }
            (version, Some(tools))
        };
        listing.boxed_local()
    }
}

impl Names {
    /// Returns a valid, unique name of the form `SERVER_TOOL`.
    fn of(&mut self, server: &str, tool: &str) -> String {
        let key = (server.to_owned(), tool.to_owned());
        if let Some(name) = self.given.get(&key) {
            return name.clone();
        }
        let sanitize = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        let plain: String = format!("{server}_{tool}").chars().map(sanitize).collect();
        let mut name = plain.clone();
        let mut tries = 0;
        while name.len() > 64 || !self.taken.insert(name.clone()) {
            let suffix = digest(format!("{tool} {tries}"));
            name = format!("{}_{}", head(&plain, 57), &suffix[..6]);
            tries += 1;
        }
        self.given.insert(key, name.clone());
        name
    }
}
