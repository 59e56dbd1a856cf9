//! Keeps `path` inputs inside a tool's working folder, and finds where they lead.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::WalkBuilder;
use serde_json::Value;

use crate::config::tools::Signature;
use crate::files::{follow_links, repository_root, without_dots};
use crate::text::clip;
use crate::types::arguments::Arguments;

/// The most entries of a folder that are looked through for a rule.
const MAX_FOLDER_ENTRIES: usize = 500_000;

/// For each `path` input, where each of its values leads.
pub type Paths = HashMap<String, Vec<ResolvedPath>>;

/// Where a path leads.
#[derive(Clone, Debug)]
pub struct ResolvedPath {
    pub absolute: PathBuf,
    /// From the working folder.
    pub relative: String,
    /// The path as it was written, if that goes through a link.
    pub link: Option<Box<Self>>,
    /// The working folder, with links followed.
    root: Rc<Path>,
    contents: OnceCell<Option<Vec<Self>>>,
}

impl ResolvedPath {
    /// Takes a path as it is, with no link followed.
    fn new(absolute: PathBuf, root: &Rc<Path>) -> Self {
        let relative = absolute.strip_prefix(root).unwrap_or(&absolute);
        let relative = if relative.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            relative.to_string_lossy().into_owned()
        };
        Self {
            absolute,
            relative,
            link: None,
            root: root.clone(),
            contents: OnceCell::new(),
        }
    }

    /// Returns the working folder.
    pub fn root(&self) -> Self {
        Self::new(self.root.to_path_buf(), &self.root)
    }

    pub fn working_folder(folder: &Path) -> Option<Self> {
        resolve(Path::new("."), folder)
    }

    /// If it names no file and could be a pattern, returns the folder in which that begins.
    pub fn pattern_folder(&self) -> Option<Self> {
        let has_wildcard = |path: &Path| {
            let relative = path.strip_prefix(&self.root).unwrap_or(path);
            relative
                .to_string_lossy()
                .contains(['*', '?', '[', '{', '\\'])
        };
        // Git reads `:/` and `:(top)` from the top of the repository.
        if self.relative.starts_with(':') {
            let top = repository_root(&self.root).unwrap_or(&self.root);
            return Some(Self::new(top.to_owned(), &self.root));
        }
        let folder = self.absolute.ancestors().find(|it| !has_wildcard(it))?;
        // A file such as `[id].ts` is meant as it is. One named `*` could be a decoy.
        let is_file = self.absolute.exists() && !self.relative.contains(['*', '?']);
        (folder != self.absolute && !is_file).then(|| Self::new(folder.to_owned(), &self.root))
    }

    /// Resolves an entry that was found by walking this folder.
    pub fn entry(&self, path: PathBuf, is_link: bool) -> Self {
        let target = if is_link {
            follow_links(&self.root, &path)
        } else {
            None
        };
        let mut written = None;
        if let (Some(link), Ok(below)) = (&self.link, path.strip_prefix(&self.absolute)) {
            written = Some(Box::new(Self::new(link.absolute.join(below), &self.root)));
        }
        let entry = Self {
            link: written,
            ..Self::new(path, &self.root)
        };
        match target {
            Some(target) => Self {
                link: Some(Box::new(entry)),
                ..Self::new(target, &self.root)
            },
            None => entry,
        }
    }

    /// Lists all that is below it, at any depth. Returns None if that is too much.
    pub fn contents(&self) -> Option<&[Self]> {
        let list = || {
            let mut contents = Vec::new();
            if !self.absolute.is_dir() {
                return Some(contents);
            }
            let walk = WalkBuilder::new(&self.absolute)
                .standard_filters(false)
                .build();
            for found in walk.flatten().skip(1) {
                if contents.len() == MAX_FOLDER_ENTRIES {
                    return None;
                }
                let is_link = found.path_is_symlink();
                contents.push(self.entry(found.into_path(), is_link));
            }
            Some(contents)
        };
        self.contents.get_or_init(list).as_deref()
    }
}

/// Checks every path among `arguments`, and returns where those of each `path` input lead.
pub fn resolve_all(
    signature: &Signature,
    arguments: &Arguments,
    folder: &Path,
) -> Result<Paths, String> {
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
            let outside = || {
                let file = Path::new(path).file_name().and_then(|it| it.to_str());
                let example = clip(file.unwrap_or("."), 100);
                format!(
                    "`{name}` must be a path inside the working folder, and relative to it, \
                     such as `{example}`"
                )
            };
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

/// Returns None if the path is empty, or leaves `folder`.
fn resolve(path: &Path, folder: &Path) -> Option<ResolvedPath> {
    if path.as_os_str().is_empty() {
        return None;
    }
    let root: Rc<Path> = folder.canonicalize().ok()?.into();
    let absolute = follow_links(&root, path).filter(|it| it.starts_with(&root))?;
    let written = without_dots(&root, path);
    let link = (written != absolute).then(|| Box::new(ResolvedPath::new(written, &root)));
    Some(ResolvedPath {
        link,
        ..ResolvedPath::new(absolute, &root)
    })
}
