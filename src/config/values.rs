//! Setting values that need parsing.

use std::fmt;

use jiff::tz::TimeZone;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::name::excerpt;
use crate::time::{Nanos, nanos, parse_span};
use crate::words::words;

/// Text that must not reach a log.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

words! { Provider { TensorRt = "tensorrt", Cuda = "cuda", Cpu = "cpu" } }
words! {
    /// `Auto` tries fp16 on TensorRT and int8 on the CPU before fp32.
    Precision { Auto = "auto", Fp32 = "fp32" }
}
words! {
    /// What a key may sign.
    Scope { Fleet = "fleet", Site = "site" }
}
words! {
    /// Which of a camera's own video is kept.
    VideoMode { Activity = "activity", All = "all", None = "none" }
}
words! { Decoder { Auto = "auto", Nvidia = "nvidia", Software = "software" } }

/// An array, or one comma-separated string as a variable gives it.
pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Provider>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of words")]
    enum Words {
        Many(Vec<String>),
        Joined(String),
    }
    let words = match Words::deserialize(deserializer)? {
        Words::Many(words) => words,
        Words::Joined(words) => words.split(',').map(str::to_owned).collect(),
    };
    words.into_iter().map(Provider::try_from).collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}

pub fn public_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.authority().find('@').is_none()
            && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(String::deserialize(deserializer)?.trim()).ok().filter(plain);
    url.map(Some)
        .ok_or(serde::de::Error::custom("expected an http:// or https:// address with no login or query"))
}

pub fn time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    let name = String::deserialize(deserializer)?;
    TimeZone::get(name.trim()).map_err(|_| {
        serde::de::Error::custom(format!(
            "{name:?} is not a time zone that tzdata knows, such as Europe/Berlin"
        ))
    })
}

/// A length of time, such as `90s`, `1h 30m` or `14d`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "span")]
pub struct Length(pub Nanos);

impl TryFrom<String> for Length {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim() {
            "0" => Ok(Self(0)),
            text if text.starts_with('-') => Err(format!("{text:?} is negative")),
            text => parse_span(text).map(Self),
        }
    }
}

/// A number of bytes, such as `500MB` or `20GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "size")]
pub struct Size(pub u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let size = text.trim().parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.as_u64()))
            .map_err(|_| format!("{text:?} is not a size such as 500MB or 20GiB"))
    }
}

/// Frames a second, kept as the length of one frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct FrameRate(pub Nanos);

impl std::str::FromStr for FrameRate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (frames, seconds) = text.split_once('/').unwrap_or((text, "1"));
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
        let rate = number(frames).zip(number(seconds)).map(|(frames, seconds)| frames / seconds);
        rate.filter(|rate| (0.1..=240.0).contains(rate)).map(|rate| Self(nanos(1.0 / rate))).ok_or_else(
            || format!("{:?} is not a frame rate from 0.1 to 240, such as 12.5 or 30000/1001", excerpt(text)),
        )
    }
}

impl TryFrom<String> for FrameRate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The SHA-256 of a certificate, in lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Fingerprint(pub String);

impl TryFrom<String> for Fingerprint {
    type Error = &'static str;

    /// Browsers and `openssl` part the bytes with colons or spaces.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = hex::decode(text.replace([':', ' '], "")).ok().filter(|bytes| bytes.len() == 32);
        bytes.map(|bytes| Self(hex::encode(bytes))).ok_or("a certificate's SHA-256 has 64 hex digits")
    }
}

/// Takes the user name and password out of `url`.
pub fn take_login(url: &mut Url) -> (Option<String>, Option<Secret>) {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let username = Some(decode(url.username())).filter(|name| !name.is_empty());
    let password = url.password().map(|password| Secret(decode(password)));
    // These fail only for a URL with no host, which has no login either.
    let _ = (url.set_username(""), url.set_password(None));
    (username, password)
}

/// Parses a URL without ever quoting it, as it may hold a password.
pub fn parse_url(text: &str) -> Result<Url, String> {
    const HINT: &str = "percent-encode any @ # % / ? in the password, or give it in password_file";
    let url = Url::parse(text.trim()).map_err(|error| format!("the URL is not valid ({error}); {HINT}"))?;
    if url.fragment().is_some() {
        return Err(format!("the URL holds a #; {HINT}"));
    }
    url.host().ok_or("the URL names no host")?;
    Ok(url)
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct BrokerUrl {
    pub host: String,
    pub port: u16,
    pub tls: bool,
    pub username: Option<String>,
    pub password: Option<Secret>,
}

impl TryFrom<String> for BrokerUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const SCHEMES: &str = "the URL must start with mqtt:// or mqtts://";
        let mut url = if text.contains("://") { parse_url(&text)? } else { return Err(SCHEMES.into()) };
        let (tls, default_port) = match url.scheme() {
            "mqtt" => (false, 1883),
            "mqtts" => (true, 8883),
            _ => return Err(SCHEMES.into()),
        };
        let (username, password) = take_login(&mut url);
        let host = url.host_str().unwrap_or_default().to_owned();
        Ok(Self { host, port: url.port().unwrap_or(default_port), tls, username, password })
    }
}
