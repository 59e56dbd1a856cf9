//! What a run has used, and whether it may go on.

use crate::config::Bounds;
use crate::text::count;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Usage;

/// The steps, tokens and money of one run.
pub struct Budget {
    bounds: Bounds,
    pub steps: u32,
    /// As the server counted it.
    pub usage: Usage,
    /// With estimates for the replies that it did not count, so that the limit holds anyway.
    tokens: u64,
}

impl Budget {
    /// A budget of which nothing is spent.
    pub fn new(bounds: Bounds) -> Self {
        Self {
            bounds,
            steps: 0,
            usage: Usage::default(),
            tokens: 0,
        }
    }

    /// Counts one reply. `bytes` is its size with its request's. It fails if there is a limit on
    /// cost, and the cost is not known.
    pub fn spend(&mut self, usage: Option<Usage>, bytes: usize) -> Result<()> {
        let usage = usage.unwrap_or_default();
        self.usage += usage;
        let tokens = if usage.total() > 0 {
            usage.total()
        } else {
            bytes as u64 / 4
        };
        self.tokens = self.tokens.saturating_add(tokens);
        if self.bounds.max_cost.is_some() && usage.cost.is_none() {
            let message = "--max-cost cannot be kept, since this model's cost is not known";
            return Err(Error::usage(ErrorKind::NoPrice, message)
                .hint("add `price = { input = …, output = … }` to its provider in config.toml")
                .hint("or use --max-total-tokens"));
        }
        Ok(())
    }

    /// Fails if a limit has run out.
    pub fn check(&self) -> Result<()> {
        if self.steps >= self.bounds.max_steps() {
            let message = format!(
                "there is no answer after {}",
                count(self.steps as usize, "step")
            );
            return Err(Error::limit(ErrorKind::MaxSteps, message).hint("raise --max-steps"));
        }
        if let Some(limit) = self.bounds.max_total_tokens
            && self.tokens >= limit
        {
            let message = format!("{} tokens are used, and the limit is {limit}", self.tokens);
            return Err(
                Error::limit(ErrorKind::MaxTotalTokens, message).hint("raise --max-total-tokens")
            );
        }
        if let (Some(limit), Some(cost)) = (self.bounds.max_cost, self.usage.cost)
            && cost >= limit
        {
            let message = format!("${cost:.4} is spent, and the limit is ${limit}");
            return Err(Error::limit(ErrorKind::MaxCost, message).hint("raise --max-cost"));
        }
        Ok(())
    }
}
