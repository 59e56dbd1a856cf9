//! Makes a run's policy from its files and options, and refuses a rule that could never hold.

use std::rc::Rc;

use globset::GlobMatcher;

use super::host::Console;
use crate::config::Location;
use crate::config::tools::{
    Action, Builtin, Condition, McpSpec, NameFilter, Origin, Rule, ValueSource, globs,
};
use crate::text::suggest;
use crate::tool::approval::{Grants, Policy};
use crate::tool::{Tool, Toolbox};
use crate::types::error::{Error, ErrorKind, Result};

/// What the options approve.
#[derive(Clone, Default)]
pub struct Approvals {
    pub everything: bool,
    /// Globs for tools' names.
    pub tools: Vec<String>,
    pub read_only: bool,
}

/// The globs of `--deny`.
#[derive(Clone, Copy)]
pub struct Denials<'a> {
    pub all: &'a [String],
    /// Those that an earlier run gave. Their tools may have gone since, and no option lifts them.
    pub inherited: &'a [String],
}

/// The tools that a rule or a glob could be about.
pub struct KnownTools<'a> {
    pub toolbox: &'a Toolbox,
    /// The servers that are not running, so that their tools are not known.
    pub unlisted: Vec<&'a McpSpec>,
    /// The servers that are running, and may add tools later.
    pub changeable: Vec<&'a McpSpec>,
}

pub fn only_filter(patterns: &[String]) -> Result<NameFilter> {
    NameFilter::new(patterns).map_err(|cause| invalid_glob("--only", &cause))
}

fn invalid_glob(option: &str, cause: &globset::Error) -> Error {
    Error::usage(ErrorKind::InvalidOptions, format!("{option}: {cause}"))
        .hint("list names or globs with commas, such as 'weather,read_*'")
}

impl KnownTools<'_> {
    /// Returns the policy of the files' `rules`, with `--deny` and what the options approve.
    pub fn policy(
        &self,
        rules: &[Rc<Rule>],
        deny: Denials,
        approvals: &Approvals,
        console: &dyn Console,
    ) -> Result<Policy> {
        let mut rules = rules.to_vec();
        for rule in &rules {
            self.check_rule(rule, console)?;
        }
        let has_tools = !self.toolbox.is_empty() || !self.unlisted.is_empty();
        for glob in deny.all {
            let rule = Rule::denying(glob).map_err(|cause| invalid_glob("--deny", &cause))?;
            if has_tools
                && !deny.inherited.contains(glob)
                && !self.may_match(&rule.tool.0[0], console)
            {
                let message = format!("no tool matches --deny {glob}");
                return Err(Error::usage(ErrorKind::UnknownTool, message).hint(self.suggest(glob)));
            }
            rules.push(Rc::new(rule));
        }
        let allowed = globs(&approvals.tools).map_err(|cause| invalid_glob("--allow", &cause))?;
        for glob in &approvals.tools {
            if has_tools && !self.could_match(glob) {
                console.warn(&format!(
                    "no tool matches --allow {glob}; {}",
                    self.suggest(glob)
                ));
            }
        }
        let grants = Grants {
            everything: approvals.everything,
            tools: allowed,
            read_only: approvals.read_only,
        };
        let mut policy = Policy::new(rules, grants);
        for tool in self.toolbox.iter() {
            if tool.builtin == Some(Builtin::ReadFile) {
                policy.file_readers.push(tool.clone());
            }
        }
        Ok(policy)
    }

    /// Returns whether a tool of this name exists, or could on a server that is not running.
    pub fn may_exist(&self, name: &str) -> bool {
        self.toolbox.get(name).is_some()
            || self.unlisted.iter().any(|server| server.may_offer(name))
    }

    /// Returns whether a name or glob matches a tool, or could match one that a server has not
    /// listed yet.
    pub fn could_match(&self, glob: &str) -> bool {
        let matcher = globs(&[glob.to_owned()]).unwrap_or_default();
        self.toolbox.names().any(|name| matcher.is_match(name)) || self.may_be_offered(glob)
    }

    fn may_be_offered(&self, glob: &str) -> bool {
        let mut servers = self.unlisted.iter().chain(&self.changeable);
        servers.any(|server| server.may_offer(glob))
    }

    /// Returns a hint about which tool a name or glob was meant for.
    pub fn suggest(&self, glob: &str) -> String {
        suggest(glob, self.toolbox.names())
    }

    fn check_rule(&self, rule: &Rule, console: &dyn Console) -> Result<()> {
        let Some(location) = &rule.location else {
            return Ok(());
        };
        // The user's own file is in force in every project, whatever tools that has.
        let is_general = rule.origin == Origin::ConfigFolder;
        let mut globs = Vec::from_iter(&rule.tool.0);
        globs.extend(rule.after.iter().flat_map(|after| &after.0));
        for source in rule.args.iter().flat_map(Condition::sources) {
            if let ValueSource::Tools(tools) = source {
                globs.push(tools);
            }
        }
        for glob in globs {
            if !is_general && !self.may_match(glob, console) {
                let written = glob.glob().glob();
                let message = format!("this rule can never hold: no tool matches `{written}`");
                return Err(location.find(written).error(message, self.suggest(written)));
            }
        }
        let may_match_others = rule.tool.patterns().any(|written| {
            (is_general && written.contains(['*', '?']))
                || (self.toolbox.get(written).is_none() && self.may_be_offered(written))
        });
        let tools = self
            .toolbox
            .iter()
            .filter(|tool| rule.tool.is_match(tool.name()));
        let tools: Vec<&Tool> = tools.map(Rc::as_ref).collect();
        for tool in &tools {
            check_patterns(rule, tool, location)?;
        }
        if may_match_others || tools.is_empty() {
            return Ok(());
        }
        check_inputs(rule, &tools, location)
    }

    /// Returns whether a glob could match some tool. It warns if that depends on a server changing
    /// its list of tools.
    fn may_match(&self, glob: &GlobMatcher, console: &dyn Console) -> bool {
        let written = glob.glob().glob();
        if self.toolbox.names().any(|name| glob.is_match(name))
            || self.unlisted.iter().any(|server| server.may_offer(written))
        {
            return true;
        }
        let may_come = self.may_be_offered(written);
        if may_come {
            let advice = self.suggest(written);
            console.warn(&format!(
                "a rule names `{written}`, which no tool matches yet; {advice}"
            ));
        }
        may_come
    }
}

/// Refuses an invalid pattern for a path input, and a wildcard in an allow rule for an input that
/// `tool` runs as a program.
fn check_patterns(rule: &Rule, tool: &Tool, location: &Location) -> Result<()> {
    for condition in &rule.args {
        let name = &condition.input;
        if tool
            .signature
            .inputs
            .get(name)
            .is_some_and(|input| input.is_path)
        {
            condition.check_paths()?;
        }
        if rule.action == Action::Allow
            && tool.backend.program_inputs().contains(name)
            && let Some(pattern) = condition.wildcard()
        {
            let message = format!(
                "`{}` runs `{name}` as a whole program, so a wildcard would allow any code",
                tool.name()
            );
            let advice =
                "list exact values, or write a tool that takes the varying part as an input";
            return Err(location.find_string(pattern).error(message, advice));
        }
    }
    Ok(())
}

fn check_inputs(rule: &Rule, tools: &[&Tool], location: &Location) -> Result<()> {
    let inputs = || {
        tools
            .iter()
            .flat_map(|tool| tool.signature.inputs.keys())
            .map(String::as_str)
    };
    for condition in &rule.args {
        let name = &condition.input;
        if !inputs().any(|input| input == name) {
            let message = format!("this rule can never hold: its tool has no input `{name}`");
            return Err(location.find(name).error(message, suggest(name, inputs())));
        }
        for tool in tools {
            let declared = &tool.signature.schema.written["properties"][name];
            condition.check_type(declared, location)?;
        }
    }
    let has_every_input = |tool: &&Tool| {
        let mut names = rule.args.iter().map(|condition| &condition.input);
        names.all(|name| tool.signature.inputs.contains_key(name))
    };
    if !tools.iter().any(has_every_input) {
        let message = "this rule can never hold: no one tool has all of its inputs";
        return Err(location.error(message, "write a rule for each input"));
    }
    Ok(())
}
