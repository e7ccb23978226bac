//! `momentd ground`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::{Question, print, progress};
use crate::config::{Config, Crop};
use crate::ingest::{View, check_readable};
use crate::model::Bundle;
use crate::service::{Engine, Video, VideoIndexer};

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
    no_gate: bool,
    /// Look only at this part of the picture, as a zone does: four shares from 0 to 1
    #[arg(long, value_name = "LEFT,TOP,RIGHT,BOTTOM")]
    crop: Option<Crop>,
}

impl ModelOptions {
    pub fn open(&self, indexer: &mut VideoIndexer, path: &Path) -> Result<Video> {
        let view = View { crop: self.crop.unwrap_or(Crop::WHOLE), gate: !self.no_gate, pictures: false };
        progress::indexing(path, |progress| indexer.open(path, view, progress))
    }
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let request = options.question.request()?;
    check_readable(&options.video)?;
    let bundle = Bundle::load(options.model.bundle.as_deref())?;
    let engine = Engine::load(config, &bundle)?;
    engine.check(&request)?;
    let video = options.model.open(&mut VideoIndexer::new(config, &bundle), &options.video)?;
    Ok(print::answer(&video.answer(&engine, &request)?, json))
}
