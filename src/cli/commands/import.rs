//! `import`: prints a tools file that is made from another program's description of tools.

use std::fs::File;
use std::path::Path;

use crate::cli::args::{ImportArgs, ImportSource};
use crate::cli::context::Context;
use crate::config::read_limited;
use crate::import::{Imported, mcp, openapi};
use crate::runtime::is_stdin;
use crate::text::{MIB, decode, escape_controls, visible};
use crate::types::error::{Error, ErrorKind, Result};

const MAX_DOCUMENT_BYTES: usize = 64 * MIB;

/// Prints the tools on stdout, and what the user should know of them on stderr.
pub async fn run(args: ImportArgs, context: &Context) -> Result<()> {
    let imported = context
        .host()
        .run_blocking(move || convert(args.source))
        .await?;
    show(&imported, context)
}

pub(super) fn show(imported: &Imported, context: &Context) -> Result<()> {
    if context.screen.out.is_terminal {
        context.show(&escape_controls(&imported.toml))?;
    } else {
        context.show(&imported.toml)?;
    }
    for warning in &imported.warnings {
        context.screen.warn(&visible(warning));
    }
    for step in &imported.next_steps {
        context.screen.info(step);
    }
    Ok(())
}

fn convert(source: ImportSource) -> Result<Imported> {
    match source {
        ImportSource::Openapi {
            file,
            only,
            base_url,
            header,
        } => {
            let options = openapi::Options {
                path: (!is_stdin(&file)).then(|| file.clone()),
                only,
                base_url,
                headers: header,
            };
            openapi::convert(&read_text(&file)?, &options)
        }
        ImportSource::Mcp { file } => mcp::convert(&read_text(&file)?),
    }
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let decoded = decode(&bytes);
    if decoded.had_errors {
        return Err(Error::file("read", path, "it is not UTF-8")
            .hint("convert it first, as with `iconv -f windows-1252 -t utf-8`"));
    }
    Ok(decoded.text.into_owned())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    if path.to_string_lossy().contains("://") {
        return Err(Error::file("read", path, "nothing is fetched")
            .hint("download it first, or pipe it in and name `-` as the file"));
    }
    let bytes = if is_stdin(path) {
        read_limited(std::io::stdin(), MAX_DOCUMENT_BYTES)
    } else {
        File::open(path).and_then(|file| read_limited(file, MAX_DOCUMENT_BYTES))
    };
    let bytes = bytes.map_err(|cause| Error::file("read", path, cause))?;
    bytes.ok_or_else(|| {
        let message = format!("{} is over the limit of 64 MiB", path.display());
        Error::usage(ErrorKind::TooLarge, message)
            .hint("use the version of the document that keeps its `$ref`s, or split it")
    })
}
