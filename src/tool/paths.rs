//! Keeps `path` inputs inside a tool's working folder, and finds where they lead.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::config::tools::Signature;
use crate::types::arguments::Arguments;

/// Linux gives up after as many.
const MOST_LINKS: u32 = 40;

/// Where a path leads.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedPath {
    pub absolute: String,
    /// From the working folder, with links followed.
    pub relative: String,
    /// From the working folder, without `.` and `..`, but with no link followed.
    pub as_written: String,
}

/// Checks every path among `arguments`, and returns where those of each `path` input lead.
pub fn resolve_all(
    signature: &Signature,
    arguments: &Arguments,
    folder: &Path,
) -> Result<HashMap<String, Vec<ResolvedPath>>, String> {
    let mut all = HashMap::new();
    for (name, json) in &arguments.0 {
        let schema = &signature.with_paths["properties"][name];
        if !matches!(schema["type"].as_str(), Some("path" | "array" | "object")) {
            continue;
        }
        let mut resolved = Vec::new();
        collect(name, schema, &json.value(), folder, &mut resolved)?;
        if signature
            .inputs
            .get(name)
            .is_some_and(|input| input.is_path)
        {
            all.insert(name.clone(), resolved);
        }
    }
    Ok(all)
}

/// Resolves each value that `schema` gives the type `path`.
fn collect(
    name: &str,
    schema: &Value,
    value: &Value,
    folder: &Path,
    resolved: &mut Vec<ResolvedPath>,
) -> Result<(), String> {
    match value {
        Value::String(path) if schema["type"] == "path" => {
            let outside = || format!("`{name}` must be a path inside the working folder");
            resolved.push(resolve(Path::new(path), folder).ok_or_else(outside)?);
        }
        Value::Array(items) => {
            for item in items {
                collect(name, &schema["items"], item, folder, resolved)?;
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                collect(name, &schema["properties"][name], field, folder, resolved)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// None if the path leaves `folder`.
fn resolve(path: &Path, folder: &Path) -> Option<ResolvedPath> {
    if path.as_os_str().is_empty() {
        return None;
    }
    let root = folder.canonicalize().ok()?;
    let absolute = follow_links(root.clone(), path, &mut 0)?;
    let mut written = root.clone();
    for component in path.components() {
        step(&mut written, component);
    }
    let shown = |relative: &Path| match relative.to_string_lossy() {
        text if text.is_empty() => ".".to_owned(),
        text => text.into_owned(),
    };
    Some(ResolvedPath {
        relative: shown(absolute.strip_prefix(&root).ok()?),
        as_written: shown(written.strip_prefix(&root).unwrap_or(&written)),
        absolute: shown(&absolute),
    })
}

fn step(at: &mut PathBuf, component: Component) {
    match component {
        Component::ParentDir => {
            at.pop();
        }
        Component::CurDir => {}
        _ => at.push(component),
    }
}

/// As `canonicalize`, but the path, or a link's target, need not exist yet.
fn follow_links(mut at: PathBuf, path: &Path, links: &mut u32) -> Option<PathBuf> {
    for component in path.components() {
        step(&mut at, component);
        let Ok(target) = at.read_link() else { continue };
        *links += 1;
        // Links such as /proc/self/cwd would lead elsewhere for the command than for us.
        if *links > MOST_LINKS || at.starts_with("/proc") {
            return None;
        }
        at.pop();
        at = follow_links(at, &target, links)?;
    }
    Some(at)
}
