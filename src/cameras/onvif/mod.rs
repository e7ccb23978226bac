//! The operation that asks a camera or a recorder for its streams, by ONVIF.

mod media;
mod soap;
mod xml;

use std::time::Instant;

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::trial::CameraTrouble;
use super::{CameraSetup, secrets};
use crate::api::{Body, Call, Lane, Operation, Problem};
use crate::config::{Fingerprint, Login, parse_url, take_login};
use crate::ingest::knock;
use media::OnvifChannel;
use soap::Device;

/// Ask an ONVIF device for its streams. Nothing is stored.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskOnvif {
    /// A host, a host and port, or the URL of the device service.
    address: String,
    username: Option<String>,
    password: Option<String>,
    /// For `https://`: that of a certificate to trust.
    certificate_sha256: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OnvifStreams {
    /// The scheme, host and port that were asked.
    address: String,
    /// One for a camera, and one for each of a recorder's cameras.
    channels: Vec<OnvifChannel>,
    /// Why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    trouble: Option<CameraTrouble>,
}

fn device_service(address: &str) -> Result<Url, Problem> {
    const FORMS: &str = "address must be a host, a host and port, or an http:// or https:// URL";
    let address = match address.trim() {
        url if url.contains("://") => url.into(),
        host if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("http://[{host}]"),
        host => format!("http://{host}"),
    };
    let url = parse_url(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or(Problem::invalid(FORMS))?;
    if url.path() == "/" {
        url.set_path("/onvif/device_service");
    }
    Ok(url)
}

impl Operation for AskOnvif {
    type Owner = CameraSetup;
    type Reply = OnvifStreams;
    const TOPIC: &str = "onvif";
    const LANE: Lane = Lane::Cameras;
    const OVER_MQTT: bool = false;

    fn read(body: Body) -> Result<Self, Problem> {
        secrets::read(body)
    }

    fn serve(&self, _: &CameraSetup, call: &Call) -> Result<OnvifStreams, Problem> {
        call.job.check()?;
        let mut url = device_service(&self.address)?;
        let (username, password) = take_login(&mut url);
        let fingerprint = self.certificate_sha256.clone().map(Fingerprint::try_from).transpose();
        let mut device = Device {
            trust: Login { fingerprint: fingerprint.map_err(Problem::invalid)?, ..Login::default() },
            username: self.username.clone().filter(|name| !name.is_empty()).or(username),
            password: self.password.clone().or(password.map(|password| password.0)).unwrap_or_default(),
            skew: Default::default(),
            takes_tokens: false,
            began: Instant::now(),
            stop: &call.job.stop,
        };
        let address = url.origin().ascii_serialization();
        let found = knock(&url, &device.trust, device.stop)
            .map_err(anyhow::Error::from)
            .and_then(|()| media::channels(&mut device, &url))
            .context(address.clone());
        Ok(match found {
            Ok(channels) => OnvifStreams { address, channels, trouble: None },
            Err(error) => {
                let trouble = Some(CameraTrouble::of(&error, soap::NOT_ONVIF));
                OnvifStreams { address, channels: Vec::new(), trouble }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_be_typed_in_any_of_its_forms() {
        for (typed, url) in [
            (" cam.test ", "http://cam.test/onvif/device_service"),
            ("cam.test:8000", "http://cam.test:8000/onvif/device_service"),
            ("::1", "http://[::1]/onvif/device_service"),
            ("HTTPS://cam.test/", "https://cam.test/onvif/device_service"),
            ("http://cam.test:2020/onvif/service", "http://cam.test:2020/onvif/service"),
        ] {
            assert_eq!(device_service(typed).unwrap().as_str(), url);
        }
        assert!(
            ["", "rtsp://cam.test", "file:///a", "a b"].iter().all(|typed| device_service(typed).is_err())
        );
    }
}
