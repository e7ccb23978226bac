//! `momentd export`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::print;
use super::times::Range;
use crate::archive::Place;
use crate::config::Config;
use crate::evidence::{Folder, Sink};
use crate::name::Name;
use crate::transport::control;

#[derive(clap::Args)]
pub struct Options {
    /// The camera
    #[arg(long, value_name = "C")]
    camera: Name,
    /// A zone's pictures, and not the whole picture's or its video
    #[arg(long, value_name = "Z")]
    zone: Option<Name>,
    #[command(flatten)]
    range: Range,
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

struct Counted(Folder, ProgressBar);

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1.inc(*written as u64))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Sink for Counted {
    fn begin(&mut self, name: &str) -> Result<()> {
        self.0.begin(name)
    }
}

pub fn run(config: &Config, Options { camera, zone, range, out }: Options, json: bool) -> Result<ExitCode> {
    let place = Place { camera, zone, span: range.read(&config.time_zone)? };
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("Exporting {decimal_bytes}")?);
    let mut sink = Counted(Folder::new(&out)?, bar.with_finish(ProgressFinish::AndClear));
    let manifest = control::export(config, place, &mut sink)?;
    let Counted(folder, bar) = sink;
    folder.finish()?;
    drop(bar);
    let lines = [format!("Wrote {}, which `momentd verify` checks on any machine.", out.display())];
    print::either(
        json,
        &manifest,
        lines.into_iter().chain(super::verify::summary(&manifest, &config.time_zone)),
    );
    Ok(ExitCode::SUCCESS)
}
