//! `momentd feedback`

use std::process::ExitCode;

use anyhow::Result;

use super::{TROUBLE, print};
use crate::config::Config;
use crate::feedback::Verdict;
use crate::mqtt;
use crate::name::Name;
use crate::service::Feedback;
use crate::time::{self, Nanos};

#[derive(clap::Args)]
pub struct Options {
    /// The answer's id, which `ask` prints
    answer_id: String,
    /// right, wrong, corrected, missed or absent
    verdict: Verdict,
    /// Which of the answer's moments, counted from 0 [default: 0]
    #[arg(long, value_name = "N")]
    moment: Option<usize>,
    /// The device that answered [default: the one in the settings]
    #[arg(long, value_name = "D")]
    device: Option<Name>,
    /// The camera [default: the moment's, or the only one searched]
    #[arg(long, value_name = "C")]
    camera: Option<Name>,
    /// The zone [default: the moment's]
    #[arg(long, value_name = "Z")]
    zone: Option<Name>,
    /// When the event starts, as an RFC 3339 time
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
    /// How long to wait for the acknowledgement
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = time::parse_span)]
    timeout: Nanos,
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let Options { answer_id, verdict, moment, device, camera, zone, start, end, start_s, end_s, timeout } =
        options;
    anyhow::ensure!(
        [start_s, end_s].into_iter().flatten().all(f64::is_finite),
        "--start-s and --end-s take a number of seconds"
    );
    let feedback = Feedback {
        id: None,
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
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let device = device.as_ref().unwrap_or(&config.device);
    let (ack, payload) =
        runtime.block_on(mqtt::send_feedback(&config.mqtt, device, &feedback, time::duration(timeout)))?;
    match ack.sample_id {
        _ if json => print::line(&payload),
        Some(sample) if ack.stored => print::line(&format!("Stored the sample {sample}.")),
        Some(sample) => print::line(&format!("The sample {sample} says that already.")),
        None => {}
    }
    ack.error.iter().for_each(|problem| eprintln!("error: {problem}"));
    Ok(if ack.error.is_some() { TROUBLE.into() } else { ExitCode::SUCCESS })
}
