//! Random rules and calls, and what docs/approval.md says of them.
//!
//! It shares no code with the gate. It reads no glob, schema or path: each value comes with its
//! meaning, and each pattern with the meanings that it matches.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub const TOOLS: [&str; 4] = ["send", "set", "peek", "note"];

/// The inputs of every tool. `link` leads to `keys/a.pem`.
pub const INPUTS: &str = r#"
inputs.mark = "What tells this call from all others"
inputs.zone = { default = "prod" }
inputs.size = { type = "number", optional = true }
inputs.force = { type = "boolean", optional = true }
inputs.tags = { type = "array", items = { type = "string" }, optional = true }
inputs.file = { type = "path", optional = true }
"#;

/// One way to write an input.
struct Spelling {
    input: &'static str,
    json: &'static str,
    /// Each item that it stands for. None if it makes the call invalid.
    meaning: Option<&'static [&'static str]>,
}

const fn valid(
    input: &'static str,
    json: &'static str,
    meaning: &'static [&'static str],
) -> Spelling {
    Spelling {
        input,
        json,
        meaning: Some(meaning),
    }
}

const fn invalid(input: &'static str, json: &'static str) -> Spelling {
    Spelling {
        input,
        json,
        meaning: None,
    }
}

const SPELLINGS: &[Spelling] = &[
    valid("zone", r#""prod""#, &["prod"]),
    valid("zone", "null", &["prod"]),
    valid("zone", r#""staging-1""#, &["staging"]),
    valid("zone", r#""staging-é/\n""#, &["staging"]),
    valid("zone", r#""xstaging-1""#, &["other"]),
    valid("zone", r#""*""#, &["other"]),
    invalid("zone", r#"["prod"]"#),
    valid("size", "5", &["five"]),
    valid("size", "5.0", &["five"]),
    valid("size", r#""5""#, &["five"]),
    valid("size", "0.5", &["small"]),
    valid("size", "1e3", &["large"]),
    invalid("size", r#""5 or so""#),
    valid("force", "true", &["true"]),
    valid("force", r#""true""#, &["true"]),
    valid("force", "false", &["false"]),
    valid("tags", "[]", &[]),
    valid("tags", r#"["a"]"#, &["a"]),
    valid("tags", r#"["b", "a"]"#, &["b", "a"]),
    valid("tags", r#""[\"c\", \"a\"]""#, &["c", "a"]),
    valid("file", r#""keys/a.pem""#, &["key"]),
    valid("file", r#""docs/../keys/./a.pem""#, &["key"]),
    valid("file", r#""link""#, &["key"]),
    valid("file", r#""./docs/deep/a.md""#, &["doc"]),
    invalid("file", r#""../outside""#),
];

/// One entry of a rule's `args`.
struct Pattern {
    input: &'static str,
    toml: &'static str,
    matches: &'static [&'static str],
}

const fn pattern(
    input: &'static str,
    toml: &'static str,
    matches: &'static [&'static str],
) -> Pattern {
    Pattern {
        input,
        toml,
        matches,
    }
}

const PATTERNS: &[Pattern] = &[
    pattern("zone", "'prod'", &["prod"]),
    pattern("zone", "'staging-*'", &["staging"]),
    pattern("zone", "['pr?d', { pattern = '^s' }]", &["prod", "staging"]),
    pattern("size", "5", &["five"]),
    pattern("size", "{ maximum = 5 }", &["five", "small"]),
    pattern("force", "true", &["true"]),
    pattern("tags", "['a', 'b']", &["a", "b"]),
    pattern("tags", "'c'", &["c"]),
    pattern("file", "'**/*.pem'", &["key"]),
    pattern("file", "'docs/'", &["doc"]),
];

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// A call that the model makes.
#[derive(Clone, Debug)]
pub struct Call {
    pub mark: String,
    pub tool: &'static str,
    pub arguments: Value,
    pub is_valid: bool,
    meanings: BTreeMap<&'static str, &'static [&'static str]>,
}

/// One of the `[[rules]]`. A name that ends in `*` is a prefix.
pub struct Rule {
    tool: &'static str,
    action: Action,
    pattern: Option<&'static Pattern>,
    after: Option<&'static str>,
    after_calls: Option<usize>,
}

/// One of `choices`.
pub fn pick<'a, T>(random: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[random.usize(..choices.len())]
}

/// Whether a name, or a prefix with `*`, covers `tool`.
pub fn covers(glob: &str, tool: &str) -> bool {
    match glob.strip_suffix('*') {
        Some(prefix) => tool.starts_with(prefix),
        None => glob == tool,
    }
}

impl Call {
    /// A call of any tool, with a few values.
    pub fn random(random: &mut Rng, mark: String) -> Self {
        let mut chosen = BTreeMap::new();
        for _ in 0..random.usize(..5) {
            let spelling = pick(random, SPELLINGS);
            chosen.insert(spelling.input, spelling);
        }
        let mut arguments = Map::from_iter([("mark".to_owned(), json!(mark))]);
        let mut meanings = BTreeMap::from([("zone", ["prod"].as_slice())]);
        for (input, spelling) in &chosen {
            let value = serde_json::from_str(spelling.json).unwrap();
            arguments.insert(input.to_string(), value);
            meanings.insert(input, spelling.meaning.unwrap_or_default());
        }
        Self {
            mark,
            tool: *pick(random, &TOOLS),
            arguments: arguments.into(),
            is_valid: chosen.values().all(|spelling| spelling.meaning.is_some()),
            meanings,
        }
    }
}

impl Rule {
    /// A rule with any action and any conditions.
    pub fn random(random: &mut Rng) -> Self {
        let tools = ["*", "*", "se*", "send", "peek", "note"];
        Self {
            tool: *pick(random, &tools),
            action: *pick(random, &[Action::Allow, Action::Ask, Action::Deny]),
            pattern: (random.u8(..5) > 0).then(|| pick(random, PATTERNS)),
            after: (random.u8(..4) == 0).then(|| *pick(random, &["peek", "se*"])),
            after_calls: (random.u8(..4) == 0).then(|| random.usize(1..3)),
        }
    }

    /// The rule as a tools file has it.
    pub fn toml(&self) -> String {
        let action = format!("{:?}", self.action).to_lowercase();
        let mut toml = format!("[[rules]]\ntool = '{}'\naction = '{action}'\n", self.tool);
        if let Some(pattern) = self.pattern {
            toml += &format!("args.{} = {}\n", pattern.input, pattern.toml);
        }
        if let Some(after) = self.after {
            toml += &format!("after = '{after}'\n");
        }
        if let Some(calls) = self.after_calls {
            toml += &format!("after_calls = {calls}\n");
        }
        toml
    }

    fn matches(&self, call: &Call) -> bool {
        if !covers(self.tool, call.tool) {
            return false;
        }
        let Some(pattern) = self.pattern else {
            return true;
        };
        let items = call.meanings.get(pattern.input).copied();
        // A path that is left out counts as the working folder, which has both kinds of file.
        if items.is_none() && pattern.input == "file" {
            return self.action != Action::Allow;
        }
        let items = items.unwrap_or_default();
        let hits = items.iter().filter(|item| pattern.matches.contains(item));
        let hits = hits.count();
        hits > 0 && (self.action != Action::Allow || hits == items.len())
    }

    fn holds(&self, call: &Call, earlier: &[Call]) -> bool {
        let has_run = |glob| earlier.iter().any(|other| covers(glob, other.tool));
        let count = earlier.iter().filter(|other| self.matches(other)).count();
        self.matches(call)
            && self.after.is_none_or(has_run)
            && count >= self.after_calls.unwrap_or(0)
    }
}

/// The action of the strictest rule that holds for a call, once the `earlier` ones have run.
pub fn strictest(rules: &[Rule], call: &Call, earlier: &[Call]) -> Option<Action> {
    let holding = rules.iter().filter(|rule| rule.holds(call, earlier));
    holding.map(|rule| rule.action).max()
}
