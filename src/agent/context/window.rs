//! Turns a window in tokens into room in bytes, and learns from what the server says.

use crate::types::error::Overflow;

/// A little over the usual quarter, so that the first large request is seldom refused.
const FIRST_TOKENS_PER_BYTE: f64 = 0.3;
/// Templates swamp the count of a smaller request.
const SMALLEST_TELLING_REQUEST: usize = 4096;
const LARGEST_REPLY_RESERVE: u64 = 8192;

/// What is known of the model's window, and of how text turns into its tokens.
#[derive(Clone, Default)]
pub struct Window {
    /// As the server's counts imply.
    tokens_per_byte: Option<f64>,
    /// What refusals have revealed, or have made us guess.
    learnt: Option<u64>,
    /// The user has been told how to raise it.
    pub has_hinted: bool,
}

impl Window {
    /// The window in tokens: the smaller of what is `stated` and what was learnt.
    pub fn tokens(&self, stated: Option<u64>) -> Option<u64> {
        stated.into_iter().chain(self.learnt).min()
    }

    /// The tokens that a request of this size is expected to have.
    pub fn estimate(&self, bytes: usize) -> u64 {
        (bytes as f64 * self.rate()).ceil() as u64
    }

    /// How many bytes a request may have, and leave room in `window` for the reply.
    pub fn room(&self, window: u64, max_tokens: Option<u64>) -> usize {
        let usual = (window / 8).min(LARGEST_REPLY_RESERVE);
        let reserve = max_tokens.map_or(usual, |tokens| tokens.max(usual).min(window / 2));
        ((window - reserve) as f64 / self.rate()) as usize
    }

    /// Corrects the estimate from the server's count for a request of this size.
    pub fn observe(&mut self, bytes: usize, tokens: u64) {
        if bytes >= SMALLEST_TELLING_REQUEST && tokens > 0 {
            self.tokens_per_byte = Some((tokens as f64 / bytes as f64).clamp(0.1, 2.0));
        }
    }

    /// Learns from the refusal of a request of this size, so that the next one is smaller.
    pub fn refused(&mut self, bytes: usize, overflow: Overflow, stated: Option<u64>) {
        if let Some(tokens) = overflow.tokens {
            self.tokens_per_byte = Some((tokens as f64 / bytes as f64).clamp(0.1, 2.0));
        }
        if let Some(window) = overflow.window {
            self.learnt = Some(window);
        }
        let estimate = self.estimate(bytes);
        match self.tokens(stated) {
            Some(window) if estimate > window && overflow != Overflow::default() => {}
            // The window is right, so the text is denser than it seemed.
            Some(window) if overflow.window.is_some() && overflow.tokens.is_none() => {
                self.tokens_per_byte = Some(1.5 * window as f64 / bytes as f64);
            }
            known => self.learnt = Some((estimate * 2 / 3).min(known.unwrap_or(u64::MAX))),
        }
    }

    fn rate(&self) -> f64 {
        self.tokens_per_byte.unwrap_or(FIRST_TOKENS_PER_BYTE)
    }
}
