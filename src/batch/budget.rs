//! Bounds on what one run of a whole batch may spend.

use std::cell::Cell;

use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Reply;

/// About how many bytes of text make a token.
const BYTES_A_TOKEN: usize = 4;

/// The most that a run may spend before it begins no more rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub dollars: Option<f64>,
}

/// What a run has spent of its budget, the rows under way included.
#[derive(Default)]
pub struct Spending {
    budget: Budget,
    tokens: Cell<u64>,
    dollars: Cell<f64>,
}

impl Spending {
    /// Starts with nothing spent.
    pub fn new(budget: Budget) -> Self {
        Self {
            budget,
            ..Self::default()
        }
    }

    /// Counts a reply in the conversation that began with `prompt`. It is an error if there is a
    /// budget in dollars and the reply has no cost.
    pub fn add(&self, reply: &Reply, prompt: &str) -> Result<()> {
        let usage = reply.usage.unwrap_or_default();
        let mut tokens = usage.total();
        if tokens == 0 {
            // The budget must hold even where a server does not count.
            tokens = (prompt.len() + reply.message.text.len()).div_ceil(BYTES_A_TOKEN) as u64;
        }
        self.tokens.set(self.tokens.get().saturating_add(tokens));
        match usage.cost {
            Some(cost) => self.dollars.set(self.dollars.get() + cost),
            None if self.budget.dollars.is_some() => {
                let message = "--budget-cost needs the cost of each reply, and none is known";
                return Err(Error::usage(ErrorKind::NoPrice, message)
                    .hint("set `price` in the provider's table, or use --budget-tokens"));
            }
            None => {}
        }
        Ok(())
    }

    /// Fails if nothing is left for another row.
    pub fn check(&self) -> Result<()> {
        let tokens = self.tokens.get();
        if let Some(limit) = self.budget.tokens
            && tokens >= limit
        {
            let message = format!("{tokens} tokens are used, and the batch's budget is {limit}");
            return Err(Error::limit(ErrorKind::MaxTotalTokens, message)
                .hint("raise --budget-tokens; with --output, another run carries on"));
        }
        let dollars = self.dollars.get();
        if let Some(limit) = self.budget.dollars
            && dollars >= limit
        {
            let message = format!("${dollars:.4} is spent, and the batch's budget is ${limit}");
            return Err(Error::limit(ErrorKind::MaxCost, message)
                .hint("raise --budget-cost; with --output, another run carries on"));
        }
        Ok(())
    }
}
