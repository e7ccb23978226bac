//! `momentd ask`

use std::process::ExitCode;

use anyhow::Result;

use super::{Question, print};
use crate::config::Config;
use crate::mqtt;
use crate::name::Name;
use crate::service::Request;
use crate::time::{self, Nanos};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    question: Question,
    /// The device to ask [default: the one in the settings]
    #[arg(long, value_name = "D")]
    device: Option<Name>,
    /// Ask every device, and merge their answers
    #[arg(long, conflicts_with = "device")]
    all: bool,
    /// Search only this camera; may be repeated
    #[arg(long, value_name = "C")]
    camera: Vec<String>,
    /// Search only this zone; may be repeated
    #[arg(long, value_name = "Z")]
    zone: Vec<String>,
    /// Search from this RFC 3339 time, or from a span ago such as 15m
    #[arg(long, value_name = "T")]
    since: Option<String>,
    /// Search up to this time
    #[arg(long, value_name = "T")]
    until: Option<String>,
    /// How long to wait for the answer
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = time::parse_span)]
    timeout: Nanos,
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let [cameras, zones] =
        [options.camera, options.zone].map(|names| Some(names).filter(|names| !names.is_empty()));
    let request =
        Request { cameras, zones, since: options.since, until: options.until, ..options.question.request()? };
    // Only to catch a mistyped time here. The device works the range out on its own clock.
    request.range(time::now())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let patience = time::duration(options.timeout);
    if options.all {
        return Ok(print::fleet_answer(
            &runtime.block_on(mqtt::ask_all(&config.mqtt, &request, patience))?,
            json,
        ));
    }
    let device = options.device.as_ref().unwrap_or(&config.device);
    let (answer, payload) = runtime.block_on(mqtt::ask(&config.mqtt, device, &request, patience))?;
    let code = print::answer_as(&answer, json.then_some(&payload));
    if !json && !answer.coverage.is_empty() {
        let device = options.device.map(|device| format!(" --device {device}")).unwrap_or_default();
        eprintln!(
            "To teach the model: momentd feedback{device} {} right|wrong|corrected|missed|absent",
            answer.answer_id
        );
    }
    Ok(code)
}
