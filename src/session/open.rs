//! A conversation that a command continues, with the logs that it writes.

use std::path::{Path, PathBuf};

use super::claims::Claims;
use super::contents::LogContents;
use super::copy::copied_events;
use super::follow::RecordingMark;
use super::log::Log;
use super::logs::Logs;
use super::record::Record;
use super::setup::{Earlier, Inherit, Setup};
use super::store::Store;
use super::waiting;
use crate::agent::{Agent, Conversation, Decisions, Turn};
use crate::config::Environment;
use crate::secrets::Masker;
use crate::text::{program, shell_word};
use crate::tool::output::OutputCache;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Event, Report, Sink};
use crate::types::message::{Message, Usage};

/// Which conversation to continue.
#[derive(Clone)]
pub enum SessionChoice {
    New,
    /// The working folder's latest.
    Latest,
    /// The one of this name, which need not exist yet.
    Named(String),
    /// A new one, which begins as a copy of the session or log `from`.
    Copy {
        from: String,
        name: Option<String>,
    },
}

/// Whether a session's log is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Saving {
    On,
    Off,
}

/// A conversation and its logs.
#[derive(Default)]
pub struct Session {
    pub conversation: Conversation,
    /// It is a test's, so `resume` is not suggested: that would run the tools that were mocked.
    pub is_test: bool,
    /// A session's name, or the path of a log. None if nothing is saved.
    name: Option<String>,
    /// What the log held when it was opened. It is let go once the run begins.
    contents: LogContents,
    /// The log was given by its path, and may have come from anywhere.
    is_untrusted: bool,
    /// What a new session begins with. It is logged once the run begins.
    copied: Vec<Event>,
    record_to: Option<PathBuf>,
    logs: Logs,
}

impl Session {
    /// Opens the conversation that is chosen. A new log is made only by `begin`, so that a run
    /// which cannot start leaves nothing behind.
    pub fn open(
        choice: &SessionChoice,
        saving: Saving,
        record_to: Option<PathBuf>,
        environment: &Environment,
    ) -> Result<Self> {
        let name = match choice {
            SessionChoice::New => None,
            SessionChoice::Latest => Some(Store::new(environment)?.latest(&environment.cwd)?),
            SessionChoice::Named(name) => Some(name.clone()),
            SessionChoice::Copy { name, .. } => name.clone(),
        };
        let mut session = Self {
            record_to,
            ..Self::default()
        };
        if let Some(name) = &name {
            Store::check_name(name)?;
            if let Ok(path) = Store::new(environment).and_then(|store| store.path(name))
                && path.exists()
            {
                match session.load(&path, saving) {
                    // One that cannot be written is still read; `begin` says that it is not saved.
                    Err(error) if error.kind == ErrorKind::File => {
                        session.load(&path, Saving::Off)?
                    }
                    loaded => loaded?,
                }
            }
        }
        if let SessionChoice::Copy { from, .. } = choice {
            session.copy_from(from, environment)?;
        }
        if saving == Saving::On {
            session.name = Some(name.unwrap_or_else(Store::fresh_name));
        }
        Ok(session)
    }

    /// Opens a log to resume its run: the one that is `given` by name or path, or else the
    /// working folder's latest. It must be writable, or the next `resume` would repeat its calls.
    pub fn resume(given: Option<&str>, saving: Saving, environment: &Environment) -> Result<Self> {
        let found = Store::new(environment)?.locate(given, &environment.cwd)?;
        let mut session = Self {
            is_untrusted: found.is_untrusted,
            name: (saving == Saving::On).then_some(found.name),
            ..Self::default()
        };
        session.load(&found.path, saving)?;
        if session.contents.refused_question().is_some() {
            return Ok(session);
        }
        if session.contents.setups.is_empty() || session.conversation.messages().is_empty() {
            let message = "this log holds no question to resume";
            return Err(Error::usage(ErrorKind::NoSession, message)
                .hint(format!("start again with `{} ask`", program())));
        }
        if session.contents.was_undone_or_compacted() {
            // The answer that the conversation now ends in is not that of its last question.
            let message = "the last question of this session was taken back or summed up";
            return Err(Error::usage(ErrorKind::NoSession, message)
                .hint(format!("ask again with `{} ask --continue`", program())));
        }
        Ok(session)
    }

    /// Goes on with the last run's `--record` file, if it had one. A log from elsewhere cannot name
    /// a file to write.
    pub fn follow_recording(&mut self, environment: &Environment) -> Result<()> {
        let LogContents { setups, events, .. } = &self.contents;
        if !self.is_untrusted
            && let Some(session) = &self.logs.session
            && let Some(mark) = setups.last().and_then(|setup| setup.recording.as_ref())
        {
            self.logs.recording = Some(mark.reopen(session, events, &environment.cwd)?);
        }
        Ok(())
    }

    /// Returns what `resume` must ask again, since a provider refused it.
    pub fn refused_question(&self) -> Option<Message> {
        self.contents.refused_question().cloned()
    }

    fn copy_from(&mut self, from: &str, environment: &Environment) -> Result<()> {
        if !self.contents.events.is_empty() {
            let message = "--from starts a new session, and --session names one that exists";
            return Err(
                Error::usage(ErrorKind::InvalidSession, message).hint("choose another name")
            );
        }
        let found = Store::new(environment)?.locate(Some(from), &environment.cwd)?;
        self.copied = copied_events(LogContents::read(&found.path)?, found.is_untrusted);
        self.conversation.kept_outputs.cache = OutputCache::for_log(&found.path, environment);
        for event in &self.copied {
            self.conversation.apply(event.clone());
        }
        Ok(())
    }

    fn load(&mut self, path: &Path, saving: Saving) -> Result<()> {
        if saving == Saving::On {
            let (log, contents) = Log::open(path)?;
            self.logs.session = Some(log);
            self.contents = contents;
        } else {
            self.contents = LogContents::read(path)?;
        }
        self.conversation = self.contents.conversation();
        Ok(())
    }

    /// Returns the last run of the session, if it has had one.
    pub fn earlier(&self, inherit: Inherit) -> Option<Earlier> {
        Some(Earlier {
            setup: self.contents.setups.last()?.clone(),
            is_own: !self.is_untrusted,
            inherit,
        })
    }

    /// Returns whether its last run ended with an answer.
    pub fn has_finished(&self) -> bool {
        let last = self.contents.events.last();
        matches!(last, Some(Event::End(report)) if report.status == Status::Ok)
            && self.conversation.last_answer().is_some()
    }

    /// Returns what the session had used when it was opened.
    pub fn earlier_usage(&self) -> Usage {
        self.contents.usage()
    }

    /// Returns the folder in which the waiting calls were reviewed, if it is not `cwd`.
    pub fn other_folder(&self, cwd: &Path) -> Result<Option<PathBuf>> {
        if self.is_untrusted {
            return Ok(None);
        }
        let LogContents { setups, header, .. } = &self.contents;
        let exact = setups.last().and_then(|setup| setup.folder.clone());
        // Format 1 has only an approximation of a folder that is not UTF-8.
        let approximate = header.as_ref().and_then(|header| header.folder.as_deref());
        let folder = match (exact, approximate) {
            (Some(folder), _) => folder,
            (None, Some(folder)) if folder != cwd.to_string_lossy() => folder.into(),
            (None, _) => return Ok(None),
        };
        if !folder.is_dir() {
            let hint = format!(
                "to carry on here, give the log's path from `{} sessions list --json`",
                program()
            );
            return Err(Error::file("return to", &folder, "it is not there").hint(hint));
        }
        Ok((folder != cwd).then_some(folder))
    }

    /// Checks `decisions` against the calls that wait, and gives them to the conversation with the
    /// approvals of an earlier `resume`.
    pub fn decide(&mut self, decisions: Decisions, environment: &Environment) -> Result<()> {
        let claims = Claims::new(environment);
        self.conversation.decisions =
            waiting::reconcile(&mut self.conversation, decisions, claims.as_ref())?;
        Ok(())
    }

    /// Starts the logs. If the session cannot be saved, this returns a warning and the run goes on.
    pub fn begin(&mut self, setup: &Setup, environment: &Environment) -> Result<Option<String>> {
        let contents = std::mem::take(&mut self.contents);
        if let Some(path) = self.record_to.take() {
            self.logs.recording = Some(Log::record(&path, &contents.events)?);
        }
        let warning = self.create_log(&contents, environment)?;
        if let (Some(log), Some(name)) = (&self.logs.session, &self.name) {
            log.begin(&contents, &environment.cwd)?;
            let cache = OutputCache::for_log(&log.path, environment);
            self.conversation.kept_outputs.move_to(cache);
            if !self.is_untrusted {
                Store::new(environment)?.note_latest(&environment.cwd, name);
            }
        }
        // Even unsaved, a run may start a call that a log has as waiting.
        if self.logs.all().next().is_some() || self.conversation.waiting().next().is_some() {
            self.logs.claims = Claims::new(environment);
        }
        self.note_setup(setup)?;
        for event in std::mem::take(&mut self.copied) {
            self.logs.accept(&event)?;
        }
        Ok(warning)
    }

    fn create_log(
        &mut self,
        contents: &LogContents,
        environment: &Environment,
    ) -> Result<Option<String>> {
        let (Some(name), None) = (&self.name, &self.logs.session) else {
            return Ok(None);
        };
        match Store::new(environment).and_then(|store| store.create(name)) {
            Ok((log, found)) if found.events.len() == contents.events.len() => {
                self.logs.session = Some(log);
                Ok(None)
            }
            Ok(_) => {
                let message = format!("another process has just written the session `{name}`");
                Err(Error::usage(ErrorKind::SessionBusy, message).hint("try again"))
            }
            Err(error) if error.kind == ErrorKind::SessionBusy => Err(error),
            Err(error) => {
                self.name = None;
                Ok(Some(format!(
                    "this conversation is not saved: {}",
                    error.message
                )))
            }
        }
    }

    pub fn note_setup(&self, setup: &Setup) -> Result<()> {
        let record = |setup: Setup| Record::Setup(Box::new(setup.into()));
        // A log that is meant to travel does not say where it was written.
        let portable = || Setup {
            folder: None,
            recording: None,
            ..setup.clone()
        };
        if let Some(log) = &self.logs.recording {
            let mut shared = portable();
            if let Some(system) = &mut shared.config.system {
                Masker::of_shapes(system).apply(system);
            }
            log.write(&record(shared))?;
        }
        if let Some(log) = &self.logs.session {
            log.write(&record(if self.is_untrusted {
                portable()
            } else {
                Setup {
                    recording: self.logs.recording.as_ref().and_then(RecordingMark::of),
                    ..setup.clone()
                }
            }))?;
        }
        Ok(())
    }

    /// Logs an event that is no part of a run, such as `/undo`, and applies it.
    pub fn record(&mut self, event: Event) -> Result<()> {
        self.logs.accept(&event)?;
        self.conversation.apply(event);
        Ok(())
    }

    /// Runs the loop once, and gives each event to the logs and then to `views`.
    pub async fn run_turn(
        &mut self,
        agent: Agent<'_>,
        input: Vec<Message>,
        views: &[&dyn Sink],
        cancellation: &Cancellation,
    ) -> (Report, Result<()>) {
        let mut conversation = std::mem::take(&mut self.conversation);
        let turn = Turn {
            input,
            session: self.name.clone(),
            sinks: [&[&self.logs as &dyn Sink], views].concat(),
            cancellation,
            add_hints: &|conversation, error| self.add_hints(conversation, error),
        };
        let ended = agent.run(&mut conversation, turn).await;
        self.conversation = conversation;
        ended
    }

    fn add_hints(&self, conversation: &Conversation, error: &mut Error) {
        if error.status != Status::NeedsApproval {
            return;
        }
        if let Some(claims) = &self.logs.claims {
            let kept = waiting::keep_approvals(conversation, &conversation.decisions, claims);
            if !kept.is_empty() {
                let ids = kept.join(",");
                let hint = format!("approved, and waiting for the rest of the step: {ids}");
                error.hints.push(hint);
            }
        }
        error.hints.extend(self.resume_hint(conversation));
    }

    /// Returns the command that runs the waiting calls, and no later one.
    fn resume_hint(&self, conversation: &Conversation) -> Option<String> {
        if self.is_test || self.logs.all().any(|log| log.failure().is_some()) {
            return None;
        }
        let recording = || Some(Path::new(".").join(&self.logs.recording.as_ref()?.path));
        let log = self
            .name
            .clone()
            .or_else(|| Some(recording()?.display().to_string()))?;
        let mut ids: Vec<_> = conversation
            .waiting()
            .map(|open| open.asked.id.as_str())
            .collect();
        ids.extend(
            conversation
                .waiting_verification()
                .map(|call| call.id.as_str()),
        );
        if ids.is_empty() {
            return None;
        }
        Some(format!(
            "to run just these calls: {} resume {} --approve {}",
            program(),
            shell_word(&log),
            shell_word(&ids.join(","))
        ))
    }

    /// Describes why each incomplete log could not be written.
    pub fn write_failures(&self) -> Vec<String> {
        let mut write_failures = Vec::new();
        if let Some(cause) = self.logs.session.as_ref().and_then(Log::failure) {
            write_failures.push(format!(
                "the end of this conversation is not saved: {cause}"
            ));
        }
        if let Some(log) = self.logs.recording.as_ref().filter(|log| log.is_draft()) {
            let path = log.path.display();
            write_failures.push(format!(
                "there was no reply, so {path} still holds its earlier recording"
            ));
        }
        write_failures
    }
}
