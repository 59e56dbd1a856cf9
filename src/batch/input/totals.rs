//! Recognises a spreadsheet's row of totals, by its label or by its sums.

use std::sync::LazyLock;

use regex::Regex;

use super::cells::{Cells, is_blank};

/// What the first filled cell of a row of totals says.
const TOTAL_WORDS: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sub-total",
    "sum",
    "summe",
    "gesamt",
    "totaal",
    "totale",
];

/// After so many rows, a sum is unlikely to be chance.
const ENOUGH_ROWS: u64 = 5;

/// Digits and their marks, with any sign, currency or unit around them.
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let before = r"[-−+(\s]*(?:\p{L}{0,3}\p{Sc}|\p{L}{1,3}\.?\s)?[-−+(\s]*";
    Regex::new(&format!(
        r"^{before}([.,]?[0-9][0-9.,'’\s]*)[^0-9]{{0,12}}$"
    ))
    .expect("the pattern is valid")
});

/// Returns whether the row begins with a word such as "Total", and has a number after that. A row
/// number may come first.
pub fn is_named_total(cells: &Cells) -> bool {
    let mut filled = cells.texts.iter().filter(|text| !is_blank(text));
    let is_numbered = cells
        .texts
        .first()
        .is_some_and(|text| text.parse::<u64>().is_ok());
    let Some(label) = filled.nth(usize::from(is_numbered)) else {
        return false;
    };
    let label = label.split('(').next().unwrap_or_default().to_lowercase();
    let label = label.trim_matches([' ', ':']);
    // In a numbered row, `sum` is more likely to be data.
    TOTAL_WORDS.contains(&label)
        && !(is_numbered && label == "sum")
        && filled.any(|text| text.contains(|character: char| character.is_ascii_digit()))
}

/// What the rows so far add up to.
pub struct Sums {
    rows: u64,
    columns: Vec<ColumnSum>,
}

#[derive(Clone, Default)]
struct ColumnSum {
    /// With a decimal point, and with a decimal comma.
    sums: [f64; 2],
    non_zero: u64,
    has_gap: bool,
}

impl Sums {
    pub fn new(columns: usize) -> Self {
        Self {
            rows: 0,
            columns: vec![ColumnSum::default(); columns],
        }
    }

    pub fn add(&mut self, cells: &Cells) {
        self.rows += 1;
        for (index, column) in self.columns.iter_mut().enumerate() {
            let text = cells.texts.get(index).map_or("", String::as_str);
            column.has_gap |= is_blank(text);
            if let Some([point, comma]) = readings(text) {
                column.sums[0] += point;
                column.sums[1] += comma;
                column.non_zero += u64::from(point != 0.0);
            }
        }
    }

    /// Returns whether `cells` hold the sum of a column, and that is unlikely to be chance.
    pub fn are_in(&self, cells: &Cells) -> bool {
        let mut has_sum = false;
        let mut has_new_gap = false;
        for (index, column) in self.columns.iter().enumerate() {
            let text = cells.texts.get(index).map_or("", String::as_str);
            has_new_gap |= is_blank(text) && !column.has_gap;
            // Rows are numbered 1, 2, 3.
            let is_row_number = index == 0 && text.trim() == "3" && column.non_zero == 2;
            if let Some(numbers) = readings(text)
                && column.non_zero >= 2
                && !is_row_number
            {
                let is_close = |(number, sum): (&f64, f64)| {
                    (number - sum).abs() <= 1e-9 + number.abs() * 1e-12
                };
                has_sum |= numbers.iter().zip(column.sums).any(is_close);
            }
        }
        has_sum && (has_new_gap || self.rows >= ENOUGH_ROWS)
    }
}

/// Returns a cell's amount with a decimal point and with a decimal comma. One of them may be NaN.
fn readings(text: &str) -> Option<[f64; 2]> {
    let found = AMOUNT.captures(text)?.get(1)?;
    let is_negative = text[..found.start()].contains(['-', '−', '(']) || text.ends_with('-');
    let sign = if is_negative { -1.0 } else { 1.0 };
    let read = |mark: char| {
        let digits = found
            .as_str()
            .replace(|c: char| !c.is_ascii_digit() && c != mark, "");
        let has_thousands_last = found
            .as_str()
            .split_once(mark)
            .is_some_and(|(_, decimals)| decimals.contains(['.', ',']));
        let number = digits
            .replace(mark, ".")
            .parse()
            .ok()
            .filter(|_| !has_thousands_last);
        sign * number.unwrap_or(f64::NAN)
    };
    Some([read('.'), read(',')]).filter(|numbers| numbers.iter().any(|it| it.is_finite()))
}
