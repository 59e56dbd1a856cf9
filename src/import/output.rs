//! The result of an import, and its layout as TOML.

use indexmap::IndexMap;
use serde_json::{Map, Value};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table};

/// A table that holds other tables gets a heading of its own once it is wider than this.
const MAX_INLINE_BYTES: usize = 100;

#[derive(Debug, Default)]
pub struct Imported {
    /// The text of a tools file.
    pub toml: String,
    /// What was left out or changed, one line each.
    pub warnings: Vec<String>,
    /// What the user has to do before the tools work, one line each.
    pub next_steps: Vec<String>,
}

/// Writes `[group.name]`. Each table directly in it gets a heading, and has a line for each key.
pub fn section(group: &str, name: &str, keys: &Map<String, Value>) -> String {
    let mut entry = Table::new();
    for (key, value) in keys {
        let item = match value {
            Value::Object(keys) => Item::Table(table(keys)),
            value => item(value),
        };
        entry.insert(key, item);
    }
    let mut entries = Table::new();
    entries.set_implicit(true);
    entries.insert(name, Item::Table(entry));
    let mut document = DocumentMut::new();
    document.insert(group, Item::Table(entries));
    document.to_string()
}

/// Writes one `[[tests]]` entry, with a line for each entry of a mock.
pub fn test_entry(keys: &Map<String, Value>, mocks: &IndexMap<String, Vec<Value>>) -> String {
    let mut test = table(keys);
    let mut by_tool = Table::new();
    by_tool.set_dotted(true);
    for (tool, entries) in mocks {
        let mock = match &entries[..] {
            [only] => Item::Value(inline(only)),
            _ => list(entries),
        };
        by_tool.insert(tool, mock);
    }
    test.insert("mock", Item::Table(by_tool));
    let mut document = DocumentMut::new();
    document.insert(
        "tests",
        Item::ArrayOfTables(ArrayOfTables::from_iter([test])),
    );
    // It is often appended to a file, whose last line may not have ended.
    format!("\n{document}")
}

fn list(items: &[Value]) -> Item {
    let mut array = Array::new();
    for item in items {
        array.push_formatted(inline(item).decorated("\n  ", ""));
    }
    array.set_trailing_comma(true);
    array.set_trailing("\n");
    Item::Value(array.into())
}

fn table(keys: &Map<String, Value>) -> Table {
    let mut table = Table::new();
    table.set_implicit(!keys.is_empty());
    for (key, value) in keys {
        table.insert(key, item(value));
    }
    table
}

fn item(value: &Value) -> Item {
    let is_wide = || value.to_string().len() > MAX_INLINE_BYTES;
    match value {
        Value::Object(keys) if !is_scalar_schema(keys) && is_wide() => Item::Table(table(keys)),
        Value::Array(items) if is_wide() => list(items),
        // Alone on its line, a text may go on over several.
        Value::String(text) => Item::Value(text.into()),
        value => Item::Value(inline(value)),
    }
}

/// Returns whether the table is a scalar's schema, which always stays on one line.
fn is_scalar_schema(keys: &Map<String, Value>) -> bool {
    let is_flat = |schema: &Map<String, Value>| {
        !schema.contains_key("properties") && !schema.contains_key("anyOf")
    };
    let items = keys.get("items").and_then(Value::as_object);
    keys.get("type").is_some_and(|kind| !kind.is_object())
        && is_flat(keys)
        && items.is_none_or(is_flat)
}

/// Converts JSON to an inline TOML value. Callers must leave out nulls, which TOML lacks.
fn inline(value: &Value) -> toml_edit::Value {
    match value {
        Value::Null => InlineTable::new().into(),
        Value::Bool(switch) => (*switch).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(inline).collect::<Array>().into(),
        Value::Object(keys) => {
            let pairs = keys.iter().map(|(key, value)| (key, inline(value)));
            pairs.collect::<InlineTable>().into()
        }
    }
}
