//! `momentd ground`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::{Question, print, progress};
use crate::config::Config;
use crate::ingest::check_readable;
use crate::model::Bundle;
use crate::service::{Engine, Method, VideoIndexer};

#[derive(clap::Args)]
pub struct Options {
    /// The video file
    video: PathBuf,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(clap::Args)]
pub struct ModelOptions {
    /// Use the bundle in this folder, as momentd-train writes it, in place of the built-in one
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
    /// Encode every sampled frame, even those that have not changed
    #[arg(long)]
    pub no_gate: bool,
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let request = options.question.request()?;
    check_readable(&options.video)?;
    let bundle = Bundle::load(options.model.bundle.as_deref())?;
    let engine = Engine::load(config, &bundle)?;
    engine.check(&request)?;
    let video = progress::open_video(
        &mut VideoIndexer::new(config, &bundle, !options.model.no_gate),
        &options.video,
    )?;
    Ok(print::answer(&video.answer(&engine, &request, Method::Head)?, json))
}
