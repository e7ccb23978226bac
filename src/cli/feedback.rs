//! `momentd feedback`

use std::process::ExitCode;

use anyhow::Result;

use super::remote::Remote;
use super::times::stated;
use crate::config::Config;
use crate::feedback::{GiveVerdict, Verdict};
use crate::name::Name;

#[derive(clap::Args)]
pub struct Options {
    /// The answer's id, which `ask` prints, or an event's
    answer_id: String,
    /// right, wrong, corrected, missed or absent
    verdict: Verdict,
    /// Which of the answer's moments, counted from 0 [default: 0]
    #[arg(long, value_name = "N")]
    moment: Option<usize>,
    /// The camera [default: the moment's, or the only one searched]
    #[arg(long, value_name = "C")]
    camera: Option<Name>,
    /// The zone [default: the moment's]
    #[arg(long, value_name = "Z")]
    zone: Option<Name>,
    /// When the event starts: RFC 3339, or "2026-03-01 09:30:15" in the settings' time zone
    #[arg(long, value_name = "T")]
    start: Option<String>,
    /// When it ends
    #[arg(long, value_name = "T")]
    end: Option<String>,
    /// For a file's camera, the start in seconds into the file
    #[arg(long, value_name = "S", conflicts_with = "start")]
    start_s: Option<f64>,
    /// For a file's camera, the end in seconds into the file
    #[arg(long, value_name = "S", conflicts_with = "end")]
    end_s: Option<f64>,
    /// The sample of an earlier verdict that this one takes the place of
    #[arg(long, value_name = "ID")]
    replaces: Option<Name>,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let Options { answer_id, verdict, moment, camera, zone, start, end, start_s, end_s, replaces, remote } =
        options;
    anyhow::ensure!(
        [start_s, end_s].into_iter().flatten().all(f64::is_finite),
        "--start-s and --end-s take a number of seconds"
    );
    let time = |flag, text: Option<String>| {
        text.map(|text| stated(flag, &text, &config.time_zone).map(|time| time.timestamp().to_string()))
            .transpose()
    };
    let (start, end) = (time("--start", start)?, time("--end", end)?);
    let feedback = GiveVerdict {
        answer_id: Some(answer_id),
        event_id: None,
        verdict,
        moment,
        camera,
        zone,
        start,
        end,
        start_s,
        end_s,
        replaces,
    };
    remote.call(config, None, &feedback, json, |reply| {
        let sample = reply.sample_id;
        let mut lines = vec![match reply.stored {
            true => format!("Stored the sample {sample}."),
            false => format!("The sample {sample} says that already."),
        }];
        lines.extend(reply.replaced.iter().map(|id| format!("It replaces {id}.")));
        lines
    })
}
