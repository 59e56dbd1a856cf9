//! Secrets that are known by their shape: tokens with an unmistakable prefix, and private keys.

use memchr::memmem;

/// A kind of token.
pub struct TokenShape {
    pub prefixes: &'static [&'static str],
    /// The fewest characters that follow the prefix.
    pub shortest_body: usize,
    pub label: &'static str,
}

/// The tokens that are masked in what a tool prints.
pub const TOKENS: &[TokenShape] = &[
    TokenShape {
        prefixes: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        shortest_body: 30,
        label: "GITHUB_TOKEN",
    },
    TokenShape {
        prefixes: &["glpat-"],
        shortest_body: 20,
        label: "GITLAB_TOKEN",
    },
    TokenShape {
        prefixes: &["xoxb-", "xoxp-", "xapp-"],
        shortest_body: 20,
        label: "SLACK_TOKEN",
    },
    TokenShape {
        prefixes: &["sk_live_", "rk_live_"],
        shortest_body: 16,
        label: "STRIPE_KEY",
    },
    TokenShape {
        prefixes: &["sk-ant-", "sk-proj-", "sk-svcacct-", "sk-or-v1-"],
        shortest_body: 24,
        label: "API_KEY",
    },
    TokenShape {
        prefixes: &["AIzaSy"],
        shortest_body: 33,
        label: "GOOGLE_API_KEY",
    },
    TokenShape {
        prefixes: &["AKIA"],
        shortest_body: 16,
        label: "AWS_ACCESS_KEY_ID",
    },
    TokenShape {
        prefixes: &["pypi-AgE"],
        shortest_body: 40,
        label: "PYPI_TOKEN",
    },
];

/// How a PEM block begins.
pub const KEY_BLOCK_START: &str = "-----BEGIN ";
/// The name in the mask of a private key.
pub const KEY_BLOCK_LABEL: &str = "PRIVATE_KEY";

/// A longer run is encoded data that happens to hold a prefix.
const LONGEST_TOKEN: usize = 300;
const LONGEST_KEY_BLOCK: usize = 16 * 1024;
/// How soon after `-----BEGIN` a key's body begins. Source code that only names the line has none.
const LONGEST_KEY_HEADER: usize = 400;
const SHORTEST_KEY_LINE: usize = 40;

/// Whether the text at some place has a shape.
pub enum Extent {
    /// It has, for this many bytes.
    Length(usize),
    None,
    /// More of the text is needed to tell.
    Undecided,
}

impl TokenShape {
    /// The extent of the body at the start of `rest`. `is_last` says that no more text follows.
    pub fn body(&self, rest: &[u8], is_last: bool) -> Extent {
        let body = rest.iter().take(LONGEST_TOKEN);
        let length = body.take_while(|byte| is_word_byte(**byte)).count();
        if length == LONGEST_TOKEN {
            return Extent::None;
        }
        if length == rest.len() && !is_last {
            return Extent::Undecided;
        }
        // Manuals show `ghp_xxxxxxxx…`, which hides nothing.
        let is_filler = rest[..length].windows(2).all(|pair| pair[0] == pair[1]);
        if length < self.shortest_body || is_filler {
            return Extent::None;
        }
        Extent::Length(length)
    }
}

/// Whether the byte can be part of a name or a token.
pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// The extent of the private key at the start of `text`, which begins with `-----BEGIN `.
pub fn key_block(text: &[u8], is_last: bool) -> Extent {
    let header = &text[..text.len().min(LONGEST_KEY_HEADER)];
    let first_line = header
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let is_private = memmem::find(first_line, b"PRIVATE KEY").is_some();
    if !is_private || end_of_key_lines(header).is_none() {
        let may_change = is_private || first_line.len() == header.len();
        let is_undecided = may_change && !is_last && header.len() < LONGEST_KEY_HEADER;
        return if is_undecided {
            Extent::Undecided
        } else {
            Extent::None
        };
    }

    let block = &text[..text.len().min(LONGEST_KEY_BLOCK)];
    if let Some(footer) = memmem::find(block, b"-----END ") {
        let label = footer + "-----END ".len();
        if let Some(dashes) = memmem::find(&block[label..], b"-----") {
            return Extent::Length(label + dashes + "-----".len());
        }
    }
    if !is_last && block.len() < LONGEST_KEY_BLOCK {
        return Extent::Undecided;
    }
    // As from `head`: the block has no end.
    end_of_key_lines(block).map_or(Extent::None, Extent::Length)
}

/// Where the last long run of base64 ends.
fn end_of_key_lines(text: &[u8]) -> Option<usize> {
    let mut run = 0;
    let mut end = None;
    for (at, byte) in text.iter().enumerate() {
        let is_base64 = byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        run = if is_base64 { run + 1 } else { 0 };
        if run >= SHORTEST_KEY_LINE {
            end = Some(at + 1);
        }
    }
    end
}
