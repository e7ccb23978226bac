//! Finds a device's media services, their profiles and each one's URL, and chooses which to index and to record.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use quick_xml::escape::escape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::soap::{Declined, Device, Service};
use super::xml::Element;
use crate::config::{MOST_CAMERAS, take_login};
use crate::ingest::NEXT;
use crate::name::excerpt;

const DEVICE: &str = "http://www.onvif.org/ver10/device/wsdl";
const MEDIA: &str = "http://www.onvif.org/ver10/media/wsdl";
/// Only this one lists H.265.
const MEDIA2: &str = "http://www.onvif.org/ver20/media/wsdl";
const MOST_PROFILES: usize = 4 * MOST_CAMERAS;
/// The width of stored pictures. A narrower substream is indexed only if there is no other.
const WIDE_ENOUGH: u32 = 640;

/// One of a camera's ONVIF profiles.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct OnvifStream {
    name: String,
    /// Such as `H264`, `H265` or `JPEG`.
    encoding: String,
    width: u32,
    height: u32,
    /// It has the host that was asked, as devices often name one that cannot be reached.
    url: String,
}

/// One picture, in each of the sizes in which a device sends it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OnvifChannel {
    /// The URL to index: the substream's, if there is one.
    source: String,
    /// The URL to record, if that is another: the main stream's.
    #[serde(skip_serializing_if = "Option::is_none")]
    video_source: Option<String>,
    /// The largest first.
    streams: Vec<OnvifStream>,
}

impl OnvifChannel {
    /// `streams` is not empty.
    fn of(mut streams: Vec<OnvifStream>) -> Self {
        let pixels = |stream: &OnvifStream| u64::from(stream.width) * u64::from(stream.height);
        streams.sort_by_key(|stream| std::cmp::Reverse(pixels(stream)));
        let mut usable =
            Vec::from_iter(streams.iter().filter(|stream| ["H264", "H265"].contains(&&*stream.encoding)));
        if usable.is_empty() {
            usable.push(&streams[0]);
        }
        let main = usable[0];
        let smaller = || usable.iter().filter(|stream| pixels(stream) < pixels(main));
        let sub = smaller().rfind(|stream| stream.width >= WIDE_ENOUGH).or(smaller().next()).unwrap_or(&main);
        let (source, video_source) = (sub.url.clone(), Some(main.url.clone()).filter(|url| *url != sub.url));
        Self { source, video_source, streams }
    }
}

/// `None` if the device declined.
fn unless_declined<T>(outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.is::<Declined>() { Ok(None) } else { Err(error) })
}

fn clock(reply: &Element) -> Option<Timestamp> {
    let utc = reply.find("UTCDateTime")?;
    let part = |name| utc.number::<i8>(name);
    let date = jiff::civil::Date::new(utc.number("Year")?, part("Month")?, part("Day")?).ok()?;
    let time = jiff::civil::Time::new(part("Hour")?, part("Minute")?, part("Second")?, 0).ok()?;
    TimeZone::UTC.to_timestamp(date.to_datetime(time)).ok()
}

/// Behind a router, a device names its own host and port. Only one that knows its host is believed about its port.
fn service_url(asked: &Url, reported: &str) -> Option<Url> {
    let (reported, mut url) = (Url::parse(reported).ok()?, asked.clone());
    if (reported.scheme(), reported.host()) == (asked.scheme(), asked.host()) {
        url.set_port(reported.port()).ok()?;
    }
    url.set_path(reported.path());
    url.set_query(reported.query());
    Some(url)
}

fn stream_url(asked: &Url, reported: &str) -> Option<String> {
    let mut url = Url::parse(reported).ok().filter(|url| matches!(url.scheme(), "rtsp" | "rtsps"))?;
    url.set_host(asked.host_str()).ok()?;
    take_login(&mut url);
    Some(url.into())
}

/// The newer first.
fn media_services(device: &mut Device, own: &Service) -> Result<Vec<Service>> {
    let service = |namespace, entry: Option<&Element>| {
        Some(Service { url: service_url(&own.url, entry?.text("XAddr")?)?, namespace })
    };
    let listed =
        unless_declined(device.call(own, "GetServices", "<IncludeCapability>false</IncludeCapability>"))?;
    let listed = listed.as_ref().and_then(|reply| reply.find("GetServicesResponse"));
    let services = Vec::from_iter([MEDIA2, MEDIA].into_iter().filter_map(|namespace| {
        service(namespace, listed?.all("Service").find(|entry| entry.text("Namespace") == Some(namespace)))
    }));
    if !services.is_empty() {
        return Ok(services);
    }
    // All that a device from before ONVIF 2.0 has.
    let capabilities = device.call(own, "GetCapabilities", "<Category>All</Category>")?;
    let media = service(MEDIA, capabilities.find("Media"));
    Ok(vec![media.with_context(|| {
        format!("it has no media service{NEXT}check that this is a camera or a recorder")
    })?])
}

/// Each with the token of the picture that it shows.
fn streams(device: &mut Device, service: &Service) -> Result<Vec<(String, OnvifStream)>> {
    let (wanted, setup, encoder) = match service.namespace {
        MEDIA2 => ("<Type>All</Type>", "<Protocol>RTSP</Protocol>", "VideoEncoder"),
        _ => (
            "",
            "<StreamSetup><tt:Stream>RTP-Unicast</tt:Stream>\
             <tt:Transport><tt:Protocol>RTSP</tt:Protocol></tt:Transport></StreamSetup>",
            "VideoEncoderConfiguration",
        ),
    };
    let (reply, mut found) = (device.call(service, "GetProfiles", wanted)?, Vec::new());
    let profiles = reply.find("GetProfilesResponse").into_iter().flat_map(|reply| reply.all("Profiles"));
    for profile in profiles.take(MOST_PROFILES) {
        let Some(encoder) = profile.find(encoder) else { continue };
        let fields = format!("{setup}<ProfileToken>{}</ProfileToken>", escape(&profile.token));
        // A recorder declines for a channel that has no camera.
        let reply = unless_declined(device.call(service, "GetStreamUri", &fields))?;
        let Some(url) = reply.and_then(|reply| stream_url(&service.url, reply.text("Uri")?)) else {
            continue;
        };
        let stream = OnvifStream {
            name: excerpt(profile.text("Name").unwrap_or(&profile.token)),
            encoding: excerpt(encoder.text("Encoding").unwrap_or_default()).to_uppercase().replace('.', ""),
            width: encoder.number("Width").unwrap_or(0),
            height: encoder.number("Height").unwrap_or(0),
            url,
        };
        found.push((profile.text("SourceToken").unwrap_or_default().into(), stream));
    }
    Ok(found)
}

pub fn channels(device: &mut Device, url: &Url) -> Result<Vec<OnvifChannel>> {
    let own = Service { url: url.clone(), namespace: DEVICE };
    if let Some(time) = device.call_openly(&own, "GetSystemDateAndTime")?.as_ref().and_then(clock) {
        device.skew = time.duration_since(Timestamp::now());
    }
    let mut declined = None;
    for service in media_services(device, &own)? {
        let mut pictures = Vec::<(String, Vec<OnvifStream>)>::new();
        match streams(device, &service) {
            Ok(streams) => {
                for (picture, stream) in streams {
                    match pictures.iter_mut().find(|(known, _)| *known == picture) {
                        Some((_, streams)) => streams.push(stream),
                        None => pictures.push((picture, vec![stream])),
                    }
                }
            }
            Err(error) if error.is::<Declined>() => declined = Some(error),
            Err(error) => return Err(error),
        }
        if !pictures.is_empty() {
            return Ok(pictures.into_iter().map(|(_, streams)| OnvifChannel::of(streams)).collect());
        }
    }
    declined.map_or_else(|| bail!("it lists no RTSP stream{NEXT}turn RTSP on in its own settings"), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_stream_is_recorded_and_the_smallest_that_is_wide_enough_is_indexed() {
        for (offered, source, video_source) in [
            (&[("H264", 640), ("H265", 3840), ("H264", 1280), ("H264", 352)][..], "640", Some("3840")),
            (&[("H264", 1920), ("H264", 320), ("H264", 352)], "352", Some("1920")),
            (&[("JPEG", 3840), ("H264", 1920), ("JPEG", 640)], "1920", None),
            (&[("JPEG", 640), ("JPEG", 1280)], "1280", None),
        ] {
            let stream = |&(encoding, width): &(&str, u32)| OnvifStream {
                name: String::new(),
                encoding: encoding.into(),
                width,
                height: width / 2,
                url: width.to_string(),
            };
            let channel = OnvifChannel::of(offered.iter().map(stream).collect());
            assert_eq!((channel.source.as_str(), channel.video_source.as_deref()), (source, video_source));
        }
    }

    #[test]
    fn no_url_that_a_device_reports_leads_to_another_host() {
        let asked = Url::parse("https://cam.test:8443/onvif/device_service").unwrap();
        for (reported, used) in [
            ("https://other.test:1/media?a", "https://cam.test:8443/media?a"),
            ("http://cam.test/media", "https://cam.test:8443/media"),
            ("https://cam.test:8899//other.test/media", "https://cam.test:8899//other.test/media"),
        ] {
            assert_eq!(service_url(&asked, reported).unwrap().as_str(), used);
        }
        assert_eq!(
            stream_url(&asked, "rtsp://me:p@other.test:554/1?a=1").unwrap(),
            "rtsp://cam.test:554/1?a=1"
        );
        assert_eq!(stream_url(&asked, "file:///a"), None);
    }
}
