//! `momentd ground`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::{Question, print, progress};
use crate::config::{Config, Crop};
use crate::fleet::Ledger;
use crate::ingest::{View, check_readable};
use crate::model::Choice;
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
    /// Use this base or site bundle, a folder or a zip file, in place of the installed one
    #[arg(long, value_name = "PATH")]
    bundle: Option<PathBuf>,
    /// Encode every sampled frame, even those that have not changed
    #[arg(long)]
    no_gate: bool,
    /// Look only at this part of the picture, as a zone does: four shares from 0 to 1
    #[arg(long, value_name = "LEFT,TOP,RIGHT,BOTTOM")]
    crop: Option<Crop>,
}

impl ModelOptions {
    pub fn choice(&self, config: &Config) -> Result<Choice> {
        Ledger::new(&config.data_dir).installed(self.bundle.as_deref())
    }

    pub fn open(&self, indexer: &mut VideoIndexer, path: &Path) -> Result<Video> {
        let view = View { crop: self.crop.unwrap_or(Crop::WHOLE), gate: !self.no_gate, pictures: false };
        progress::indexing(path, |progress| indexer.open(path, view, progress))
    }
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let request = options.question.request()?;
    check_readable(&options.video)?;
    let choice = options.model.choice(config)?;
    let engine = Engine::load(config, &choice, None)?;
    engine.check(&request)?;
    let video = options.model.open(&mut VideoIndexer::new(config, &choice.base), &options.video)?;
    Ok(print::answer(&video.answer(&engine, &request)?, json))
}
