//! `momentd verify`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use serde_json::json;

use super::{NO_MATCH, print};
use crate::archive::TimeSource;
use crate::bundles::Key;
use crate::config::{Config, Scope};
use crate::evidence::{self, Finding, Lack, Manifest, Origin};
use crate::files;

#[derive(clap::Args)]
pub struct Options {
    /// The export's folder, or its zip file
    #[arg(value_name = "DIR")]
    export: PathBuf,
    /// The public key that must have signed it, or a file with that key [default: on the device that it names, that
    /// device's]
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
}

/// What an export holds. Its text may come from anyone, so none reaches the terminal unescaped.
pub fn summary(manifest: &Manifest, zone: &TimeZone) -> Vec<String> {
    let Manifest { device, camera, start, end, exported_at, exported_by, frames, .. } = manifest;
    let clip = match manifest.clip.source {
        Some(Origin::Video) => "the camera's own video",
        _ => "made of pictures, as there is no video",
    };
    let mut lines = vec![
        format!("Camera {camera} of {device}, {}", print::local_span(start.0, end.0, zone)),
        format!(
            "Exported {} by {}",
            print::local(exported_at.0, zone, "%F %T %Z"),
            exported_by.escape_debug()
        ),
        format!("clip.mp4 is {clip}, and frames/ has {} pictures", frames.len()),
    ];
    lines.extend(manifest.further_clips.iter().map(|clip| {
        format!("The camera changed its codec, so the video goes on in {}", clip.file.escape_debug())
    }));
    match &manifest.sources[..] {
        [] => {}
        [one] => lines.push(format!(
            "Read from {}, with the SHA-256 {}",
            one.file.escape_debug(),
            one.sha256.escape_debug()
        )),
        many => lines.push(format!("Read from {} files, which manifest.json lists", many.len())),
    }
    lines.extend(manifest.times_from.iter().map(|source| {
        match source {
            TimeSource::SyncedClock => "Times are from the device's clock, which a time service had set",
            TimeSource::UnsyncedClock => "Times are from the device's clock, which no time service had set",
            TimeSource::Import => "Times are those that the recording was imported with",
            TimeSource::Undated => {
                "Times count from when the file was first read, and not from when it was filmed"
            }
        }
        .into()
    }));
    for (kind, words) in [
        (Lack::Still, "no video, as nothing moved"),
        (Lack::PicturesOnly, "only pictures"),
        (Lack::Missing, "no footage"),
    ] {
        let gaps = manifest.video_gaps.iter().filter(|gap| gap.kind == kind);
        let seconds: f64 = gaps.map(|gap| gap.end.0.duration_since(gap.start.0).as_secs_f64()).sum();
        lines.extend(
            (seconds >= 0.05).then(|| {
                format!("{seconds:.1} s of that time have {words}: see video_gaps in manifest.json")
            }),
        );
    }
    lines.extend(manifest.public_key.iter().map(|key| format!("Signed by the key {}", key.escape_debug())));
    lines
}

/// The key that was given, or else this machine's own if it is the device that the export names.
fn expected_key(
    given: Option<&str>,
    config: Option<&Config>,
    manifest: Option<&Manifest>,
) -> Result<Option<String>> {
    if let Some(given) = given {
        let text = if Path::new(given).is_file() { files::read_text(given.as_ref())? } else { given.into() };
        return Ok(Some(
            Key::new(&text, Scope::Site).context("--key is not a file, or has no key")?.text().into(),
        ));
    }
    let own = config.filter(|config| manifest.is_some_and(|manifest| manifest.device == config.device));
    Ok(own
        .and_then(|config| evidence::existing_device_key(&config.data_dir).ok()?)
        .map(|key| key.public_text()))
}

/// It needs no settings, and uses them only to know this machine's own key.
pub fn run(config: Option<Config>, Options { export, key }: Options, json: bool) -> Result<ExitCode> {
    let Finding { manifest, mut faults, strangers } = evidence::verify(&export)?;
    let expected = expected_key(key.as_deref(), config.as_ref(), manifest.as_ref())?;
    let signer = manifest.as_ref().and_then(|manifest| manifest.public_key.as_ref());
    if let Some((expected, signer)) =
        expected.as_ref().zip(signer).filter(|(expected, signer)| expected != signer)
    {
        faults.push(format!("it is signed by the key {}, and not by {expected}", signer.escape_debug()));
    }
    let is_intact = faults.is_empty();
    let mut lines = Vec::from_iter(faults.iter().map(|fault| format!("FAILED: {fault}")));
    if let Some(manifest) = manifest.as_ref().filter(|_| is_intact) {
        lines.push("OK: every file is as it was signed.".into());
        lines.extend(summary(manifest, &config.map_or_else(TimeZone::system, |config| config.time_zone)));
        lines.push(match expected {
            Some(_) => "That is the expected key.".into(),
            None => "Anyone can make a key. Get the device's from its owner, and check it with --key.".into(),
        });
    }
    lines.extend(
        strangers.iter().map(|name| format!("{name} is no part of the export, and is not vouched for.")),
    );
    let document = json!({
        "status": if is_intact { "ok" } else { "failed" },
        "faults": faults,
        "key_checked": is_intact && expected.is_some(),
        "other_files": strangers,
        "manifest": manifest.filter(|_| is_intact),
    });
    print::either(json, &document, lines);
    Ok(if is_intact { ExitCode::SUCCESS } else { NO_MATCH.into() })
}
