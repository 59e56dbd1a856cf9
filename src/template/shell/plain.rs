//! Knows a script that only starts one program, for which no shell is needed.

use super::dialect::is_builtin;
use super::tree::{Node, Part, Script, Word};
use crate::template::syntax::Piece;

/// Besides letters and digits, all that such a script may hold. Of these, a shell reads only the
/// quotes and the white space.
const PLAIN_MARKS: &str = "'\" \t\n_-./,:@%+=";

/// The program and its arguments, if a shell would do nothing with the script but start that.
pub fn plain_words(pieces: &[Piece], script: &Script) -> Option<Vec<Vec<Piece>>> {
    let Node::Sequence(nodes) = &*script.body else {
        return None;
    };
    let [Node::Command(command)] = &nodes[..] else {
        return None;
    };
    let Some(Piece::Text(start)) = pieces.first() else {
        return None;
    };
    // An assignment or `time` may come before the name.
    let begins_with_name = start.split_whitespace().next() == Some(command.name());
    if !begins_with_name || is_builtin(command.name()) || !pieces.iter().all(is_plain) {
        return None;
    }
    command.words.iter().map(pieces_of).collect()
}

fn is_plain(piece: &Piece) -> bool {
    match piece {
        Piece::Text(text) => text
            .chars()
            .all(|c| c.is_alphanumeric() || PLAIN_MARKS.contains(c)),
        Piece::Placeholder(_) => true,
    }
}

fn pieces_of(word: &Word) -> Option<Vec<Piece>> {
    let piece_of = |part: &Part| match part {
        Part::Text(text) => Some(Piece::Text(text.clone())),
        Part::Placeholder(index) => Some(Piece::Placeholder(*index)),
        _ => None,
    };
    word.parts.iter().map(piece_of).collect()
}
