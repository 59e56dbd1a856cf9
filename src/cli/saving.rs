//! Which conversation a command carries on, and which logs it writes.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::options::SessionOptions;
use super::rig::Runtime;
use crate::agent::Conversation;
use crate::config::Settings;
use crate::session::{History, Log, Setup, Store};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};

#[derive(Default)]
pub struct Saving {
    /// A session's name, or the path of a log. None if nothing is saved.
    name: Option<String>,
    pub history: History,
    /// The log was given by its path, and may have come from anywhere.
    pub is_foreign: bool,
    session: Option<Log>,
    record_to: Option<PathBuf>,
    recording: Option<Log>,
}

impl Saving {
    /// Opens the session that is carried on. A new one is made only by `begin`, so that a run which
    /// cannot start leaves nothing behind.
    pub fn open(options: &SessionOptions, saves: bool, context: &Context) -> Result<Self> {
        let store = || Store::new(&context.environment);
        let name = if options.latest {
            Some(store()?.latest(&context.environment.cwd)?)
        } else {
            options.session.clone()
        };
        name.as_deref().map_or(Ok(()), Store::check_name)?;
        let existing = name
            .as_deref()
            .and_then(|name| store().ok()?.path(name).ok())
            .filter(|path| path.exists());
        let saves = saves && !options.no_save;
        let (session, history) = existing
            .map(|path| load(&path, saves))
            .transpose()?
            .unwrap_or_default();
        let name = saves.then(|| name.unwrap_or_else(Store::fresh_name));
        Ok(Self {
            name,
            history,
            session,
            record_to: options.record.clone(),
            ..Self::default()
        })
    }

    /// A log that is resumed must be written to, or its calls would be run again by the next `resume`.
    pub fn resume(given: Option<&str>, context: &Context) -> Result<Self> {
        let store = Store::new(&context.environment)?;
        let name = given.map_or_else(
            || store.latest(&context.environment.cwd),
            |given| Ok(given.to_owned()),
        )?;
        let (path, is_foreign) = store.locate(&name)?;
        let (log, history) = Log::open(&path, false)?;
        Ok(Self {
            name: Some(name),
            history,
            is_foreign,
            session: Some(log),
            ..Self::default()
        })
    }

    pub fn earlier(&self) -> Option<&Setup> {
        self.history.setups.last()
    }

    /// Fills what the options leave open from the last run of the session.
    pub fn carry_on(&self, asked: Setup, settings: &Settings, context: &Context) -> Setup {
        match self.earlier() {
            Some(earlier) => {
                asked.continuing(earlier, !self.is_foreign, settings, &context.environment)
            }
            None => asked,
        }
    }

    /// Starts the logs. A session that cannot be saved costs a warning, not the run.
    pub fn begin(
        &mut self,
        rig: &Runtime,
        conversation: &Conversation,
        context: &Context,
    ) -> Result<()> {
        if let Some(path) = self.record_to.take() {
            self.recording = Some(Log::record(&path, conversation)?);
        }
        if let Some(name) = self.name.clone().filter(|_| self.session.is_none()) {
            match Store::new(&context.environment).and_then(|store| store.create(&name)) {
                Ok((log, history)) if history.events.len() == self.history.events.len() => {
                    self.session = Some(log)
                }
                Ok(_) => {
                    return Err(Error::usage(
                        ErrorKind::SessionBusy,
                        format!("another process has just written the session `{name}`"),
                    )
                    .hint("try again"));
                }
                Err(error) if error.kind == ErrorKind::SessionBusy => return Err(error),
                Err(error) => {
                    context.screen.warn(&format!(
                        "this conversation is not saved: {}",
                        error.message
                    ));
                    self.name = None;
                }
            }
        }
        if let Some((log, name)) = self.session.as_ref().zip(self.name.as_ref()) {
            log.begin(self.history.header.as_ref(), &context.environment.cwd)?;
            if !self.is_foreign {
                Store::new(&context.environment)?.note_latest(&context.environment.cwd, name);
            }
        }
        self.history = History::default();
        self.note_setup(rig)
    }

    pub fn note_setup(&self, rig: &Runtime) -> Result<()> {
        let masker = &rig.kit.toolbox.secrets.masker;
        // A log that is meant to travel does not say where it was written.
        let portable = || Setup {
            folder: None,
            ..rig.setup.clone()
        };
        self.recording
            .iter()
            .try_for_each(|log| log.set_up(&portable(), masker))?;
        self.session.iter().try_for_each(|log| {
            log.set_up(
                &if self.is_foreign {
                    portable()
                } else {
                    rig.setup.clone()
                },
                masker,
            )
        })
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What `resume` takes to carry this run on.
    pub fn handle(&self) -> Option<String> {
        self.name.clone().or_else(|| {
            Some(
                Path::new(".")
                    .join(&self.recording.as_ref()?.path)
                    .display()
                    .to_string(),
            )
        })
    }

    /// What is missing from the logs.
    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        let unsaved = self.session.iter().filter_map(Log::failure);
        let unused = self
            .recording
            .iter()
            .filter(|log| log.is_draft())
            .map(|log| log.path.display());
        let unsaved =
            unsaved.map(|cause| format!("the end of this conversation is not saved: {cause}"));
        unsaved.chain(
            unused.map(|path| {
                format!("there was no reply, so {path} still holds its earlier recording")
            }),
        )
    }
}

/// A session that cannot be written is still read. `begin` then says that it is not saved.
fn load(path: &Path, saves: bool) -> Result<(Option<Log>, History)> {
    match saves.then(|| Log::open(path, false)) {
        Some(Ok((log, history))) => Ok((Some(log), history)),
        Some(Err(error)) if error.kind != ErrorKind::File => Err(error),
        _ => Ok((None, History::read(path)?)),
    }
}

impl Sink for Saving {
    fn accept(&self, event: &Event) -> Result<()> {
        self.session
            .iter()
            .chain(&self.recording)
            .try_for_each(|log| log.accept(event))
    }
}
