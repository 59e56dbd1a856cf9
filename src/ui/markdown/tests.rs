use unicode_width::UnicodeWidthStr;

use super::Markdown;
use crate::ui::style::Palette;

fn rendered(text: &str, columns: usize, coloured: bool) -> String {
    let mut markdown = Markdown::new(Palette { coloured }, columns);
    markdown.feed(text) + &markdown.finish()
}

#[test]
fn blocks_wrap_under_their_own_margins() {
    let text = "# Title\n\n\n- one two three four\n  10. five six seven\n> eight nine ten eleven\n***\nend";
    let expected = "# Title\n\n• one two three\n  four\n  10. five six\n      seven\n│ eight nine ten\n│ eleven\n────────────────\nend\n";
    assert_eq!(rendered(text, 16, false), expected);
}

#[test]
fn marks_become_styles() {
    assert_eq!(
        rendered("a **b** *c* `d e`", 80, true),
        "a \x1b[1mb\x1b[0m \x1b[3mc\x1b[0m \x1b[36md e\x1b[0m\n"
    );
    assert_eq!(
        rendered("see [the docs](https://x.test/a_b)", 80, false),
        "see the docs (https://x.test/a_b)\n"
    );
}

#[test]
fn what_only_looks_like_a_mark_is_kept() {
    for text in [
        "2 * 3 - 1 = 5",
        "rm *.o and snake_case_name",
        "a[0] ~5 to ~6 <T> & 1. x # y",
        "3.14 is -2 + x",
        ">= 5",
        "a `b",
    ] {
        assert_eq!(rendered(text, 80, true), format!("{text}\n"));
    }
}

#[test]
fn code_is_left_as_it_is() {
    let code = "if a **b** {\n\n\t# a very long comment that no terminal could hold\n}\n";
    assert_eq!(
        rendered(&format!("```c\n{code}```\n"), 12, false),
        format!("── c ───────\n{code}────────────\n")
    );
    assert_eq!(
        rendered("- run\n  ```\n  ls *a*\n  ```", 8, false),
        "• run\n────────\nls *a*\n────────\n"
    );
}

#[test]
fn tables_align_shrink_and_then_become_records() {
    let table = "| City | °C |\n|---|--:|\n| 東京 and Lagos | 9 |\n";
    assert_eq!(
        rendered(table, 80, false),
        "City           │ °C\n───────────────┼───\n東京 and Lagos │  9\n"
    );
    assert_eq!(
        rendered(table, 13, false),
        "City     │ °C\n─────────┼───\n東京 and │  9\nLagos    │\n"
    );
    assert!(rendered(table, 9, false).ends_with("°C: 9\n"));
}

#[test]
fn words_appear_before_their_line_ends() {
    let mut markdown = Markdown::new(Palette { coloured: false }, 80);
    let pieces =
        ["- Fir", "st wo", "rd **is ", "bold** 東", "京"].map(|piece| markdown.feed(piece));
    assert_eq!(pieces, ["• ", "First", " word", " is bold 東", "京"]);
}

#[test]
fn any_text_in_any_pieces_gives_the_same_harmless_screen() {
    let atoms = [
        "word", " ", " ", "\n", "\n", "**", "*", "_", "`", "```", "|", "|-|\n", "- ", "> ", "# ",
        "1. ", "[", "](", ")", "~~", "\\", "東", "é", "\t", "\x1b[2J", "&#27;", "\u{9b}", "<b>",
        "    ", "\0",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..3000 {
        let pieces: Vec<_> = (0..random.usize(..40))
            .map(|_| atoms[random.usize(..atoms.len())])
            .collect();
        let columns = random.usize(1..50);
        let mut markdown = Markdown::new(Palette { coloured: false }, columns);
        let shown = pieces
            .iter()
            .map(|piece| markdown.feed(piece))
            .collect::<String>()
            + &markdown.finish();
        assert_eq!(shown, rendered(&pieces.concat(), columns, false));
        assert!(!shown.contains(['\x1b', '\u{9b}', '\0']), "{pieces:?}");
    }
}

#[test]
fn wide_characters_are_counted_as_two_columns() {
    let shown = rendered(&"東京 is 大きい都市です。".repeat(20), 21, false);
    assert!(
        shown.lines().all(|line| line.width() <= 21) && shown.lines().count() < 30,
        "{shown}"
    );
}
