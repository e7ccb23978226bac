//! What a `[cameras.NAME]` table means.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::values::{Decoder, Fingerprint, FrameRate, Length, Secret, VideoMode, parse_url, take_login};
use super::{Camera, Crop, MOST_ZONES, RetentionKeys};
use crate::name::Name;
use crate::time::SECOND;

const NO_SOURCE: &str = "a camera needs either `source` or `pipeline`; one that has only imports needs `zones`, \
    `video` or `retention`, and takes no login, timeout or `video_source`";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Login {
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub password_file: Option<PathBuf>,
    /// The camera's own certificate, or those that vouch for it.
    pub ca_file: Option<PathBuf>,
    /// That of the camera's own certificate.
    pub fingerprint: Option<Fingerprint>,
}

impl Login {
    /// Whether it trusts a certificate that the system may not.
    pub fn has_own_trust(&self) -> bool {
        self.ca_file.is_some() || self.fingerprint.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    File {
        path: PathBuf,
        realtime: bool,
    },
    /// The URL has no login in it, but its path and query may still hold a token.
    Rtsp {
        url: Secret,
        login: Login,
    },
    /// MJPEG. Its URL is as an RTSP camera's.
    Http {
        url: Secret,
        login: Login,
    },
    V4l2 {
        device: String,
    },
    Csi {
        sensor: u8,
    },
    /// A GStreamer description that yields video, raw or compressed.
    Pipeline(Secret),
    /// Nothing is recorded: the camera's footage comes from `momentd import`.
    Imports,
}

impl Source {
    /// The URL and login of a camera on the network.
    pub fn remote(&self) -> Option<(Url, &Login)> {
        match self {
            Self::Rtsp { url, login } | Self::Http { url, login } => Some((url.0.parse().ok()?, login)),
            _ => None,
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.remote().is_some_and(|(url, _)| matches!(url.scheme(), "rtsps" | "https"))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `source` key")]
pub(super) struct CameraKeys {
    /// A file, `rtsp://…` or `rtsps://…`, `http://…` or `https://…` for MJPEG, `/dev/videoN` or `/dev/v4l/…`, or
    /// `csi://N`.
    source: Option<String>,
    /// A GStreamer description that yields video, raw or compressed. momentd adds the decoding half.
    pipeline: Option<Secret>,
    /// For a file: play it as a live camera, once at each start. The default is `false`.
    realtime: Option<bool>,
    /// An RTSP or HTTP login. It may also stand in the URL, with `@ # % / ?` percent-encoded.
    username: Option<String>,
    /// The password, written as it is.
    password: Option<Secret>,
    /// A file with the password.
    password_file: Option<PathBuf>,
    /// For `rtsps://` and `https://`: the camera's own PEM certificate, or those that vouch for it. The default is the
    /// system's roots.
    ca_file: Option<PathBuf>,
    /// In place of `ca_file`: the SHA-256 fingerprint of the camera's own certificate.
    certificate_sha256: Option<Fingerprint>,
    /// For a file that is a bare stream: its frames a second, such as `12.5` or `30000/1001`.
    frame_rate: Option<FrameRate>,
    /// `auto` is NVIDIA's if its elements exist and keep giving frames, and else software. The default is `auto`.
    decoder: Option<Decoder>,
    /// Whether unchanged frames skip the encoder. The default is `true`.
    gate: Option<bool>,
    /// Whether subjects are followed. Turn it off for a camera that moves. The default is `true`.
    subjects: Option<bool>,
    /// Which of its own H.264 or H.265 is kept: that from 5 seconds before any `activity` to 5 seconds after, `all`, or
    /// `none`. The default is `activity`.
    video: Option<VideoMode>,
    /// A second `rtsp://…` or `rtsps://…` stream, which is recorded while `source` is indexed. It shares the login if
    /// it is on the same host.
    video_source: Option<String>,
    /// Whether sound is kept with the video. Check that the law allows it. The default is `false`.
    sound: Option<bool>,
    /// At most 8 parts of the picture, by name. Each is `[left, top, right, bottom]`, as shares of the picture from 0
    /// to 1.
    #[schemars(with = "Option<BTreeMap<Name, [f64; 4]>>")]
    zones: Option<BTreeMap<Name, Crop>>,
    /// How long a new connection may take to give a frame. The default is `45s`.
    first_frame_timeout: Option<Length>,
    /// How long a running stream may be silent before momentd reconnects. The default is `10s`.
    stall_timeout: Option<Length>,
    /// Any of the `[retention]` keys. The default is the device's.
    #[serde(default)]
    retention: RetentionKeys,
}

fn parse(text: &str, realtime: bool, keys: Login) -> Result<Source, String> {
    let Some((scheme, rest)) = text.split_once("://") else {
        return match text {
            "" => Err("`source` is empty".into()),
            device if device.starts_with("/dev/video") || device.starts_with("/dev/v4l/") => {
                Ok(Source::V4l2 { device: device.into() })
            }
            path => Ok(Source::File { path: path.into(), realtime }),
        };
    };
    match scheme.to_lowercase().as_str() {
        scheme @ ("rtsp" | "rtsps" | "http" | "https") => {
            let mut url = parse_url(text)?;
            let (username, password) = take_login(&mut url);
            let login =
                Login { username: keys.username.or(username), password: keys.password.or(password), ..keys };
            let url = Secret(url.into());
            Ok(if scheme.starts_with("rtsp") { Source::Rtsp { url, login } } else { Source::Http { url, login } })
        }
        "csi" => rest
            .parse()
            .map(|sensor| Source::Csi { sensor })
            .map_err(|_| "write a CSI camera as csi://0".into()),
        "file" => {
            let path = url::Url::parse(text).ok().and_then(|url| url.to_file_path().ok());
            path.map(|path| Source::File { path, realtime })
                .ok_or_else(|| "the file:// URL is not a local path".into())
        }
        _ => {
            Err("`source` must be a file, rtsp://…, http://…, /dev/videoN or csi://N; for anything else use `pipeline`"
                .into())
        }
    }
}

/// A password goes only to the host that it was given for.
fn second_stream(text: &str, first: &Source) -> Result<Source, String> {
    let is_rtsp = ["rtsp://", "rtsps://"].iter().any(|scheme| text.to_lowercase().starts_with(scheme));
    if !is_rtsp || matches!(first, Source::File { realtime: false, .. }) {
        return Err("`video_source` must be rtsp://… or rtsps://…, beside a live `source`".into());
    }
    let mut url = parse_url(text)?;
    let (username, password) = take_login(&mut url);
    let shared = first.remote().filter(|(other, _)| other.host() == url.host());
    let mut login = shared.map(|(_, login)| login.clone()).unwrap_or_default();
    if username.is_some() {
        login = Login { username, password, password_file: None, ..login };
    }
    Ok(Source::Rtsp { url: Secret(url.into()), login })
}

impl TryFrom<CameraKeys> for Camera {
    type Error = String;

    fn try_from(keys: CameraKeys) -> Result<Self, String> {
        let has_login = keys.username.is_some() || keys.password.is_some() || keys.password_file.is_some();
        let login = Login {
            username: keys.username,
            password: keys.password,
            password_file: keys.password_file,
            ca_file: keys.ca_file,
            fingerprint: keys.certificate_sha256,
        };
        let has_own_trust = login.has_own_trust();
        // A table whose source was forgotten must not pass for one that is meant for imports.
        let is_for_imports =
            (keys.zones.is_some() || keys.video.is_some() || keys.retention != RetentionKeys::default())
                && !has_login
                && keys.video_source.is_none()
                && keys.first_frame_timeout.or(keys.stall_timeout).is_none();
        let zones = keys.zones.unwrap_or_default();
        let source = match (keys.source, keys.pipeline) {
            (Some(source), None) => parse(source.trim(), keys.realtime.unwrap_or(false), login)?,
            (None, Some(pipeline)) => Source::Pipeline(pipeline),
            (None, None) if is_for_imports => Source::Imports,
            _ => return Err(NO_SOURCE.into()),
        };
        if keys.realtime.is_some() && !matches!(source, Source::File { .. }) {
            return Err("`realtime` applies only to a file".into());
        }
        if keys.frame_rate.is_some() && !matches!(source, Source::File { .. }) {
            return Err("`frame_rate` applies only to a file".into());
        }
        if has_login && source.remote().is_none() {
            return Err("`username` and `password` apply only to an RTSP or HTTP camera".into());
        }
        let video_source = keys.video_source.map(|text| second_stream(text.trim(), &source)).transpose()?;
        if has_own_trust && !video_source.iter().chain([&source]).any(Source::is_encrypted) {
            return Err(
                "`ca_file` and `certificate_sha256` apply only to an rtsps:// or https:// camera".into()
            );
        }
        if zones.len() > MOST_ZONES {
            return Err(format!("a camera has at most {MOST_ZONES} zones"));
        }
        let timeout = |key: Option<Length>, default| match key.map_or(default * SECOND, |length| length.0) {
            timeout if timeout < SECOND => Err("a timeout must be at least 1s"),
            timeout => Ok(timeout),
        };
        Ok(Self {
            video: keys.video.unwrap_or(VideoMode::Activity),
            video_source,
            sound: keys.sound.unwrap_or(false),
            source,
            decoder: keys.decoder.unwrap_or(Decoder::Auto),
            frame_rate: keys.frame_rate,
            gate: keys.gate.unwrap_or(true),
            subjects: keys.subjects.unwrap_or(true),
            zones,
            first_frame_timeout: timeout(keys.first_frame_timeout, 45)?,
            stall_timeout: timeout(keys.stall_timeout, 10)?,
            retention: keys.retention,
        })
    }
}
