//! The keys of a `[cameras.NAME]` table that a remote caller may give. None of them names a file or runs a pipeline.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{Decoder, VideoMode};
use super::{Camera, Zones};
use crate::name::Name;

/// A device's name has no `..` in it, so it cannot lead out of `/dev`.
static ALLOWED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^((?i:rtsps?|https?|csi)://.*|/dev/video\d+|/dev/v4l/by-(id|path)/\w[^/\x00]*)$")
        .expect("valid")
});

/// The keys of a `[cameras.NAME]` table, without those that name a file or a pipeline.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CameraSettings {
    /// `rtsp://…`, `rtsps://…`, `http://…`, `https://…`, `/dev/videoN`, `/dev/v4l/by-id/…`, `/dev/v4l/by-path/…` or
    /// `csi://N`. A camera with none has only imports. In a reply, `***` stands for what looks like a secret, and a
    /// URL that is sent back like that is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// A second RTSP stream, which is recorded while `source` is indexed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video_source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// It is never in a reply. Leave it out to keep the stored one, which works only while the camera's host, port,
    /// scheme and certificate stay the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    /// That of a certificate to trust, as `camera/test` gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decoder: Option<Decoder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video: Option<VideoMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sound: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subjects: Option<bool>,
    /// Leave it out to keep the camera's zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<BTreeMap<Name, [f64; 4]>>")]
    pub zones: Option<Zones>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_frame_timeout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_timeout: Option<String>,
    /// Any of the `[retention]` keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<BTreeMap<Name, String>>,
}

impl fmt::Debug for CameraSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl CameraSettings {
    /// Those that are given.
    pub fn sources(&mut self) -> impl Iterator<Item = &mut String> {
        self.source.iter_mut().chain(&mut self.video_source)
    }

    /// They pass the same checks as the settings file's do.
    pub fn camera(&self) -> Result<Camera, String> {
        let mut keys = Self { zones: Some(self.zones.clone().unwrap_or_default()), ..self.clone() };
        if !keys.sources().all(|source| ALLOWED.is_match(source)) {
            return Err("a source must start with rtsp://, rtsps://, http://, https:// or csi://, or be a device such \
                        as /dev/video0; only the settings file can name a file or a pipeline"
                .into());
        }
        serde_path_to_error::deserialize(serde_json::json!(keys)).map_err(|error| {
            if error.path().iter().len() == 0 { error.inner().to_string() } else { error.to_string() }
        })
    }
}
