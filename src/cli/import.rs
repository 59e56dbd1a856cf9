//! `import`: prints a tools file that is made from another program's description of tools.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::context::Context;
use super::input::is_stdin;
use crate::config::read_limited;
use crate::import::{Imported, mcp, openapi};
use crate::text::{MIB, escape_controls, visible};
use crate::types::error::{Error, ErrorKind, Result};

const LARGEST_DOCUMENT: usize = 64 * MIB;

/// The options of `import`.
#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    source: Source,
}

#[derive(Subcommand)]
enum Source {
    /// Print HTTP tools for the operations of an OpenAPI 3 document
    #[command(
        after_help = "Example:\n  atlas-tools import openapi api.yaml --only 'list*' > api.toml"
    )]
    Openapi {
        /// The document, in JSON or YAML
        #[arg(value_name = "FILE|-")]
        file: PathBuf,
        /// Keep only the tools whose names match
        #[arg(long, value_name = "GLOB,…", value_delimiter = ',')]
        only: Vec<String>,
        /// The server's address, in place of the document's own
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// A header for every tool, in which ${NAME} is a variable; repeatable
        #[arg(long, value_name = "'NAME: VALUE'")]
        header: Vec<String>,
    },
    /// Print the MCP servers of a desktop host's or an editor's settings
    #[command(after_help = "Example:\n  atlas-tools import mcp .vscode/mcp.json >> tools.toml")]
    Mcp {
        /// The settings, in JSON
        #[arg(value_name = "FILE|-")]
        file: PathBuf,
    },
}

/// Prints the tools on stdout, and what the user should know of them on stderr.
pub async fn run(options: Options, context: &Context) -> Result<()> {
    let imported = context.aside(move || convert(options.source)).await?;
    if context.screen.out.is_terminal {
        context.show(&escape_controls(&imported.toml))?;
    } else {
        context.show(&imported.toml)?;
    }
    for warning in &imported.warnings {
        context.screen.warn(&visible(warning));
    }
    for step in &imported.next_steps {
        context.screen.note(step);
    }
    Ok(())
}

fn convert(source: Source) -> Result<Imported> {
    match source {
        Source::Openapi {
            file,
            only,
            base_url,
            header,
        } => {
            let options = openapi::Options {
                only,
                base_url,
                headers: header,
            };
            openapi::convert(&decode(&read(&file)?), &options)
        }
        Source::Mcp { file } => mcp::convert(&decode(&read(&file)?)),
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    if path.to_string_lossy().contains("://") {
        return Err(Error::file("read", path, "nothing is fetched")
            .hint("download it first, or pipe it in and name `-` as the file"));
    }
    let bytes = if is_stdin(path) {
        read_limited(std::io::stdin(), LARGEST_DOCUMENT)
    } else {
        File::open(path).and_then(|file| read_limited(file, LARGEST_DOCUMENT))
    };
    let bytes = bytes.map_err(|cause| Error::file("read", path, cause))?;
    bytes.ok_or_else(|| {
        let message = format!("{} is over the limit of 64 MiB", path.display());
        Error::usage(ErrorKind::TooLarge, message)
            .hint("use the version of the document that keeps its `$ref`s, or split it")
    })
}

fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
