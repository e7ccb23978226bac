//! `momentd export`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::times::Range;
use super::{print, progress};
use crate::archive::Place;
use crate::config::Config;
use crate::evidence::{Export, LONGEST_EXPORT};
use crate::name::Name;
use crate::time::SECOND;
use crate::transport::control;

#[derive(clap::Args)]
pub struct Options {
    /// The camera
    #[arg(long, value_name = "C")]
    camera: Name,
    /// A zone's pictures, and not the whole picture's
    #[arg(long, value_name = "Z")]
    zone: Option<Name>,
    #[command(flatten)]
    range: Range,
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(config: &Config, Options { camera, zone, range, out }: Options, json: bool) -> Result<ExitCode> {
    let place = Place { camera, zone, span: range.read(&config.time_zone)? };
    // Two spans ago are read a moment apart.
    ensure!(place.span.length() < LONGEST_EXPORT + SECOND, "an export holds at most an hour: make several");
    let (mut export, bar) = (Export::begin(&out)?, progress::bar("{pos}/{len} s").with_message("Exporting"));
    bar.set_length((place.span.length() / SECOND).unsigned_abs());
    let synced = control::pictures(config, &place, &mut |span, jpeg| {
        bar.set_position(((span.end - place.span.start) / SECOND).unsigned_abs());
        export.add(span, &jpeg)
    })?;
    let manifest = export.finish(&config.device, &place, synced)?;
    drop(bar);
    let [frames, gaps] = ["frames", "gaps"].map(|field| manifest[field].as_array().map_or(0, Vec::len));
    let missing =
        (gaps > 0).then(|| "Some of that time has no pictures: see the gaps in manifest.json.".into());
    print::either(
        json,
        &manifest,
        [format!("Wrote a clip of {frames} pictures, with their hashes, to {}.", out.display())]
            .into_iter()
            .chain(missing),
    );
    Ok(ExitCode::SUCCESS)
}
