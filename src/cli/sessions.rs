//! `sessions`: the saved conversations.

use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use clap_complete::ArgValueCandidates;
use serde_json::json;

use super::completions::session_names;
use super::context::Context;
use crate::provider::wire::chat::write_messages;
use crate::session::{History, Store, Summary};
use crate::text::{count, visible};
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::{columns, transcript};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the sessions, newest first
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a conversation, and the commands that wait for approval
    Show {
        /// A session's name, or the path of a log [default: this folder's latest session]
        #[arg(add = ArgValueCandidates::new(session_names))]
        session: Option<String>,
        /// Print an OpenAI messages array
        #[arg(long)]
        json: bool,
    },
    /// Remove sessions by name
    Rm {
        /// The sessions
        #[arg(required = true, add = ArgValueCandidates::new(session_names))]
        sessions: Vec<String>,
    },
    /// Remove old sessions
    #[command(group = ArgGroup::new("which").required(true).multiple(true))]
    Prune {
        /// Those not written for this long, such as 30d
        #[arg(long, value_name = "TIME", group = "which", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// All but the newest N
        #[arg(long, value_name = "N", group = "which")]
        keep: Option<usize>,
        /// Only list what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

impl Options {
    pub fn json(&self) -> bool {
        matches!(
            self.action,
            Action::List { json: true } | Action::Show { json: true, .. }
        )
    }
}

pub fn run(options: Options, context: &Context) -> Result<()> {
    let store = Store::new(&context.environment)?;
    match options.action {
        Action::List { json } => list(&store, json, context),
        Action::Show { session, json } => show(&store, session, json, context),
        Action::Rm { sessions } => {
            sessions
                .iter()
                .try_for_each(|name| store.existing(name).map(drop))?;
            sessions
                .iter()
                .collect::<indexmap::IndexSet<_>>()
                .into_iter()
                .try_for_each(|name| store.remove(name))
        }
        Action::Prune {
            older_than,
            keep,
            dry_run,
        } => {
            let is_old = |written: &std::time::SystemTime| {
                older_than.is_none_or(|limit| written.elapsed().is_ok_and(|age| age >= limit))
            };
            let old = store
                .newest_first()
                .into_iter()
                .skip(keep.unwrap_or(0))
                .filter(|(_, written)| is_old(written));
            if dry_run {
                context.show(
                    &old.map(|(name, _)| visible(&name) + "\n")
                        .collect::<String>(),
                )
            } else {
                prune(&store, old.map(|(name, _)| name), context)
            }
        }
    }
}

fn list(store: &Store, json: bool, context: &Context) -> Result<()> {
    let summaries = store
        .newest_first()
        .into_iter()
        .map(|(name, updated)| store.summary(&name, updated));
    if json {
        return context.show_json(&summaries.collect::<Vec<_>>());
    }
    let row = |summary: Summary| {
        [
            summary.name,
            json!(summary.status)
                .as_str()
                .unwrap_or("unfinished")
                .to_owned(),
            summary.prompt,
        ]
    };
    context.show(&columns(
        &context.screen,
        ["SESSION", "STATUS", "PROMPT"],
        summaries.map(row),
    ))
}

fn show(store: &Store, given: Option<String>, json: bool, context: &Context) -> Result<()> {
    let name = given.map_or_else(|| store.latest(&context.environment.cwd), Ok)?;
    let history = History::read(&store.locate(&name)?.0)?;
    let conversation = history.conversation();
    if json {
        let system = history
            .setups
            .last()
            .and_then(|setup| setup.system.as_deref());
        return context.show_json(&write_messages(system, &conversation.so_far(), None));
    }
    context.show(&transcript(&context.screen, &conversation))
}

/// One that is in use is not old after all.
fn prune(store: &Store, old: impl Iterator<Item = String>, context: &Context) -> Result<()> {
    let mut removed = 0;
    for name in old.filter(|name| Store::check_name(name).is_ok()) {
        match store.remove(&name) {
            Ok(()) => removed += 1,
            Err(Error {
                kind: ErrorKind::SessionBusy,
                ..
            }) => {}
            Err(error) => return Err(error),
        }
    }
    context
        .screen
        .note(&format!("removed {}", count(removed, "session")));
    Ok(())
}
