//! Reads and checks a call, before anyone decides on it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use super::approval::{Outline, Subject};
use super::arguments::accept;
use super::backend::{Preview, variable_details};
use super::errors::changed_since_shown;
use super::feedback;
use super::files::FileWrite;
use super::output::notes;
use super::paths::{self, Paths, ResolvedPath};
use super::toolbox::{Tool, Toolbox};
use crate::config::tools::{Builtin, Signature};
use crate::secrets::{Masker, Secrets, find_mask};
use crate::types::arguments::{Arguments, Json};
use crate::types::call::{Call, CallPreview, DecidedBy, Detail};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::ToolCall;

/// A call that has been checked, and has not run.
pub struct PreparedCall {
    pub call: Call,
    /// A decision that has been made already. It answers a question, but never overrides `deny`.
    pub ruling: Option<Ruling>,
    /// An error is what the model is told.
    pub(super) valid: Result<ValidCall, String>,
}

/// Someone's decision on one call.
#[derive(Clone, Debug)]
pub enum Ruling {
    Approved(DecidedBy),
    Declined {
        by: DecidedBy,
        reason: Option<String>,
    },
}

/// A tool, with arguments that it can take.
pub(super) struct ValidCall {
    pub tool: Rc<Tool>,
    pub arguments: Arguments,
    pub paths: Paths,
    /// A person changed the arguments.
    pub is_edited: bool,
}

impl ValidCall {
    /// Checks `arguments` for `tool`. An error says what is wrong with them.
    pub fn new(tool: &Rc<Tool>, arguments: &str, secrets: &Secrets) -> Result<Self, String> {
        let arguments = accept(&tool.signature, arguments, &secrets.masker)?;
        // Serialized again, so that no escape can hide a mask.
        let text = arguments.json().value().to_string();
        if let Some(mask) = find_mask(&text) {
            return Err(feedback::holds_mask(mask));
        }
        if let Some(note) = notes::find(&text) {
            return Err(feedback::holds_note(note));
        }
        let call = Self {
            paths: paths::resolve_all(&tool.signature, &arguments, &tool.cwd)?,
            tool: tool.clone(),
            arguments,
            is_edited: false,
        };
        // Its diff may show an environment file before it runs.
        call.learn_secrets(secrets);
        Ok(call)
    }

    /// Adds the secrets in the environment files that its paths name to those that are masked.
    pub fn learn_secrets(&self, secrets: &Secrets) {
        for path in self.paths.values().flatten() {
            secrets.learn_file(&path.absolute);
            if let Some(link) = &path.link {
                secrets.learn_file(&link.absolute);
            }
        }
    }

    /// Fails if the user has not given its tool something that it needs, such as a variable.
    pub fn check_ready(&self, secrets: &Secrets) -> Result<()> {
        self.tool.backend.check_ready(secrets).map_err(|mut error| {
            error.message = format!("`{}` cannot run: {}", self.tool.name(), error.message);
            error
        })
    }

    /// Returns the call with each long argument set apart, for a person. Returns None if it has
    /// none.
    pub fn outline(&self, diffed_inputs: &[String], secrets: &Secrets) -> Option<Outline> {
        let mut marked = self.arguments.clone();
        let mut blocks = Vec::new();
        for (name, value) in &mut marked.0 {
            if let Some(text) = value.string()
                && (text.trim_end_matches('\n').contains('\n') || diffed_inputs.contains(name))
            {
                blocks.push(Detail::new(name, secrets.review_masker.masked(&text)));
                *value = Json::of(&format!("{{{{{name}}}}}").into());
            }
        }
        if blocks.is_empty() {
            return None;
        }
        let mut preview = self.preview(&marked, secrets).ok()?;
        // A built-in's detail that is one of the blocks would only repeat its name.
        preview
            .details
            .retain(|detail| detail.value != format!("{{{{{}}}}}", detail.name));
        Some(Outline {
            command: preview.command,
            details: preview.details,
            blocks,
        })
    }

    /// Describes what would run with these arguments, with the variables that it would use.
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        let backend = &self.tool.backend;
        let mut preview = backend.preview(arguments, secrets)?;
        preview
            .details
            .extend(variable_details(backend.target_variables(), secrets));
        Ok(preview)
    }

    /// Returns the file that it writes, if its tool is known to write one.
    pub fn written_path(&self) -> Option<&ResolvedPath> {
        let input = match &self.tool.diff {
            Some(diff) => &diff.file,
            None if self.tool.writes_files() => "path",
            None => return None,
        };
        self.paths.get(input)?.first()
    }

    /// Lists the inputs whose text goes into that file.
    pub fn written_inputs(&self) -> Vec<String> {
        match &self.tool.diff {
            Some(diff) => vec![diff.content.clone()],
            None => vec!["old".into(), "new".into()],
        }
    }

    /// Works out what it would now do to that file. An error says why it cannot be done.
    pub fn file_write(&self) -> Option<Result<FileWrite, String>> {
        let path = self.written_path()?;
        Some(match &self.tool.diff {
            Some(diff) => FileWrite::of_text(path, &self.arguments.get(&diff.content)?.string()?),
            None => FileWrite::of_edit(path, &self.arguments),
        })
    }

    /// Returns the arguments to run with. A command that replaces a file is given its text with the
    /// line endings and the byte-order mark that the file has. An error is a message for the model.
    pub fn arguments_to_run(&self) -> Result<Cow<'_, Arguments>, String> {
        let mut arguments = Cow::Borrowed(&self.arguments);
        if let (Some(diff), None) = (&self.tool.diff, self.tool.builtin)
            && let Some(Ok(write)) = self.file_write()
        {
            let text = String::from_utf8(write.after.to_bytes())
                .map_err(|_| format!("{} is UTF-16, which this tool cannot write", write.name))?;
            arguments.to_mut().0[&diff.content] = Json::of(&text.into());
        }
        Ok(arguments)
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject {
            tool: self.tool.name(),
            limits: &self.tool.limits,
            arguments: &self.arguments,
            paths: &self.paths,
            cwd: &self.tool.cwd,
            walked_input: self.tool.builtin.and_then(Builtin::walked_input),
            written: self.written_path(),
            command_inputs: self
                .tool
                .builtin
                .is_none()
                .then_some(&self.tool.signature.inputs),
        }
    }

    /// Says where each path that goes through a link leads.
    fn link_details(&self, masker: &Masker) -> Vec<Detail> {
        let mut details = Vec::new();
        for path in self
            .arguments
            .0
            .keys()
            .filter_map(|name| self.paths.get(name))
            .flatten()
        {
            if let Some(link) = &path.link {
                let text = format!("{} leads to {}", link.relative, path.relative);
                details.push(Detail::new(Detail::LINK, masker.masked(&text)));
            }
        }
        details
    }
}

/// Validates the arguments of a task as a tool's are. Its paths must lie inside `folder`.
pub fn accept_within(
    signature: &Signature,
    arguments: &str,
    folder: &Path,
    masker: &Masker,
) -> Result<Arguments, String> {
    let arguments = accept(signature, arguments, masker)?;
    paths::resolve_all(signature, &arguments, folder)?;
    Ok(arguments)
}

/// Checks `arguments` for `tool`, and puts into `call` what would run.
fn validate(
    call: &mut Call,
    tool: &Rc<Tool>,
    arguments: &str,
    secrets: &Secrets,
) -> Result<ValidCall, String> {
    let valid = ValidCall::new(tool, arguments, secrets)?;
    let Preview {
        command,
        details,
        fingerprint,
    } = valid.preview(&valid.arguments, secrets)?;
    call.preview = CallPreview {
        command: Some(command),
        details,
        fingerprint: Some(fingerprint),
        lists_variables: true,
        lists_links: true,
    };
    call.preview
        .details
        .extend(valid.link_details(&secrets.review_masker));
    if let Some(Ok(write)) = valid.file_write() {
        call.preview.details.push(write.as_detail(secrets));
    }
    Ok(valid)
}

/// Makes an `$ATLAS_CALL_ID`. Every API takes a version 4 UUID as an idempotency key.
fn fresh_key() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Fails if a path of a call leads elsewhere than was shown.
pub fn check_same_links(shown: &Call, now: &Call) -> Result<()> {
    let links = |call: &Call| Vec::from_iter(call.details(Detail::LINK)).join(", ");
    let (before, after) = (links(shown), links(now));
    if before == after || !shown.preview.lists_links {
        return Ok(());
    }
    let message = format!(
        "a link in a path of `{}` has moved since the call was shown",
        shown.name
    );
    Err(changed_since_shown(message, [&before, &after], "no link"))
}

impl PreparedCall {
    /// Checks a model's call. What is wrong with it is returned to the model, and is not an error.
    /// `key` is the `$ATLAS_CALL_ID` that a conversation has given it, if any.
    pub fn new(asked: &ToolCall, key: Option<&str>, toolbox: &Toolbox) -> Result<Self> {
        let secrets = &toolbox.secrets;
        let asked = &*toolbox.unwrap_call(asked);
        let mut call = Call::pending(asked, &secrets.review_masker);
        let Some(tool) = toolbox.callable(&asked.name) else {
            let told = toolbox.unknown_tool(&asked.name);
            return Ok(Self {
                call,
                ruling: None,
                valid: Err(told),
            });
        };
        tool.check_schema()?;
        let valid = validate(&mut call, tool, &asked.arguments, secrets).map_err(|problem| {
            let is_unparsed = Arguments::parse(&asked.arguments).is_err();
            let unparsed = is_unparsed.then_some(asked.arguments.as_str());
            feedback::invalid(&problem, unparsed, &secrets.masker)
        });
        if valid.is_ok() {
            call.key = Some(key.map_or_else(fresh_key, str::to_owned));
        }
        Ok(Self {
            call,
            ruling: None,
            valid,
        })
    }

    /// Checks a call that the user named. A mistake in it is the user's, and so an error.
    pub fn named(tool: &Rc<Tool>, arguments: &str, secrets: &Secrets) -> Result<Self> {
        tool.check_schema()?;
        let asked = ToolCall {
            id: ToolCall::fresh_id(),
            name: tool.name().to_owned(),
            arguments: arguments.to_owned(),
            extra_content: None,
        };
        let mut call = Call::pending(&asked, &secrets.review_masker);
        let valid = validate(&mut call, tool, arguments, secrets).map_err(|problem| {
            let inputs = tool.signature.summary();
            Error::usage(ErrorKind::InvalidArguments, problem)
                .hint(format!("`{}` takes {inputs}", tool.name()))
        })?;
        call.key = Some(fresh_key());
        Ok(Self {
            call,
            ruling: None,
            valid: Ok(valid),
        })
    }

    pub fn with_ruling(self, ruling: Ruling) -> Self {
        Self {
            ruling: Some(ruling),
            ..self
        }
    }

    /// Takes a person's arguments in place of the model's. After an error, nothing has changed.
    pub(super) fn edit(&mut self, arguments: &str, secrets: &Secrets) -> Result<(), String> {
        let Ok(before) = &self.valid else {
            return Ok(());
        };
        if Json::lenient(arguments).text() == self.call.arguments.text() {
            return Ok(());
        }
        if find_mask(arguments).is_some() {
            return Err("a masked secret cannot be kept in an edit; type its value".into());
        }
        let mut call = self.call.clone();
        let mut valid = validate(&mut call, &before.tool, arguments, secrets)?;
        valid.is_edited =
            before.is_edited || call.preview.fingerprint != self.call.preview.fingerprint;
        call.arguments = Json::lenient(&secrets.review_masker.masked(arguments));
        self.call = call;
        self.valid = Ok(valid);
        Ok(())
    }

    /// Resolves its paths again, since an earlier call may have made a link. It fails if they no
    /// longer lead where they did when the call was approved.
    pub(super) fn refresh_paths(&mut self, secrets: &Secrets) -> Result<()> {
        let Ok(valid) = &mut self.valid else {
            return Ok(());
        };
        match paths::resolve_all(&valid.tool.signature, &valid.arguments, &valid.tool.cwd) {
            Ok(paths) => valid.paths = paths,
            Err(problem) => {
                self.valid = Err(feedback::invalid(&problem, None, &secrets.masker));
                return Ok(());
            }
        }
        let mut now = self.call.clone();
        now.preview.details.retain(|it| it.name != Detail::LINK);
        now.preview
            .details
            .extend(valid.link_details(&secrets.review_masker));
        if let Some(Ruling::Approved(DecidedBy::Person | DecidedBy::Approver | DecidedBy::Resume)) =
            self.ruling
        {
            check_same_links(&self.call, &now)?;
        }
        self.call = now;
        Ok(())
    }

    /// Refuses a call that has side effects and repeats one of the `earlier` calls of its reply.
    /// Otherwise the call joins those.
    pub(super) fn refuse_if_copy(&mut self, earlier: &mut HashSet<String>) {
        let Ok(valid) = &self.valid else { return };
        let limits = &valid.tool.limits;
        if limits.read_only || limits.repeatable {
            return;
        }
        let arguments = valid.arguments.json().canonical();
        if !earlier.insert(format!("{} {arguments}", valid.tool.name())) {
            self.valid = Err(feedback::COPY_NOT_RUN.into());
        }
    }

    pub(super) fn is_copy(&self) -> bool {
        matches!(&self.valid, Err(told) if told == feedback::COPY_NOT_RUN)
    }

    /// Returns whether it may run beside others. One that is not valid runs nothing.
    pub(super) fn is_read_only(&self) -> bool {
        self.valid
            .as_ref()
            .ok()
            .is_none_or(|valid| valid.tool.limits.read_only)
    }
}
