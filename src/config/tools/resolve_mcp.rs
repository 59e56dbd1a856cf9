//! Resolves the MCP servers of one file into checked specs.

use std::path::Path;

use indexmap::IndexMap;

use super::format::{self, At, Command, Grant, OAuth};
use super::resolve::Resolver;
use super::spec::{McpSpec, McpToolSpec, McpTransport, ToolLimits};
use crate::config::source::Location;
use crate::template::variables_in;
use crate::types::error::Result;

impl Resolver<'_> {
    pub fn mcp(&self, name: &At<String>, server: &format::Mcp) -> Result<McpSpec> {
        self.check_name(name)?;
        let location = self.at(name);
        let transport = self.transport(server, &location)?;
        let only = server.only.as_ref().map(|it| self.only(it)).transpose()?;
        let limits = ToolLimits {
            pinned: server.pinned,
            ..self.limits(server.confirm, &server.timeout, &server.max_output)?
        };
        let mut tools = IndexMap::new();
        for (name, tool) in &server.tools {
            tools.insert(name.clone(), self.mcp_tool(tool, limits)?);
        }
        let spec = McpSpec {
            name: (**name).clone(),
            transport,
            oauth: server.oauth.as_deref().cloned(),
            only,
            limits,
            tools,
            location,
            process: self.process(&server.cwd, &server.env, &server.pass_env)?,
        };
        for text in spec.texts() {
            if let Err(problem) = variables_in(text) {
                let advice = "write `${NAME}`, or `$${` for a literal `${`";
                return Err(spec.location.find(text).error(problem, advice));
            }
        }
        if let Some(oauth) = &server.oauth {
            self.check_oauth(oauth, &spec)?;
        }
        Ok(spec)
    }

    fn check_oauth(&self, oauth: &At<OAuth>, spec: &McpSpec) -> Result<()> {
        let (problem, advice) = if !matches!(spec.transport, McpTransport::Http { .. }) {
            ("`oauth` goes with `url`, not with `command`", "remove it")
        } else if spec.has_authorization_header() {
            (
                "`oauth` and an `Authorization` header exclude each other",
                "remove one of them",
            )
        } else if oauth.client_secret.is_some() && oauth.client_id.is_none() {
            ("`client_secret` needs a `client_id`", "add it")
        } else if oauth.grant == Grant::ClientCredentials && oauth.client_secret.is_none() {
            (
                "this grant needs `client_id` and `client_secret`",
                "add them",
            )
        } else {
            return Ok(());
        };
        Err(self.at(oauth).error(problem, advice))
    }

    /// Expands a leading `~/`, or a bare `~`, as a shell would.
    fn expand_home(&self, word: &str) -> String {
        let Some(rest) = word.strip_prefix('~') else {
            return word.to_owned();
        };
        if !rest.is_empty() && !rest.starts_with('/') {
            return word.to_owned();
        }
        let home = self.environment.home.as_deref().unwrap_or(Path::new("~"));
        home.to_string_lossy().replace("${", "$${") + rest
    }

    fn mcp_tool(&self, tool: &format::McpTool, server: ToolLimits) -> Result<McpToolSpec> {
        Ok(McpToolSpec {
            description: tool.description.clone(),
            select: self.select(&tool.select)?,
            limits: ToolLimits {
                confirm: tool.confirm.unwrap_or(server.confirm),
                pinned: tool.pinned.unwrap_or(server.pinned),
                read_only: tool.read_only,
                ..server
            },
        })
    }

    fn transport(&self, server: &format::Mcp, location: &Location) -> Result<McpTransport> {
        match (&server.command, &server.url) {
            (Some(_), None) if !server.headers.is_empty() => {
                let message = "`headers` go with `url`, not with `command`";
                Err(location.error(message, "use `env` instead"))
            }
            (Some(Command::Direct(words)), None) if !words.is_empty() => {
                let words = words.iter().map(|word| self.expand_home(word));
                Ok(McpTransport::Direct(words.collect()))
            }
            (Some(Command::Shell(script)), None) => Ok(McpTransport::Shell(script.clone())),
            (None, Some(written)) => {
                let url = written.trim();
                let starts = ["http://", "https://", "${"];
                if !starts.iter().any(|start| url.starts_with(start)) {
                    let advice = "begin it with http:// or https://";
                    return Err(self.at(written).error("this is not a web address", advice));
                }
                Ok(McpTransport::Http {
                    url: url.to_owned(),
                    headers: server.headers.clone(),
                })
            }
            _ => {
                let message = "an MCP server has a `command` or a `url`";
                Err(location.error(message, "give exactly one of them"))
            }
        }
    }
}
