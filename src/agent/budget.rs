//! Counts the tokens and money that a run or a batch has spent, against its limits.

use std::cell::RefCell;

use crate::config::Bounds;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::Usage;

/// Limits on tokens and money, and what has been spent of them.
#[derive(Clone, Copy)]
pub struct Budget {
    tokens: Limit<u64>,
    cost: Limit<f64>,
    /// As the server counted it.
    pub usage: Usage,
    /// With estimates for the replies that it did not count, so that the limit holds anyway.
    spent_tokens: u64,
}

#[derive(Clone, Copy)]
struct Limit<T> {
    max: Option<T>,
    /// The option that sets it.
    option: &'static str,
}

impl Budget {
    pub fn for_run(bounds: &Bounds) -> Self {
        Self::new(
            Limit {
                max: bounds.max_total_tokens,
                option: "--max-total-tokens",
            },
            Limit {
                max: bounds.max_cost,
                option: "--max-cost",
            },
        )
    }

    /// Creates the budget that many runs share. `max_cost` is in dollars.
    pub fn for_batch(max_tokens: Option<u64>, max_cost: Option<f64>) -> Self {
        Self::new(
            Limit {
                max: max_tokens,
                option: "--budget-tokens",
            },
            Limit {
                max: max_cost,
                option: "--budget-cost",
            },
        )
    }

    fn new(tokens: Limit<u64>, cost: Limit<f64>) -> Self {
        Self {
            tokens,
            cost,
            usage: Usage::default(),
            spent_tokens: 0,
        }
    }

    /// Counts one reply, which took `tokens` with its request. Fails if there is a limit on cost,
    /// and the cost is not known.
    pub fn spend(&mut self, usage: Option<Usage>, tokens: u64) -> Result<()> {
        let usage = usage.unwrap_or_default();
        self.usage += usage;
        self.spent_tokens = self.spent_tokens.saturating_add(tokens);
        if self.cost.max.is_some() && usage.cost.is_none() {
            let message = format!(
                "{} cannot be kept, since this model's cost is not known",
                self.cost.option
            );
            return Err(Error::usage(ErrorKind::NoPrice, message)
                .hint("add `price = { input = …, output = … }` to its provider in config.toml")
                .hint(format!("or use {}", self.tokens.option)));
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        if let Some(max) = self.tokens.max
            && self.spent_tokens >= max
        {
            let message = format!(
                "{} tokens are used, and the limit is {max}",
                self.spent_tokens
            );
            return Err(Error::limit(ErrorKind::MaxTotalTokens, message)
                .hint(format!("raise {}", self.tokens.option)));
        }
        if let (Some(max), Some(cost)) = (self.cost.max, self.usage.cost)
            && cost >= max
        {
            let message = format!("${cost:.4} is spent, and the limit is ${max}");
            return Err(Error::limit(ErrorKind::MaxCost, message)
                .hint(format!("raise {}", self.cost.option)));
        }
        Ok(())
    }
}

/// A budget that many runs share counts each one's replies.
impl Sink for RefCell<Budget> {
    fn accept(&self, event: &Event) -> Result<()> {
        match event {
            Event::Reply { reply, tokens, .. } => self.borrow_mut().spend(reply.usage, *tokens),
            _ => Ok(()),
        }
    }
}
