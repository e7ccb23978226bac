//! The settings: a TOML file, overridden by `MOMENTD_*` variables.

mod load;
mod schedule;
mod source;
#[cfg(test)]
mod tests;
mod values;
mod watch;
mod zone;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use serde::Deserialize;

pub use source::{Login, Source};
#[cfg(test)]
pub use values::Secret;
pub use values::{BrokerUrl, Decoder, FrameRate, Precision, Provider, Scope};
pub use watch::{MOST_WATCHES, Watch};
pub use zone::{Crop, MOST_ZONES};

use crate::name::Name;
use crate::time::{Nanos, SECOND};
use values::{Length, Size};

const DAY: Nanos = 86_400 * SECOND;
pub const EXAMPLE: &str = include_str!("example.toml");
pub const MOST_CAMERAS: usize = 64;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub device: Name,
    /// In which "yesterday" and "2pm" are meant.
    #[serde(deserialize_with = "values::time_zone")]
    pub time_zone: TimeZone,
    /// Footage, samples and installed bundles.
    pub data_dir: PathBuf,
    /// Where cameras' pictures go, if not beside their index.
    pub pictures_dir: Option<PathBuf>,
    /// What `momentd setup` fetches.
    pub assets_dir: PathBuf,
    /// What can be made again: embeddings of files, and TensorRT engines.
    pub cache_dir: PathBuf,
    /// Who on this machine is served with no token, beside root and the daemon's own user: names or ids.
    pub allow_users: Vec<String>,
    #[serde(skip)]
    video_cache: Option<PathBuf>,
    pub mqtt: Mqtt,
    pub http: Http,
    pub home_assistant: HomeAssistant,
    pub inference: Inference,
    pub captioner: CaptionServer,
    retention: RetentionKeys,
    pub feedback: Feedback,
    pub refresh: Refresh,
    pub keys: BTreeMap<Name, PinnedKey>,
    pub cameras: BTreeMap<Name, Camera>,
    pub watches: BTreeMap<Name, Watch>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mqtt {
    /// `None` for the embedded broker.
    pub url: Option<BrokerUrl>,
    /// The embedded broker's address.
    pub listen: SocketAddr,
    pub username: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub client_id: Option<String>,
    pub topic_prefix: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub enabled: bool,
    /// `None` for the default, which may be taken.
    pub listen: Option<SocketAddr>,
    pub token_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::public_url")]
    pub public_url: Option<url::Url>,
    pub link_lifetime: Length,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HomeAssistant {
    pub enabled: bool,
    pub prefix: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inference {
    /// The ONNX Runtime library, in place of the one that `momentd setup` fetches.
    pub runtime: Option<PathBuf>,
    /// The base bundle, a folder or a zip file, that runs until another is installed, in place of the built-in one.
    pub base_bundle: Option<PathBuf>,
    #[serde(deserialize_with = "values::list")]
    pub providers: Vec<Provider>,
    pub precision: Precision,
    /// For each model; 0 for one a core.
    pub threads: usize,
    /// The most frames that are encoded at once; 0 for the provider's default.
    pub batch: usize,
    #[serde(skip)]
    pub builds: Builds,
}

/// An OpenAI-compatible server that writes the captions.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaptionServer {
    /// `None` for the captioner on this machine.
    #[serde(deserialize_with = "values::public_url")]
    pub url: Option<url::Url>,
    pub model: String,
    pub api_key_file: Option<PathBuf>,
    pub timeout: Length,
}

/// When a TensorRT engine that is not in the cache is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub enum Builds {
    #[default]
    First,
    /// While a slower provider serves.
    Meanwhile,
    Never,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Feedback {
    pub max_bytes: Size,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Refresh {
    pub enabled: bool,
    pub after_samples: u32,
    pub every: Length,
    pub send_pictures: bool,
}

/// It has the key or its file, and not both.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedKey {
    pub public_key: Option<String>,
    pub public_key_file: Option<PathBuf>,
    pub scope: Scope,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct RetentionKeys {
    index: Option<Length>,
    pictures: Option<Length>,
    max_bytes: Option<Size>,
    pictures_per_day: Option<Size>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "source::CameraKeys")]
pub struct Camera {
    pub source: Source,
    pub decoder: Decoder,
    /// For a file that is a bare stream.
    pub frame_rate: Option<FrameRate>,
    /// Whether unchanged frames skip the encoder.
    pub gate: bool,
    pub subjects: bool,
    pub zones: BTreeMap<Name, Crop>,
    pub first_frame_timeout: Nanos,
    pub stall_timeout: Nanos,
    retention: RetentionKeys,
}

impl Camera {
    /// Whether the two differ at most in how long their footage is kept.
    pub fn records_like(&self, other: &Self) -> bool {
        *self == Self { retention: self.retention.clone(), ..other.clone() }
    }
}

/// How long footage is kept, and how much of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub index: crate::time::Nanos,
    pub pictures: crate::time::Nanos,
    pub max_bytes: u64,
}

impl Config {
    /// Keeps only what says how models run, and puts all that is stored in `folder`.
    pub fn isolate(&mut self, folder: &Path) {
        (self.data_dir, self.video_cache) = (folder.join("data"), Some(folder.join("videos")));
        (self.cameras, self.watches, self.retention) = Default::default();
    }

    pub fn building(&self, builds: Builds) -> Self {
        Self { inference: Inference { builds, ..self.inference.clone() }, ..self.clone() }
    }

    /// How many bytes of pictures a camera may write in a day.
    pub fn pictures_per_day(&self, camera: &Camera) -> Option<u64> {
        camera.retention.pictures_per_day.or(self.retention.pictures_per_day).map(|size| size.0)
    }

    /// Whether the two differ in more than a reload applies.
    pub fn needs_restart_for(&self, other: &Self) -> bool {
        let fixed = |config: &Self| {
            let (cameras, watches, retention) = Default::default();
            format!("{:?}", Self { cameras, watches, retention, ..config.building(Builds::First) })
        };
        fixed(self) != fixed(other)
    }

    /// These settings with all that a reload takes from `new`.
    pub fn reloaded(&self, new: Self) -> Self {
        Self { cameras: new.cameras, watches: new.watches, retention: new.retention, ..self.clone() }
    }

    /// Where `ground` and `eval` keep embeddings.
    pub fn video_cache(&self) -> PathBuf {
        self.video_cache.clone().unwrap_or_else(|| self.cache_dir.join("videos"))
    }

    /// The limits for `camera`, or those for the whole device.
    pub fn retention(&self, camera: Option<&Camera>) -> Retention {
        let keys = || camera.map(|camera| &camera.retention).into_iter().chain([&self.retention]);
        Retention {
            index: keys().find_map(|keys| keys.index).map_or(14 * DAY, |length| length.0),
            pictures: keys().find_map(|keys| keys.pictures).map_or(3 * DAY, |length| length.0),
            max_bytes: keys().find_map(|keys| keys.max_bytes).map_or(20_000_000_000, |size| size.0),
        }
    }
}

/// momentd's folder under an XDG base directory.
fn xdg(variable: &str, under_home: &str) -> PathBuf {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    base.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(under_home)).join("momentd")
}

impl Default for Config {
    fn default() -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let data = xdg("XDG_DATA_HOME", ".local/share");
        let root = rustix::process::geteuid().is_root();
        Self {
            device: Name::resembling(host.split('.').next().unwrap_or_default()),
            time_zone: TimeZone::system(),
            data_dir: if root { "/var/lib/momentd".into() } else { data.join("data") },
            assets_dir: data.join("assets"),
            cache_dir: xdg("XDG_CACHE_HOME", ".cache"),
            pictures_dir: None,
            allow_users: Vec::new(),
            video_cache: None,
            mqtt: Mqtt::default(),
            http: Http::default(),
            home_assistant: HomeAssistant::default(),
            inference: Inference::default(),
            captioner: CaptionServer::default(),
            retention: RetentionKeys::default(),
            feedback: Feedback::default(),
            refresh: Refresh::default(),
            keys: BTreeMap::new(),
            cameras: BTreeMap::new(),
            watches: BTreeMap::new(),
        }
    }
}

impl Default for Mqtt {
    fn default() -> Self {
        Self {
            url: None,
            listen: ([127, 0, 0, 1], 1883).into(),
            username: None,
            password_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            client_id: None,
            topic_prefix: "momentd".into(),
        }
    }
}

impl Default for Http {
    fn default() -> Self {
        Self { enabled: true, listen: None, token_file: None, public_url: None, link_lifetime: Length(DAY) }
    }
}

impl Default for HomeAssistant {
    fn default() -> Self {
        Self { enabled: false, prefix: "homeassistant".into() }
    }
}

impl Default for Inference {
    fn default() -> Self {
        let providers = vec![Provider::TensorRt, Provider::Cuda, Provider::Cpu];
        Self {
            runtime: None,
            base_bundle: None,
            providers,
            precision: Precision::Auto,
            threads: 0,
            batch: 0,
            builds: Builds::First,
        }
    }
}

impl Default for CaptionServer {
    fn default() -> Self {
        Self { url: None, model: String::new(), api_key_file: None, timeout: Length(120 * SECOND) }
    }
}

impl Default for Feedback {
    fn default() -> Self {
        Self { max_bytes: Size(1_000_000_000) }
    }
}

impl Default for Refresh {
    fn default() -> Self {
        Self { enabled: false, after_samples: 10, every: Length(7 * DAY), send_pictures: false }
    }
}
