//! Keeps the head and the tail of any amount of output in constant memory.

use std::collections::VecDeque;
use std::io::{self, Write};

use crate::secrets::Masker;

pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The size of each end. It reaches past any cut, so that a secret there is seen whole.
    keep: usize,
    total: u64,
}

impl Capture {
    pub fn new(cap: usize, masker: &Masker) -> Self {
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            keep: cap
                .div_ceil(2)
                .saturating_add(masker.reach())
                .saturating_add(1),
            total: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.total.try_into().unwrap_or(usize::MAX)
    }

    /// At most `cap` bytes of the output, masked, with a note of how many were left out.
    pub fn text(&self, cap: usize, masker: &Masker) -> String {
        // Where bytes were dropped, the seam lies further from either cut than a secret can reach.
        let bytes: Vec<u8> = self.head.iter().chain(&self.tail).copied().collect();
        let excerpt = |range| String::from_utf8_lossy(&masker.excerpt(&bytes, range)).into_owned();
        if self.size() <= cap {
            return excerpt(0..bytes.len());
        }
        // A replacement character takes three bytes, so binary output gets a third of the room.
        let binary = |end: &[u8]| {
            end.utf8_chunks()
                .filter(|chunk| !chunk.invalid().is_empty())
                .count()
                > 8
        };
        let half = if binary(&bytes) { cap / 6 } else { cap / 2 };
        let starts_char = |at: &usize| bytes.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let head_end = (half.saturating_sub(3)..=half)
            .rev()
            .find(starts_char)
            .unwrap_or(half);
        let tail_start = (bytes.len() - half..=bytes.len())
            .take(4)
            .find(starts_char)
            .unwrap_or(bytes.len() - half);
        let left_out = self.size() - head_end - (bytes.len() - tail_start);
        format!(
            "{}\n[… {left_out} bytes left out …]\n{}",
            excerpt(0..head_end),
            excerpt(tail_start..bytes.len())
        )
    }

    /// The last few lines, for a person.
    pub fn last_lines(&self, masker: &Masker) -> Option<String> {
        let text = self.text(self.keep.saturating_sub(masker.reach()).min(2048), masker);
        let lines: Vec<_> = text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(4)..].join("\n"))
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.total += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(self.keep - self.head.len()));
        self.head.extend(first);
        let last = &rest[rest.len().saturating_sub(self.keep)..];
        self.tail
            .drain(..(self.tail.len() + last.len()).saturating_sub(self.keep));
        self.tail.extend(last);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::Capture;
    use crate::secrets::Masker;

    fn captured(text: &str, cap: usize, masker: &Masker) -> String {
        let mut capture = Capture::new(cap, masker);
        text.as_bytes()
            .chunks(7)
            .for_each(|piece| capture.write_all(piece).unwrap());
        capture.text(cap, masker)
    }

    #[test]
    fn cuts_fall_between_characters_and_are_counted() {
        assert_eq!(
            captured(&"é".repeat(100), 10, &Masker::default()),
            "éé\n[… 192 bytes left out …]\néé"
        );
        assert_eq!(captured("0123456789", 10, &Masker::default()), "0123456789");
    }

    #[test]
    fn no_cut_shows_part_of_a_secret() {
        let masker = Masker::new([("K".to_owned(), "QQQQZZZZQQQQ".to_owned())]);
        for before in 0..90 {
            let text = captured(
                &format!(
                    "{}QQQQZZZZQQQQ{}",
                    ".".repeat(before),
                    ".".repeat(90 - before)
                ),
                40,
                &masker,
            );
            assert!(!text.contains(['Q', 'Z']), "{text}");
        }
    }
}
