//! The page that `check` prints.

use super::markdown::fold;
use super::screen::Screen;
use super::style::{ATTENTION, BAD, BOLD, GOOD};
use crate::config::tools::{Action, Origin};
use crate::runtime::{FileReview, ProviderReview, Review, RuleReview, ToolReview};
use crate::text::{count, program, visible};

const MAX_DESCRIBED_TOOLS: usize = 50;

/// Formats the loaded files, what each tool can do, who approves it, and where requests would go.
pub fn review_page(screen: &Screen, review: &Review) -> String {
    let mut page = Page {
        screen,
        text: String::new(),
    };
    page.summary(review);
    for file in &review.files {
        page.line("", &describe_file(file));
    }
    page.line(
        "",
        &format!("settings: {}", review.settings.as_deref().unwrap_or("none")),
    );
    page.provider(&review.provider);
    page.list("", "masked:", &review.masked);

    // Tools that always ask need no review, and many of them would bury the others.
    let is_abridged = review.tools.len() > MAX_DESCRIBED_TOOLS;
    let mut left_out = 0;
    for tool in &review.tools {
        if is_abridged && !tool.unattended && !tool.unattended_once_trusted {
            left_out += 1;
        } else {
            page.tool(&tool.name, tool);
        }
    }
    if left_out > 0 {
        page.text.push('\n');
        let tools = count(left_out, "tool");
        page.line(
            "",
            &format!(
                "not shown: {tools} that never run unasked; see them with --only GLOB, or --json"
            ),
        );
    }
    for server in &review.servers {
        page.tool(&format!("{} (MCP server)", server.name), server);
    }
    page.text.push('\n');
    for task in &review.tasks {
        let check = match &task.verify {
            Some(tool) if task.approves_verify => format!(": runs `{tool}` unasked, to verify"),
            Some(tool) => format!(": verified by `{tool}`"),
            None => String::new(),
        };
        page.line("", &format!("task {}{check}", task.name));
    }

    page.text.truncate(page.text.trim_end().len());
    page.text + "\n"
}

struct Page<'a> {
    screen: &'a Screen,
    text: String,
}

impl Page<'_> {
    /// Adds the totals, and how many tools can run with nobody asked.
    fn summary(&mut self, review: &Review) {
        let mut totals = vec![
            count(review.tools.len(), "tool"),
            count(review.servers.len(), "MCP server"),
        ];
        if !review.tasks.is_empty() {
            totals.push(count(review.tasks.len(), "task"));
        }
        totals.push(count(review.tests, "test"));
        let unattended = review
            .tools
            .iter()
            .chain(&review.servers)
            .filter(|tool| tool.unattended)
            .count();
        self.line(
            "",
            &format!(
                "no mistakes in {}; {unattended} can run unasked",
                totals.join(", ")
            ),
        );
    }

    fn line(&mut self, indent: &str, line: &str) {
        let room = self.screen.out_columns().saturating_sub(indent.len());
        self.text += indent;
        self.text += &fold(&visible(line), room, &format!("{indent}  "));
        self.text.push('\n');
    }

    /// Adds a line of `items` under a tool or alone, unless there are none.
    fn list(&mut self, indent: &str, label: &str, items: &[String]) {
        if !items.is_empty() {
            self.line(indent, &format!("{label} {}", items.join(", ")));
        }
    }

    fn provider(&mut self, provider: &ProviderReview) {
        let address = &provider.address;
        let place = match &provider.name {
            _ if provider.is_guess => format!("none set up, so Ollama is tried at {address}"),
            Some(name) => format!("{name}, at {address}"),
            None => address.clone(),
        };
        self.line("", &format!("provider: {place}"));
        let model = provider.model.as_deref().unwrap_or("the server's only one");
        self.line("  ", &format!("model: {model}"));
        self.line("  ", &format!("key: {}", provider.key));
    }

    fn tool(&mut self, heading: &str, tool: &ToolReview) {
        let has_exceptions = tool.rules.iter().any(|rule| rule.action != Action::Allow);
        let (verdict, style) = match tool.action {
            Action::Allow if has_exceptions => ("runs unattended unless a rule holds", ATTENTION),
            Action::Allow => ("runs unattended", ATTENTION),
            Action::Ask if tool.unattended => ("asks, but some calls run unattended", ATTENTION),
            Action::Ask if tool.unattended_once_trusted => {
                ("asks, but can run unattended once trusted", ATTENTION)
            }
            Action::Ask => ("asks", GOOD),
            Action::Deny => ("denied", BAD),
        };
        let palette = self.screen.out.palette;
        let heading = palette.paint(BOLD, &visible(heading));
        let kind = if tool.read_only { " (read-only)" } else { "" };
        self.text += &format!("\n{heading}{kind}: {}\n", palette.paint(style, verdict));

        for line in tool.command.trim().lines() {
            self.line("  │ ", line);
        }
        self.list("  ", "hosts:", &tool.hosts);
        self.list("  ", &format!("paths inside {}:", tool.cwd), &tool.paths);
        self.list("  ", "sandbox:", tool.sandbox.as_slice());
        self.list("  ", "secrets:", &tool.secrets);
        self.list("  ", "will not get", &tool.withheld);
        for rule in &tool.rules {
            self.line("  ", &describe_rule(rule, &tool.name));
        }
    }
}

fn describe_file(file: &FileReview) -> String {
    let path = &file.path;
    let origin = match file.origin {
        Origin::Starter => return "tools: the starter tools, since there is no file".into(),
        _ if file.included => "included",
        Origin::Named | Origin::NamedByLog => "named",
        Origin::ConfigFolder => "yours",
        Origin::Trusted => "found, trusted",
        Origin::Untrusted => &format!("found, not trusted; see `{} trust`", program()),
    };
    format!("tools: {path} ({origin})")
}

/// Describes a rule, for listing under the tool or server with this `name`.
fn describe_rule(rule: &RuleReview, name: &str) -> String {
    let mut line = format!("rule: {}", rule.action);
    if rule.tool != name {
        line += &format!(" `{}`", rule.tool);
    }
    if !rule.conditions.is_empty() {
        line += &format!(" {}", rule.conditions);
    }
    if let Some(reason) = &rule.reason {
        line += &format!(": {reason}");
    }
    let caveat = if rule.ignored {
        "; ignored until trusted"
    } else {
        ""
    };
    line + &format!(" ({}{caveat})", rule.rule)
}
