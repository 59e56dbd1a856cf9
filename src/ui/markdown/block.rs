//! What the start of a line says about it.

/// The marks before a line's text.
#[derive(Default)]
pub struct Opening {
    /// In bytes.
    pub length: usize,
    pub quotes: usize,
    pub indent: usize,
    /// A list's bullet or number, as it is shown.
    pub marker: String,
    pub heading: usize,
}

pub struct Fence {
    mark: char,
    length: usize,
    pub indent: usize,
}

/// Whether more of `line` is needed to tell what it is, now that `last` has arrived.
pub fn is_undecided(line: &str, last: char, in_code: bool) -> bool {
    if in_code {
        return matches!(last, ' ' | '\t' | '`' | '~');
    }
    // The look is bounded, so that a line of spaces is not read again for each of them.
    let start = line[..line.floor_char_boundary(64)].trim_start();
    " \t>#-*+_=`~.)".contains(last)
        || last.is_ascii_digit()
        || ["|", "```", "~~~"]
            .iter()
            .any(|mark| start.starts_with(mark))
}

pub fn indent_of(line: &str) -> usize {
    line.chars()
        .map_while(|c| {
            [(' ', 1), ('\t', 4)]
                .iter()
                .find(|(blank, _)| *blank == c)
                .map(|(_, width)| width)
        })
        .sum()
}

pub fn is_rule(line: &str) -> bool {
    let marks: Vec<char> = line.chars().filter(|c| !c.is_whitespace()).collect();
    marks.len() >= 3 && "-*_=".contains(marks[0]) && marks.iter().all(|mark| *mark == marks[0])
}

impl Opening {
    pub fn of(line: &str) -> Self {
        let (mut opening, mut rest) = (Self::default(), line);
        while let Some(inside) = rest
            .trim_start()
            .strip_prefix('>')
            .filter(|inside| !inside.starts_with('='))
        {
            opening.quotes += 1;
            rest = inside.strip_prefix(' ').unwrap_or(inside);
        }
        opening.indent = indent_of(rest);
        rest = rest.trim_start_matches([' ', '\t']);
        if let Some((mark, text)) = rest.split_once([' ', '\t']) {
            let number = mark
                .strip_suffix(['.', ')'])
                .filter(|digits| (1..=9).contains(&digits.len()));
            match mark {
                "-" | "*" | "+" => opening.marker = "• ".into(),
                _ if number
                    .is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_digit())) =>
                {
                    opening.marker = format!("{mark} ")
                }
                _ if mark.len() <= 6 && mark.bytes().all(|byte| byte == b'#') => {
                    opening.heading = mark.len()
                }
                _ => {
                    return Self {
                        length: line.len() - rest.len(),
                        ..opening
                    };
                }
            }
            rest = text.trim_start();
        }
        Self {
            length: line.len() - rest.len(),
            ..opening
        }
    }
}

impl Fence {
    /// Also gives the language.
    pub fn opened_by(line: &str) -> Option<(Self, String)> {
        let marked = line.trim_start();
        let mark = marked
            .chars()
            .next()
            .filter(|mark| matches!(mark, '`' | '~'))?;
        let language = marked.trim_start_matches(mark);
        let fence = Self {
            mark,
            length: marked.len() - language.len(),
            indent: indent_of(line),
        };
        (fence.length >= 3 && !language.contains('`')).then(|| (fence, language.trim().to_owned()))
    }

    pub fn is_closed_by(&self, line: &str) -> bool {
        let marks = line.trim();
        marks.len() >= self.length
            && marks.chars().all(|c| c == self.mark)
            && indent_of(line) < self.indent + 4
    }
}
