//! `login` and `logout`: the sign-in to an MCP server.

use std::io::{BufRead, Read};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use crate::cli::args::{LoginArgs, ServerArgs};
use crate::cli::context::Context;
use crate::config::tools::McpSpec;
use crate::config::{Environment, RunConfig};
use crate::mcp::{self, Login};
use crate::runtime::RuntimeBuilder;
use crate::secrets::Secrets;
use crate::text::{program, suggest};
use crate::types::error::{Error, ErrorKind, Result};

const CONSENT_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_PASTED_BYTES: u64 = 64 * 1024;
const SYSTEM_BROWSER: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

pub async fn login(args: LoginArgs, context: &Context) -> Result<()> {
    let (spec, secrets) = find_server(&args.server, context)?;
    let signing_in = async {
        let login = Login::begin(&spec, &secrets, &context.environment).await?;
        let waiting = get_consent(&login, args.no_browser, context);
        let Ok(address) = tokio::time::timeout(CONSENT_TIMEOUT, waiting).await else {
            let message = "the sign-in was not finished within 10 minutes";
            return Err(Error::failed(ErrorKind::McpServer, message)
                .hint("if the browser is on another machine, use --no-browser"));
        };
        login.finish(address?.trim()).await
    };
    let signed_in = context.cancellation.unless_stopped(signing_in).await;
    signed_in.map_err(|error| error.masked(&secrets.masker))?;
    context.screen.info(&format!("signed in to {}", spec.name));
    Ok(())
}

pub async fn logout(args: ServerArgs, context: &Context) -> Result<()> {
    let (spec, secrets) = find_server(&args, context)?;
    let forgetting = mcp::logout(&spec, &secrets, &context.environment);
    let state = if context.cancellation.unless_stopped(forgetting).await? {
        "signed out of"
    } else {
        "you were not signed in to"
    };
    context.screen.info(&format!("{state} {}", spec.name));
    Ok(())
}

/// Returns the named server, which must be in a trusted file, and what is secret.
fn find_server(args: &ServerArgs, context: &Context) -> Result<(Rc<McpSpec>, Rc<Secrets>)> {
    let options = RunConfig {
        tools_files: args.tools.clone(),
        ..RunConfig::default()
    };
    let builder = RuntimeBuilder::new(options.into(), context.host())?;
    let servers = &builder.files.servers;
    let Some(spec) = servers.iter().find(|spec| spec.name == args.server) else {
        let message = format!("there is no MCP server `{}`", args.server);
        let hint = if servers.is_empty() {
            "add an [mcp.NAME] table to tools.toml, or name its file with --tools".to_owned()
        } else {
            suggest(&args.server, servers.iter().map(|it| it.name.as_str()))
        };
        return Err(Error::usage(ErrorKind::McpServer, message).hint(hint));
    };
    if !spec.limits.is_trusted {
        let message = format!("`{}` is in a file that is not trusted", spec.name);
        return Err(Error::usage(ErrorKind::McpServer, message)
            .hint(format!("read it, then run `{} trust`", program())));
    }
    Ok((spec.clone(), builder.secrets()))
}

/// Sends the user to the sign-in page, and returns the address at which their browser ends up.
async fn get_consent(login: &Login, no_browser: bool, context: &Context) -> Result<String> {
    let screen = &context.screen;
    if !no_browser {
        screen.notice(&format!("sign in at {}", login.address));
        if let Err(cause) = open_browser(&login.address, &context.environment) {
            screen.warn(&format!(
                "no browser could be opened ({cause}); open the address yourself, or use \
                 --no-browser"
            ));
        }
        return login.wait_for_redirect().await;
    }
    screen
        .notice("sign in at this address; if the last page does not load, paste its address here");
    context.show(&format!("{}\n", login.address))?;
    let host = context.host();
    tokio::select! {
        address = login.wait_for_redirect() => address,
        address = host.run_blocking(read_pasted_address) => address,
    }
}

fn read_pasted_address() -> Result<String> {
    let lines = std::io::stdin().lock().take(MAX_PASTED_BYTES).lines();
    let mut lines = lines.map_while(|line| line.ok());
    lines
        .find(|line| !line.trim().is_empty())
        .ok_or_else(|| Error::usage(ErrorKind::Input, "no address was given on stdin"))
}

/// Starts `$BROWSER` or the system's, and does not wait for it. No shell sees the address.
fn open_browser(address: &str, environment: &Environment) -> std::io::Result<()> {
    let command = environment.get("BROWSER").unwrap_or(SYSTEM_BROWSER);
    let mut words = shlex::split(command).unwrap_or_default();
    if !command.contains("%s") {
        words.push("%s".into());
    }
    let [program, arguments @ ..] = &words[..] else {
        return Err(std::io::Error::other("BROWSER is not a command"));
    };
    tokio::process::Command::new(program)
        .args(arguments.iter().map(|word| word.replace("%s", address)))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}
