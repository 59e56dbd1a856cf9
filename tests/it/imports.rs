//! Holds the map of modules in docs/architecture.md.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Reads the files in and below `folder`, less their tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in ignore::Walk::new(folder).flatten() {
        let path = entry.into_path();
        let is_test = path.iter().any(|it| it == "tests" || it == "tests.rs");
        if path.extension().is_some_and(|it| it == "rs") && !is_test {
            let text = std::fs::read_to_string(&path).unwrap();
            found.push((path, text.split("\nmod tests {").next().unwrap().to_owned()));
        }
    }
    found
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

#[test]
fn a_module_imports_only_from_its_own_row_and_those_below() {
    let page = include_str!("../../docs/architecture.md");
    let table = page.split("| In `src/` |").nth(1).unwrap();
    let mut rows = BTreeMap::new();
    for (row, line) in table.split("\n\n").next().unwrap().lines().enumerate() {
        let first_cell = line.split('|').nth(1).unwrap_or_default();
        for name in first_cell.split('`').skip(1).step_by(2) {
            rows.insert(name.to_owned(), row);
        }
    }
    let import = Regex::new(r"\bcrate::(\w+)").unwrap();
    for (path, text) in sources(Path::new("src")) {
        let module = stem(Path::new(path.iter().nth(1).unwrap()));
        for used in import.captures_iter(&text) {
            assert!(rows[&used[1]] >= rows[&module], "{path:?}: {}", &used[0]);
        }
    }
}

#[test]
fn the_files_of_these_folders_import_each_other_in_no_ring() {
    let import = Regex::new(r"\bsuper::(\w+)|use super::\{([^}]*)\}").unwrap();
    for folder in ["src/agent", "src/batch/table", "src/config/tools"] {
        let mut imports = BTreeMap::new();
        for (path, text) in sources(Path::new(folder)) {
            if path.parent() == Some(Path::new(folder)) {
                let found = import.captures_iter(&text);
                let lists = found.map(|it| it.get(1).or(it.get(2)).unwrap().as_str());
                let names = lists.flat_map(|list| list.split(',').map(|it| it.trim().to_owned()));
                imports.insert(stem(&path), Vec::from_iter(names));
            }
        }
        // Files that import none of the remaining ones are removed, until only rings are left.
        for _ in 0..imports.len() {
            let remaining = imports.clone();
            imports.retain(|_, used| used.iter().any(|it| remaining.contains_key(it)));
        }
        assert!(imports.is_empty(), "{folder}: {:?}", imports.keys());
    }
}
