//! `momentd eval`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;

use super::ground::ModelOptions;
use super::{print, progress};
use crate::config::Config;
use crate::eval::{self, Label, Prediction, Scores};
use crate::grounding::Interval;
use crate::model::Bundle;
use crate::service::{Answer, Engine, MOST_MOMENTS, Method, Request, VideoIndexer};

#[derive(clap::Args)]
pub struct Options {
    /// Labels in the QVHighlights layout: qid, query, vid and relevant_windows on each line
    labels: PathBuf,
    /// The folder of videos [default: the labels' folder]
    #[arg(long, value_name = "DIR")]
    videos: Option<PathBuf>,
    /// Score this file and not the model: qid and pred_relevant_windows on each line
    #[arg(long, value_name = "FILE", conflicts_with = "method")]
    predictions: Option<PathBuf>,
    /// Score only this method [default: the head, with the others beside it]
    #[arg(long)]
    method: Option<Method>,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(Serialize)]
struct Report {
    method: String,
    queries: usize,
    #[serde(flatten)]
    scores: Scores,
    /// The other methods' scores, by name.
    #[serde(flatten)]
    beside: BTreeMap<String, Scores>,
}

fn predictions(answer: Answer) -> Vec<Prediction> {
    let moments = answer.moments.into_iter().filter_map(|moment| {
        let interval = Interval { start: moment.stretch.start_s?, end: moment.stretch.end_s? };
        Some(Prediction { interval, confidence: moment.confidence })
    });
    moments.collect()
}

fn score_model(
    config: &Config,
    options: &Options,
    bundle: &Bundle,
    labels: &[Label],
) -> Result<Vec<(String, Scores)>> {
    let beside_labels = options.labels.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = options.videos.as_deref().or(beside_labels).unwrap_or(Path::new("."));
    let mut by_video: BTreeMap<&str, Vec<&Label>> = BTreeMap::new();
    labels.iter().for_each(|label| by_video.entry(&label.vid.0).or_default().push(label));
    let paths: Vec<PathBuf> =
        by_video.keys().map(|vid| eval::find_video(folder, vid)).collect::<Result<_>>()?;
    let engine = Engine::load(config, bundle)?;
    let request = |label: &Label| Request {
        text: label.query.clone(),
        limit: Some(MOST_MOMENTS),
        ..Request::default()
    };
    for label in labels {
        engine.check(&request(label)).with_context(|| format!("qid {}", label.qid.0))?;
    }

    let methods = options.method.as_ref().map_or(Method::value_variants(), std::slice::from_ref);
    let mut results = vec![Vec::new(); methods.len()];
    let mut indexer = VideoIndexer::new(config, bundle, !options.model.no_gate);
    for (path, labels) in paths.iter().zip(by_video.values()) {
        let video = progress::open_video(&mut indexer, path)?;
        for label in labels {
            for (method, results) in methods.iter().zip(&mut results) {
                // Exactly what a user gets; failing that, the best candidate whatever its confidence.
                let mut found = predictions(video.answer(&engine, &request(label), *method)?);
                if found.is_empty() {
                    let anything = Request { min_confidence: Some(0.0), limit: Some(1), ..request(label) };
                    found = predictions(video.answer(&engine, &anything, *method)?);
                    found.iter_mut().for_each(|prediction| prediction.confidence = 0.0);
                }
                results.push((label.windows(), found));
            }
        }
    }
    let name = |method: &Method| format!("{method:?}").to_lowercase();
    Ok(methods
        .iter()
        .zip(results)
        .map(|(method, results)| (name(method), eval::score(&results, engine.min_confidence)))
        .collect())
}

fn table(columns: &[(String, Scores)]) -> String {
    let mut text = columns.iter().fold(" ".repeat(16), |text, (name, _)| format!("{text}{name:>13}"));
    for (row, (metric, _)) in columns[0].1.rows().into_iter().enumerate() {
        text += &format!("\n{metric:16}");
        for (_, scores) in columns {
            text +=
                &format!("{:>13}", scores.rows()[row].1.map_or("-".into(), |value| format!("{value:.1}")));
        }
    }
    text
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let labels = eval::read_labels(&options.labels)?;
    let bundle = Bundle::load(options.model.bundle.as_deref())?;
    let mut columns = match &options.predictions {
        Some(path) => {
            let queries: Vec<_> =
                labels.iter().map(Label::windows).zip(eval::read_predictions(path, &labels)?).collect();
            vec![("predictions".into(), eval::score(&queries, bundle.manifest.thresholds.min_confidence))]
        }
        None => score_model(config, &options, &bundle, &labels)?,
    };
    if json {
        let (method, scores) = columns.remove(0);
        print::line(&print::to_json(&Report {
            method,
            queries: labels.len(),
            scores,
            beside: columns.into_iter().collect(),
        }));
    } else {
        print::line(&table(&columns));
    }
    Ok(ExitCode::SUCCESS)
}
