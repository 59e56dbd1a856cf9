//! Many seeded runs, each checked against what must always hold.

mod approval;
mod oracle;
mod seeds;
mod streams;
