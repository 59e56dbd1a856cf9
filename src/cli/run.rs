//! `run`: tools with no model.

use std::io::{stderr, stdout};
use std::path::Path;

use clap::Args;
use clap_complete::ArgValueCandidates;
use indexmap::IndexMap;

use super::completions::tool_names;
use super::context::Context;
use super::exit::Outcome;
use super::input::Reader;
use super::kit::{self, LoadedTools};
use super::options::{ApprovalOptions, ToolsOptions};
use crate::provider::wire::chat::read_assistant;
use crate::template::{Input, Inputs, Kind};
use crate::tool::{Gate, Policy, ToolExit, Toolbox};
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Event, Report, Sink};
use crate::types::message::{Message, ToolCall};
use crate::ui::{OutputMode, Relay, View};

#[derive(Args)]
pub struct Options {
    /// The tool. Naming it is the approval
    #[arg(required_unless_present = "calls", add = ArgValueCandidates::new(tool_names))]
    tool: Option<String>,
    /// Its inputs; a repeated name makes an array
    #[arg(value_name = "NAME=VALUE")]
    values: Vec<String>,
    /// Its inputs as one JSON object
    #[arg(long, value_name = "JSON|-", conflicts_with = "values")]
    args: Option<String>,
    /// Read an assistant message or a completion on stdin, and print the tool messages
    #[arg(long, conflicts_with_all = ["tool", "args"])]
    calls: bool,
    #[command(flatten)]
    tools: ToolsOptions,
    #[command(flatten)]
    approval: ApprovalOptions,
    /// Show the tool's command, and do not run it
    #[arg(long, help_heading = "Approval", conflicts_with = "calls")]
    dry_run: bool,
    /// With --calls, end with exit 1 when a tool fails
    #[arg(long, help_heading = "Bounds")]
    fail_on_tool_error: bool,
}

pub async fn run(options: Options, context: &Context) -> Result<Outcome> {
    let (mut files, secrets) = kit::load(&options.tools, context)?;
    let calls = if options.calls {
        read_calls(context).await?
    } else {
        Vec::new()
    };
    let names: Vec<_> = options
        .tool
        .iter()
        .chain(calls.iter().map(|call| &call.name))
        .collect();
    let is_elsewhere = |name: &&&String| {
        files
            .tools
            .iter()
            .all(|tool| tool.definition.name != ***name)
    };
    let elsewhere: Vec<_> = names.iter().filter(is_elsewhere).collect();
    // The model's calls may fall outside --only, which must still find the tools that it names.
    if !options.calls || options.tools.only.is_empty() {
        files
            .servers
            .retain(|server| elsewhere.iter().any(|name| kit::may_offer(server, name)));
    }
    if options.calls || !elsewhere.is_empty() {
        kit::remark_on(&files, context);
    }
    let kit = LoadedTools::open(files, secrets, &options.tools.only, context).await?;
    let ended = match &options.tool {
        Some(name) => run_tool(name, &options, &kit.toolbox, context).await,
        None => run_calls(&calls, &options, &kit.toolbox, context)
            .await
            .map(|()| Outcome::Done),
    };
    kit.close(ended).await
}

async fn read_calls(context: &Context) -> Result<Vec<ToolCall>> {
    let invalid = |cause| {
        Error::usage(
            ErrorKind::InvalidMessages,
            format!("stdin cannot be used: {cause}"),
        )
        .hint("give an assistant message, or a whole completion")
    };
    let mut calls = read_assistant(&Reader::new(context).text(Path::new("-")).await?)
        .map_err(invalid)?
        .calls;
    calls
        .iter_mut()
        .filter(|call| call.id.is_empty())
        .for_each(|call| call.id = ToolCall::fresh_id());
    Ok(calls)
}

async fn run_calls(
    calls: &[ToolCall],
    options: &Options,
    toolbox: &Toolbox,
    context: &Context,
) -> Result<()> {
    let (approver, view) = (
        context.prompter(&options.approval)?,
        View::new(context.screen, OutputMode::default()),
    );
    let results = Gate {
        fail_on_error: options.fail_on_tool_error,
        ..Gate::new(toolbox, &approver)
    }
    .handle(calls, &view, &context.stop)
    .await?;
    let messages = results.into_iter().map(|call| Message::Tool {
        call_id: call.id,
        output: call.output.unwrap_or_default().into(),
    });
    context.show_json(&messages.collect::<Vec<_>>())
}

async fn run_tool(
    name: &str,
    options: &Options,
    toolbox: &Toolbox,
    context: &Context,
) -> Result<Outcome> {
    let (tool, screen, masker) = (
        toolbox.require(name)?,
        context.screen,
        &toolbox.secrets.masker,
    );
    let arguments = match options.args.as_deref() {
        Some("-") => Reader::new(context).text(Path::new("-")).await?,
        Some(json) => json.to_owned(),
        None => typed(&options.values, &tool.inputs)?
            .json()
            .text()
            .to_owned(),
    };
    let name_inputs = |error: Error| {
        let takes = Some(super::tools::signature(tool))
            .filter(|inputs| !inputs.is_empty())
            .unwrap_or("no inputs".into());
        if error.kind == ErrorKind::InvalidArguments {
            error.hint(format!("`{name}` takes {takes}"))
        } else {
            error
        }
    };
    let policy = Policy::everything();
    let gate = Gate::new(toolbox, &policy);
    if options.dry_run {
        let report = Report {
            calls: vec![gate.preview(name, &arguments).map_err(name_inputs)?],
            ..Report::default()
        };
        return View::new(screen, OutputMode::default())
            .accept(&Event::End(report))
            .map(|()| Outcome::Done);
    }
    let mut out = Relay::new(stdout(), screen.out.is_terminal, masker);
    let mut err = Relay::new(stderr(), screen.err.is_terminal, masker);
    let ran = gate
        .pass_through(name, &arguments, &mut out, &mut err, &context.stop)
        .await;
    let (written, _) = (out.finish(), err.finish());
    let ending = ran.map_err(name_inputs)?;
    written.map_err(Error::output)?;
    let complain = |cause: &str| {
        screen.error(&Error::new(
            Status::Failed,
            ErrorKind::ToolFailed,
            masker.masked(cause),
        ))
    };
    match &ending {
        ToolExit::Halted => complain(&format!(
            "`{name}` was ended by its `timeout` of {}",
            humantime::format_duration(tool.rules.timeout)
        )),
        ToolExit::Refused(cause) | ToolExit::Broken(cause) => complain(cause),
        ToolExit::Finished { .. } | ToolExit::Signalled(_) => {}
    }
    Ok(Outcome::Ran(ending))
}

/// Gives each value the type of its input. One that does not fit is left for the schema to refuse.
fn typed(pairs: &[String], inputs: &Inputs) -> Result<Arguments> {
    let mut given: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for pair in pairs {
        let unnamed = || {
            Error::usage(ErrorKind::InvalidArguments, format!("`{pair}` has no name")).hint(
                format!(
                    "write it as {}=…",
                    inputs.keys().next().map_or("name", String::as_str)
                ),
            )
        };
        let (name, text) = pair.split_once('=').ok_or_else(unnamed)?;
        given.entry(name).or_default().push(text);
    }
    let value = |(name, texts): (&str, Vec<&str>)| {
        let input = inputs.get(name).cloned().unwrap_or_default();
        let items: Vec<_> = texts.iter().map(|text| scalar(text, &input)).collect();
        let json = match (&texts[..], &items[..]) {
            (_, [only]) if !input.array => only.clone(),
            ([only], _) if Json::lenient(only).items().is_some() => Json::lenient(only),
            _ => Json::lenient(&format!(
                "[{}]",
                items.iter().map(Json::text).collect::<Vec<_>>().join(",")
            )),
        };
        (name.to_owned(), json)
    };
    Ok(Arguments(given.into_iter().map(value).collect()))
}

fn scalar(text: &str, input: &Input) -> Json {
    match input.kind {
        Kind::Text => Json::of(&text.into()),
        Kind::Listed if input.listed.iter().any(|value| value == text) => Json::of(&text.into()),
        _ => Json::lenient(text),
    }
}
