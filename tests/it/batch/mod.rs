//! `batch`: its input, its limits, its reruns and its table.

mod fixtures;
mod input;
mod pipelines;
mod plans;
mod reruns;
mod running;
mod seeded;
mod shards;
mod sheets;
mod soak;
mod stored;
mod table;
