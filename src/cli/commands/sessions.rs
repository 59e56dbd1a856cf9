//! `sessions`: the saved conversations.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use crate::cli::args::{SessionsAction, SessionsArgs};
use crate::cli::context::Context;
use crate::import::session::test_of;
use crate::provider::wire::chat::write_messages;
use crate::session::{LogContents, Store, Summary};
use crate::text::{count, visible};
use crate::types::error::{ErrorKind, Result};
use crate::ui::{TranscriptPage, session_table};

pub fn run(args: SessionsArgs, context: &Context) -> Result<()> {
    let store = Store::new(&context.environment)?;
    match args.action {
        SessionsAction::List { paths, json } => list(&store, &paths, json, context),
        SessionsAction::Show {
            session,
            full,
            markdown,
            json,
            test,
        } => {
            let found = store.locate(session.as_deref(), &context.environment.cwd)?;
            let log = LogContents::read(&found.path)?;
            if let Some(skipped) = log.skipped(&found.path) {
                context.screen.warn(&visible(&skipped));
            }
            if test {
                return show_test(&found.path, &log, context);
            }
            if json {
                return show_messages(&log, context);
            }
            let page = TranscriptPage::new(&context.screen, full, markdown).render(&log);
            context.show(&context.screen.for_log(&page))
        }
        SessionsAction::Rm { sessions } => remove(&store, &sessions, context),
        SessionsAction::Prune {
            older_than,
            keep,
            dry_run,
        } => {
            let mut old = Vec::new();
            for entry in store.newest_first().into_iter().skip(keep.unwrap_or(0)) {
                let age = entry.updated.elapsed().unwrap_or_default();
                if older_than.is_none_or(|limit| age >= limit) {
                    old.push(entry.name);
                }
            }
            if dry_run {
                let names: String = old.iter().map(|name| visible(name) + "\n").collect();
                return context.show(&names);
            }
            prune(&store, &old, context)
        }
    }
}

fn list(store: &Store, paths: &[PathBuf], json: bool, context: &Context) -> Result<()> {
    let summaries = if paths.is_empty() {
        store.summaries()
    } else {
        Summary::of_paths(paths)?
    };
    for skipped in summaries.iter().filter_map(|it| it.skipped.as_ref()) {
        context.screen.warn(&visible(skipped));
    }
    if json {
        return context.show_json(&summaries);
    }
    let table = session_table(&context.screen, &summaries, &context.environment);
    context.show(&context.screen.for_log(&table))
}

fn show_test(path: &Path, log: &LogContents, context: &Context) -> Result<()> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    super::import::show(&test_of(&name, log)?, context)
}

fn show_messages(log: &LogContents, context: &Context) -> Result<()> {
    let system = log
        .setups
        .last()
        .and_then(|setup| setup.config.system.as_deref());
    context.show_json(&write_messages(
        system,
        &log.conversation().messages_so_far(),
        None,
    ))
}

/// Removes all of the sessions, or none if a name is wrong.
fn remove(store: &Store, names: &[String], context: &Context) -> Result<()> {
    let names: IndexSet<_> = names.iter().collect();
    for name in &names {
        store.existing(name)?;
    }
    for name in names {
        store.remove(name, &context.environment)?;
    }
    Ok(())
}

fn prune(store: &Store, old: &[String], context: &Context) -> Result<()> {
    let mut removed = 0;
    for name in old.iter().filter(|name| Store::check_name(name).is_ok()) {
        match store.remove(name, &context.environment) {
            Ok(()) => removed += 1,
            // One that is in use is not old after all.
            Err(error) if error.kind == ErrorKind::SessionBusy => {}
            Err(error) => return Err(error),
        }
    }
    context
        .screen
        .info(&format!("removed {}", count(removed, "session")));
    Ok(())
}
