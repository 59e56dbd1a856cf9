use std::sync::LazyLock;

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use regex::Regex;
use unicode_width::UnicodeWidthStr;

use super::{Markdown, fold};
use crate::ui::style::Palette;

const COLOURED: Palette = Palette { coloured: true };
const UNCOLOURED: Palette = Palette { coloured: false };

fn render(text: &str, columns: usize, palette: Palette) -> String {
    let mut markdown = Markdown::new(palette, columns);
    markdown.feed(text) + &markdown.finish()
}

/// The characters that a wide terminal with colours shows.
fn characters(text: &str) -> String {
    static STYLES: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").unwrap());
    let shown = render(text, 2000, COLOURED);
    STYLES.replace_all(shown.trim_end(), "").into_owned()
}

#[test]
fn blocks_wrap_under_their_own_margins() {
    let text = "# Title\n\n\n- one two three four\n  10. five six seven\n\
                > eight nine ten eleven\n***\nend";
    assert_snapshot!(render(text, 16, UNCOLOURED), @r"
    # Title

    • one two three
      four
      10. five six
          seven
    │ eight nine ten
    │ eleven
    ────────────────
    end
    ");
}

#[test]
fn marks_become_styles() {
    assert_eq!(
        render("a **b** `c d`", 80, COLOURED),
        "a \x1b[1mb\x1b[0m \x1b[36mc d\x1b[0m\n"
    );
}

#[test]
fn backticks_stay_where_no_style_can_stand_for_them() {
    assert_eq!(render("a **b** `c d`", 80, UNCOLOURED), "a b `c d`\n");
}

#[test]
fn marks_that_are_meant_are_dropped() {
    let text = r"**Note:** it is (**very**) hot.
**24*60*60 = 86400**, **`ls *.c`** and **--force**
Write \*stars\*, \*\*two\*\* or \_lines\_ and ``a `tick` here``.
今日は**「晴れ」**です。**注意：**API を**必ず**使う。**굵게**는";
    assert_snapshot!(characters(text), @r"
    Note: it is (very) hot.
    24*60*60 = 86400, ls *.c and --force
    Write *stars*, **two** or _lines_ and a `tick` here.
    今日は「晴れ」です。注意：API を必ず使う。굵게는
    ");
}

#[test]
fn what_only_looks_like_a_mark_is_kept() {
    for text in [
        "*a*, ***b***, ~~c~~ and [d](https://x.test)",
        "a_b_c, 2*3*4, x**2 + y**2 and a/*/b/*.c",
        "2 * 3 - 1 = 5, and 2 *3* 4",
        "长*宽*高 and 长**2 + 宽**2",
        "rm *tmp* or find . -name *test* or \"*old*\"",
        "**/build/** and **/*.c or lib/**",
        "f(*args, **kwargs) and g(**a, **b)",
        "a[0] ~5 to ~6 <T> & 1. x # y &amp; &#27; <https://x.test>",
        "handlers[0](event) and [a-z](x|y)",
        r"expr 2 \* 3, \\server\share\*.txt and a line that ends in \",
        "now=`date` and `this' or `that'",
        "a `b",
        ">= 5",
        ">>> 1 + 1",
        "+ 5",
        "* * * * *",
        "* */2 * * * backup",
        "~~~~^~~~\nnext",
        "|x| = 3",
        "$$\na\n- b\n> c\n$$",
    ] {
        assert_eq!(characters(text), text);
    }
}

#[test]
fn code_is_left_as_it_is() {
    let text = "```c\nif a **b** {\n\n  # a comment that is too long\n}\n```\n\
                - run\n  ```\n  ls *a*\n  ```\nthen\n\n    - **b**\n    ---\n";
    assert_snapshot!(render(text, 12, UNCOLOURED), @r"
    ── c ───────
    if a **b** {

      # a comment that is too long
    }
    ────────────
    • run
    ────────────
    ls *a*
    ────────────
    then

        - **b**
        ---
    ");
}

#[test]
fn tables_align_shrink_and_then_become_records() {
    let table = "| City | °C |\n|---|--:|\n| 東京 and Lagos | 9 |\n";
    let shown = [80, 13, 9].map(|columns| render(table, columns, UNCOLOURED));
    assert_snapshot!(shown.join("\n"), @r"
    City           │ °C
    ───────────────┼───
    東京 and Lagos │  9

    City     │ °C
    ─────────┼───
    東京 and │  9
    Lagos    │

    City:
      東京
      and
      Lagos
    °C: 9
    ");
}

#[test]
fn styles_take_no_room_in_a_cell() {
    let table = "| a | b | c |\n|:-:|--:|-|\n| **東** | `x` | y |\n| 12345 | 123 | z |";
    assert_snapshot!(characters(table), @r"
      a   │   b │ c
    ──────┼─────┼──
     東   │   x │ y
    12345 │ 123 │ z
    ");
}

#[test]
fn a_bar_inside_a_cell_stays_there() {
    let table = "| a | b |\n|-|-|\n| (x|y) | `ls | wc` |\n|p \\| q|`r|s`|";
    assert_snapshot!(characters(table), @r"
    a     │ b
    ──────┼────────
    (x|y) │ ls | wc
    p | q │ r|s
    ");
    let doubtful = "| a | b |\n|-|-|\n| ls | wc | counts |";
    assert_eq!(characters(doubtful), doubtful);
}

#[test]
fn words_appear_before_their_line_ends() {
    let mut markdown = Markdown::new(UNCOLOURED, 80);
    let pieces = ["- Fir", "st wo", "rd **is ", "bold** 東", "京"];
    let shown = pieces.map(|piece| markdown.feed(piece));
    assert_eq!(shown, ["• ", "First", " word", " is bold 東", "京"]);
}

#[test]
fn a_mark_that_never_closes_holds_the_screen_only_briefly() {
    let mut markdown = Markdown::new(UNCOLOURED, 2000);
    let text = format!("pass **kwargs{}", " on".repeat(300));
    assert_eq!(markdown.feed(&format!("{text} ")), text);
}

#[test]
fn wide_characters_are_counted_as_two_columns() {
    let shown = render("東京 is 大きい都市です。東京 is 大きい", 11, UNCOLOURED);
    assert_eq!(shown, "東京 is 大\nきい都市で\nす。東京 is\n大きい\n");
    assert!(shown.lines().all(|line| line.width() <= 11));
}

#[test]
fn folding_keeps_commands_whole() {
    let folded = fold("try `git log -p` once more\nok", 14, "  ");
    assert_eq!(folded, "try\n  `git log -p`\n  once more\n  ok");
}

/// Arithmetic, a path, a glob, a regular expression, an identifier or LaTeX.
fn technical_word() -> impl Strategy<Value = String> {
    prop_oneof![
        r"[a-z0-9]{1,2}((\*|\*\*| \* | \*\* |/|\^|_)([a-z0-9]{1,2}|\([a-z]\+1\))){1,3}",
        r"([A-Z]:|\.|\\)(\\(_|__|\.|\$|#)?[a-z]{1,3}){1,3}(\\\*\.txt|\\\*|\\)?",
        r"(~|\.\.|[a-z]{1,3})(/(_|__|\.)?[a-z]{1,3}(_|__)?){1,3}",
        r"((\*|\*\*|[a-z]{1,3})/){0,3}(\*\.[a-z]|\*_[a-z]\.\*|[a-z]\*|[a-z]\.\*|\*\*|\[a-z\]\*)",
        r"\^?((\\[dws.*\[(_\\]|\.|\[a-z\]|\([a-z]\|[a-z]\))[*+?]?){1,4}\$?",
        r"(_|__)?[a-z]{1,3}(_[a-z]{1,3})?(_|__)?(\.py|\(\)|\[0\]\(x\)|<T>)?",
        r"(\$|\\\()([a-z](_[ij]|\^\*|_\{n\})|\\[,;{}\\]| \* ){1,4}(\$|\\\))",
    ]
}

fn sentence() -> impl Strategy<Value = String> {
    let joints = select(&[" ", " and ", ", then ", ". Use "][..]);
    prop::collection::vec((joints, technical_word()), 1..6).prop_map(|words| {
        let mut sentence = "Take".to_owned();
        for (joint, word) in words {
            sentence.push_str(joint);
            sentence.push_str(&word);
        }
        sentence + " here"
    })
}

fn pieces_of_markup() -> impl Strategy<Value = Vec<&'static str>> {
    let atoms = "word, , , ,\n,\n,**,**,*,_,`,```,|,|-|\n,- ,> ,# ,1. ,[,](,http://,(,),~~,\\,\
                 \\*,$$,東,。,é,\t,\x1b[2J,\u{9b},<b>,    ,\0,\r";
    prop::collection::vec(select(atoms.split(',').collect::<Vec<_>>()), 0..40)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn technical_text_appears_as_written(text in sentence()) {
        let document = format!(
            "{text}\n## {text}\n- {text}\n> {text}\n**So:** {text}\n| a |\n|-|\n| {text} |"
        );
        let rule = "─".repeat(text.width());
        let expected = format!("{text}\n{text}\n• {text}\n│ {text}\nSo: {text}\na\n{rule}\n{text}");
        prop_assert_eq!(characters(&document), expected);
    }

    #[test]
    fn any_pieces_give_one_harmless_screen(pieces in pieces_of_markup(), columns in 0..50usize) {
        let mut markdown = Markdown::new(UNCOLOURED, columns);
        let mut shown = String::new();
        for piece in &pieces {
            shown.push_str(&markdown.feed(piece));
        }
        shown.push_str(&markdown.finish());
        prop_assert_eq!(&shown, &render(&pieces.concat(), columns, UNCOLOURED));
        prop_assert!(shown.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
    }

    #[test]
    fn no_word_is_ever_lost(pieces in pieces_of_markup()) {
        let text = pieces.concat();
        prop_assert_eq!(characters(&text).matches("word").count(), text.matches("word").count());
    }
}
