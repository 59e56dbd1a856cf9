//! Applies the tables with which a file adjusts the tools that it includes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::format::{At, ToolTable};
use super::include::Matches;
use super::resolve::{Resolver, process_keys};
use super::spec::{ToolAction, ToolLimits, ToolSpec};
use crate::config::source::Location;
use crate::text::{program, suggest};
use crate::types::error::Result;

/// A `[tools.NAME]` table that has nothing to run.
pub struct Adjustment {
    name: String,
    location: Location,
    table: ToolTable,
    /// Only those that `table` has are applied.
    limits: ToolLimits,
}

/// What one loaded file has to do with adjustments.
pub struct AdjustingFile {
    pub identity: PathBuf,
    pub includes: Vec<Matches>,
    /// Where the tools that it defines are, among all.
    pub tools: std::ops::Range<usize>,
    pub adjustments: Vec<Adjustment>,
}

impl ToolTable {
    pub fn has_action(&self) -> bool {
        self.command.is_some() || self.http.is_some() || self.builtin.is_some()
    }
}

impl Resolver<'_> {
    pub fn adjustment(&self, name: &At<String>, table: ToolTable) -> Result<Adjustment> {
        let mut keys = vec![
            ("inputs", table.inputs.is_some()),
            ("parameters", table.parameters.is_some()),
            ("strict", table.strict.is_some()),
            ("repeatable", table.repeatable),
            ("diff", table.diff.is_some()),
            ("cwd", table.cwd.is_some()),
            ("pass_env", !table.pass_env.is_empty()),
        ];
        keys.extend(process_keys(&table));
        if let Some((key, _)) = keys.iter().find(|(_, is_given)| *is_given) {
            let message = format!("`{key}` needs `command`, `http` or `builtin` in its table");
            return Err(self.at(name).find(key).error(message, "").hint(
                "a table that adjusts an included tool takes `description`, `select`, `timeout`, \
                 `max_output`, `read_only`, `confirm` and `pinned`",
            ));
        }
        self.select(&table.select)?;
        Ok(Adjustment {
            name: (**name).clone(),
            location: self.at(name),
            limits: self.limits(table.confirm, &table.timeout, &table.max_output)?,
            table,
        })
    }
}

/// Adjusts `tools`, whose names are unique. A file overrides the files that it includes.
pub fn adjust(tools: &mut [ToolSpec], files: &[AdjustingFile]) -> Result<()> {
    let by_identity = files.iter().map(|it| (it.identity.as_path(), it)).collect();
    let mut adjusting = Vec::new();
    for file in files.iter().rev() {
        if !file.adjustments.is_empty() {
            adjusting.push((file, reach(file, &by_identity)));
        }
    }
    // Of files that include each other, the one that was loaded first stays last.
    adjusting.sort_by_key(|(_, reached)| reached.len());

    let mut adjusted_by = HashMap::new();
    for (file, reached) in adjusting {
        let mut included = indexmap::IndexMap::new();
        for other in files {
            if reached.contains(other.identity.as_path()) {
                let indexes = other.tools.clone();
                included.extend(indexes.map(|at| (tools[at].definition.name.clone(), at)));
            }
        }
        for adjustment in &file.adjustments {
            let Adjustment { name, location, .. } = adjustment;
            let Some(&index) = included.get(name) else {
                let message = format!("this file includes no tool named `{name}` to adjust");
                return Err(location
                    .error(message, suggest(name, included.keys().map(String::as_str)))
                    .hint("a new tool needs `command = …`, an `http` table or `builtin = …`"));
            };
            if let Some((other, at)) = adjusted_by.insert(index, (&file.identity, location))
                && !reached.contains(other.as_path())
            {
                let message = format!("the tool `{name}` is also adjusted at {at}");
                return Err(location.error(message, "keep one, or include that file in this one"));
            }
            adjustment.apply(&mut tools[index])?;
        }
    }
    Ok(())
}

/// Returns the identities of `file` and of all that it includes, at any depth.
fn reach<'a>(
    file: &'a AdjustingFile,
    files: &HashMap<&Path, &'a AdjustingFile>,
) -> HashSet<&'a Path> {
    let mut reached = HashSet::from([file.identity.as_path()]);
    let mut patterns = HashSet::new();
    let mut waiting = Vec::from_iter(&file.includes);
    while let Some(matches) = waiting.pop() {
        if !patterns.insert(Rc::as_ptr(matches)) {
            continue;
        }
        for identity in matches.iter() {
            if reached.insert(identity)
                && let Some(included) = files.get(identity.as_path())
            {
                waiting.extend(&included.includes);
            }
        }
    }
    reached
}

impl Adjustment {
    fn apply(&self, tool: &mut ToolSpec) -> Result<()> {
        // The tool keeps the trust of its own file, which must not be lent to this one.
        if tool.limits.is_trusted && !self.limits.is_trusted {
            let message = "a file that is not trusted cannot adjust a tool of one that is";
            let advice = format!("read it, then run `{} trust`", program());
            return Err(self.location.error(message, advice));
        }
        let table = &self.table;
        if let ToolAction::Builtin(builtin) = tool.action
            && table.read_only == Some(true)
            && !builtin.is_read_only()
        {
            let message = format!(
                "`read_only` does not go with the built-in `{}`",
                builtin.name()
            );
            return Err(self.location.find("read_only").error(message, "remove it"));
        }
        if let Some(description) = &table.description {
            tool.definition.description.clone_from(description);
        }
        if let Some(filter) = table.select.as_deref() {
            tool.select = Some(filter.clone());
        }
        let limits = &mut tool.limits;
        limits.confirm = table.confirm.unwrap_or(limits.confirm);
        limits.read_only = table.read_only.unwrap_or(limits.read_only);
        limits.pinned = table.pinned.unwrap_or(limits.pinned);
        if table.timeout.is_some() {
            limits.timeout = self.limits.timeout;
        }
        if table.max_output.is_some() {
            limits.max_output = self.limits.max_output;
            limits.has_default_max_output = false;
        }
        Ok(())
    }
}
