//! Parses block-level Markdown at the start of a line.

const BLANKS: [char; 2] = [' ', '\t'];

/// The characters that a line's marks are made of, digits aside.
const MARK_CHARACTERS: &str = " \t>#-*+_=`~.)$\\[";

/// The marks before a line's text.
#[derive(Default)]
pub struct Prefix {
    /// The bytes that they take up.
    pub length: usize,
    /// How many quotations the line is inside.
    pub quotes: usize,
    /// The columns of indentation, inside any quotation.
    pub indent: usize,
    /// A list's bullet or number as it is shown, or nothing.
    pub marker: String,
    /// The level of a heading, or 0.
    pub heading: usize,
}

/// The line that opens a block of code.
pub struct Fence {
    mark: char,
    length: usize,
    /// The columns of indentation, which the code's lines lose.
    pub indent: usize,
    /// What follows the marks: usually the code's language.
    pub label: String,
}

/// Returns whether more of `line` is needed to classify it. `last` is its newest character.
pub fn is_undecided(line: &str, last: char) -> bool {
    // The search is bounded, so that a line of spaces does not take quadratic time.
    let start = line[..line.floor_char_boundary(64)].trim_start();
    let needs_whole_line = ["|", "```", "~~~"]
        .iter()
        .any(|mark| start.starts_with(mark));
    needs_whole_line || last.is_ascii_digit() || MARK_CHARACTERS.contains(last)
}

/// Returns the columns of indentation, with four to a tab.
pub fn indent_of(line: &str) -> usize {
    let mut columns = 0;
    for c in line.chars() {
        match c {
            ' ' => columns += 1,
            '\t' => columns += 4,
            _ => break,
        }
    }
    columns
}

/// Returns whether `line` is a horizontal rule. Cron's `* * * * *` is not.
pub fn is_rule(line: &str) -> bool {
    let line = line.trim();
    let is_unbroken = ['-', '*', '_', '=']
        .iter()
        .any(|&mark| line.chars().all(|c| c == mark));
    (is_unbroken && line.len() >= 3) || matches!(line, "- - -" | "* * *" | "_ _ _")
}

/// Returns whether `line` opens a LaTeX formula, in whose lines `-` and `>` are operators.
pub fn opens_formula(line: &str) -> bool {
    matches!(line.trim(), "$$" | r"\[")
}

/// Returns whether `line` ends a LaTeX formula. A blank line ends an unclosed one.
pub fn closes_formula(line: &str) -> bool {
    let line = line.trim();
    line.is_empty() || line.contains("$$") || line.contains(r"\]")
}

impl Prefix {
    pub fn of(line: &str) -> Self {
        let mut prefix = Self::default();
        let mut rest = line;
        while let Some(quoted) = strip_quote_mark(rest) {
            prefix.quotes += 1;
            rest = quoted;
        }
        prefix.indent = indent_of(rest);
        rest = rest.trim_start_matches(BLANKS);
        if let Some((mark, text)) = rest.split_once(BLANKS) {
            if matches!(mark, "-" | "*") && !has_cron_field(text) {
                prefix.marker = "• ".into();
            } else if mark == "+" || is_list_number(mark) {
                prefix.marker = format!("{mark} ");
            } else if mark.len() <= 6 && mark.bytes().all(|byte| byte == b'#') {
                prefix.heading = mark.len();
            }
            if !prefix.marker.is_empty() || prefix.heading > 0 {
                rest = text.trim_start_matches(BLANKS);
            }
        }
        prefix.length = line.len() - rest.len();
        prefix
    }
}

/// Strips a quote's `>`. It must stand alone: `>= 5`, `>out.txt` and Python's `>>>` are not quotes.
fn strip_quote_mark(line: &str) -> Option<&str> {
    match line.trim_start_matches(BLANKS).strip_prefix('>')? {
        "" => Some(""),
        rest => rest.strip_prefix(' '),
    }
}

fn has_cron_field(text: &str) -> bool {
    text.starts_with("* ") || text.starts_with("*/") || text.contains(" * * ")
}

fn is_list_number(mark: &str) -> bool {
    mark.strip_suffix(['.', ')']).is_some_and(|digits| {
        (1..=9).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    })
}

impl Fence {
    pub fn opened_by(line: &str) -> Option<Self> {
        let marked = line.trim_start();
        let mark = marked.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let label = marked.trim_start_matches(mark);
        let length = marked.len() - label.len();
        // Compilers and tracebacks underline with `~~~^~~`.
        if length < 3 || label.contains(['`', '^', '~']) {
            return None;
        }
        Some(Self {
            mark,
            length,
            indent: indent_of(line),
            label: label.trim().to_owned(),
        })
    }

    /// Returns whether a line of characters like `c` could still close the block.
    pub fn may_be_closed_with(&self, c: char) -> bool {
        c == self.mark || BLANKS.contains(&c)
    }

    pub fn is_closed_by(&self, line: &str) -> bool {
        let marks = line.trim();
        marks.len() >= self.length
            && marks.chars().all(|c| c == self.mark)
            && indent_of(line) < self.indent + 4
    }
}
