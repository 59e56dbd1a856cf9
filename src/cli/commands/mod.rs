//! One short file for each command. Each gets its run from `runtime`.

mod ask;
mod batch;
mod chat;
mod check;
mod completions;
mod dispatch;
mod import;
mod manual;
mod models;
mod project;
mod resume;
mod run;
mod serve;
mod sessions;
mod test;
mod tools;
mod turn;

pub use self::completions::answer_the_shell;
pub use self::dispatch::dispatch;
