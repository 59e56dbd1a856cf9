//! Converts a context window in tokens into a request size in bytes.

use crate::types::error::Overflow;

/// A little over the usual quarter, so that the first large request is seldom refused.
const FIRST_TOKENS_PER_BYTE: f64 = 0.3;
/// In a smaller request, the chat template accounts for too many of the tokens.
const MIN_BYTES_TO_CALIBRATE: usize = 4096;
const MAX_REPLY_RESERVE: u64 = 8192;

/// One conversation's estimates of token counts. The model itself tracks the window's real size.
#[derive(Clone, Default)]
pub struct Window {
    /// As the server's counts imply.
    tokens_per_byte: Option<f64>,
    /// The tokens of the request's PDFs, if it has any. No size in bytes predicts them, so they are
    /// whatever the server counted beyond the text.
    pdf_tokens: Option<u64>,
    /// A guess at the window, after the server rejected a request without stating it.
    guess: Option<u64>,
    /// The size of the largest request that the server has taken.
    max_accepted_bytes: usize,
    /// The user has been told how to raise it.
    pub has_hinted: bool,
}

impl Window {
    /// Returns the window in tokens: the smaller of the `stated` one and the guess.
    pub fn tokens(&self, stated: Option<u64>) -> Option<u64> {
        stated.into_iter().chain(self.guess).min()
    }

    pub fn estimate(&self, bytes: usize) -> u64 {
        self.text_tokens(bytes)
            .saturating_add(self.pdf_tokens.unwrap_or(0))
    }

    pub fn set_has_pdf(&mut self, has_pdf: bool) {
        self.pdf_tokens = has_pdf.then_some(self.pdf_tokens.unwrap_or(0));
    }

    /// Returns the tokens that the `stated` window leaves after a request of this size. It is never
    /// less than the usual reserve, since the estimate may be too high.
    pub fn reply_room(&self, stated: Option<u64>, bytes: usize) -> Option<u64> {
        let window = stated?;
        let estimate = self.estimate(bytes);
        let left = window
            .saturating_sub(estimate)
            .saturating_sub(estimate / 32);
        Some(left.max(usual_reserve(window)).max(1))
    }

    /// Returns how many bytes a request may have while leaving room in `window` for the reply.
    pub fn room(&self, window: u64, max_tokens: Option<u64>) -> usize {
        let usual = usual_reserve(window);
        let reserve = max_tokens.map_or(usual, |tokens| tokens.max(usual).min(window / 2));
        let for_text = (window - reserve).saturating_sub(self.pdf_tokens.unwrap_or(0));
        (for_text as f64 / self.rate()) as usize
    }

    /// Corrects the estimate from the server's count for a request of this size.
    pub fn observe(&mut self, bytes: usize, tokens: u64) {
        self.max_accepted_bytes = self.max_accepted_bytes.max(bytes);
        if bytes >= MIN_BYTES_TO_CALIBRATE && tokens > 0 {
            self.calibrate(bytes, tokens);
        }
    }

    /// Adjusts the estimates after a request of this size was too long, so that the next is smaller.
    ///
    /// `stated` is the model's window as it is known after that error.
    pub fn refused(&mut self, bytes: usize, overflow: Overflow, stated: Option<u64>) {
        if let Some(tokens) = overflow.tokens {
            self.calibrate(bytes, tokens);
        }
        if overflow.is_suspected {
            // There is only one try, so it must be well below the refused size, or known to work.
            let accepted = Some(self.max_accepted_bytes).filter(|&accepted| accepted < bytes);
            self.guess = Some(self.estimate(accepted.unwrap_or(0).max(bytes / 2)));
            return;
        }
        if overflow.window.is_some() {
            self.guess = None;
        }
        let estimate = self.estimate(bytes);
        match self.tokens(stated) {
            Some(window) if estimate > window && overflow != Overflow::default() => {}
            // The window is right, so the text is denser than it seemed.
            Some(window)
                if overflow.window.is_some()
                    && overflow.tokens.is_none()
                    && self.pdf_tokens.is_none() =>
            {
                self.tokens_per_byte = Some(1.5 * window as f64 / bytes as f64);
            }
            known => self.guess = Some((estimate * 2 / 3).min(known.unwrap_or(u64::MAX))),
        }
    }

    fn calibrate(&mut self, bytes: usize, tokens: u64) {
        if self.pdf_tokens.is_some() {
            self.pdf_tokens = Some(tokens.saturating_sub(self.text_tokens(bytes)));
        } else {
            self.tokens_per_byte = Some((tokens as f64 / bytes as f64).clamp(0.1, 2.0));
        }
    }

    fn text_tokens(&self, bytes: usize) -> u64 {
        (bytes as f64 * self.rate()).ceil() as u64
    }

    fn rate(&self) -> f64 {
        self.tokens_per_byte.unwrap_or(FIRST_TOKENS_PER_BYTE)
    }
}

fn usual_reserve(window: u64) -> u64 {
    (window / 8).min(MAX_REPLY_RESERVE)
}
