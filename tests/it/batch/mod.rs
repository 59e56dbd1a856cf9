//! `batch`: its input, its limits, its reruns and its table.

mod fixtures;
mod input;
mod reruns;
mod running;
mod seeded;
mod shards;
mod stored;
mod table;
