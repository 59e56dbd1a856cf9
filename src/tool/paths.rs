//! Keeps `path` inputs inside a tool's working folder.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

/// Linux gives up after as many.
const MOST_LINKS: u32 = 40;

/// Checks each value that `schema` gives the type `path`.
pub fn check(name: &str, schema: &Value, value: &Value, folder: &Path) -> Result<(), String> {
    match value {
        Value::String(path) if schema["type"] == "path" && !is_inside(Path::new(path), folder) => {
            Err(format!("`{name}` must be a path inside the working folder"))
        }
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| check(name, &schema["items"], item, folder)),
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(name, field)| check(name, &schema["properties"][name], field, folder)),
        _ => Ok(()),
    }
}

fn is_inside(path: &Path, folder: &Path) -> bool {
    let Ok(root) = folder.canonicalize() else {
        return false;
    };
    !path.as_os_str().is_empty()
        && resolve(root.clone(), path, &mut 0).is_some_and(|resolved| resolved.starts_with(&root))
}

/// As `canonicalize`, but the path, or a link's target, need not exist yet.
fn resolve(mut at: PathBuf, path: &Path, links: &mut u32) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::ParentDir => drop(at.pop()),
            Component::CurDir => {}
            _ => {
                at.push(component);
                if let Ok(target) = at.read_link() {
                    *links += 1;
                    // Links such as /proc/self/cwd would lead elsewhere for the command than for us.
                    if *links > MOST_LINKS || at.starts_with("/proc") {
                        return None;
                    }
                    at.pop();
                    at = resolve(at, &target, links)?;
                }
            }
        }
    }
    Some(at)
}
