//! Words a camera's failure: its address, the cause, and the next step.

use gio::{IOErrorEnum, TlsCertificateFlags as Flaws};
use gstreamer::ResourceError;

use super::connect::Failure;
use crate::config::{Decoder, Login, Source};
use crate::ingest::source::network::{self, Unreached};
use crate::ingest::source::pipeline::Diagnostics;

pub const NEXT: &str = ". Next: ";

/// A URL's path and query are left out, as they may hold a token.
pub fn address(source: &Source) -> Option<String> {
    match source {
        Source::V4l2 { device } => Some(device.clone()),
        Source::Csi { sensor } => Some(format!("csi://{sensor}")),
        _ => {
            let (url, _) = source.remote()?;
            Some(format!("{}://{}:{}", url.scheme(), url.host_str()?, network::port(&url)))
        }
    }
}

pub(super) fn unreached(login: &Login, why: &Unreached) -> (String, &'static str) {
    match why {
        Unreached::Certificate(flaws, _) => {
            let (flaw, step) = if login.fingerprint.is_some() {
                (
                    "is not the one that was trusted",
                    "if the camera has a new certificate, test it in the console and trust that, or correct its certificate_sha256",
                )
            } else if flaws.contains(Flaws::UNKNOWN_CA) && login.ca_file.is_some() {
                (
                    "is not in ca_file, nor signed by one that is",
                    "if the camera has a new certificate, put that in ca_file",
                )
            } else if flaws.contains(Flaws::UNKNOWN_CA) {
                (
                    "is not trusted",
                    "test the camera in the console and trust its certificate there, or set its certificate_sha256 or ca_file",
                )
            } else if flaws.contains(Flaws::BAD_IDENTITY) {
                ("is for another name", "use that name in its URL, or put the certificate itself in ca_file")
            } else if flaws.intersects(Flaws::EXPIRED | Flaws::NOT_ACTIVATED) {
                ("has expired or is not valid yet", "check this machine's clock, or renew the certificate")
            } else {
                ("is revoked or too weak", "give the camera a new certificate")
            };
            (format!("its TLS certificate {flaw}"), step)
        }
        Unreached::Other(error) if error.kind::<gio::ResolverError>().is_some() => {
            ("its host name is not known".into(), "correct the name in its URL, or use its IP address")
        }
        Unreached::Other(error) if error.matches(gio::TlsError::Unavailable) => {
            ("GStreamer has no TLS".into(), "apt install glib-networking")
        }
        Unreached::Other(error) if error.kind::<gio::TlsError>().is_some() => (
            format!("TLS failed ({})", error.message()),
            "check that this port is the camera's encrypted one",
        ),
        Unreached::Other(error) if error.matches(IOErrorEnum::ConnectionRefused) => (
            "it refused the connection".into(),
            "check its address and port, and that its stream is turned on in its own settings",
        ),
        Unreached::Other(error) => (
            format!("it cannot be reached ({})", error.message()),
            "check its address and port, that it has power, and that its network can be reached from here",
        ),
    }
}

/// What a camera on the network did wrong, where that is known.
fn of_remote(source: &Source, login: &Login, failure: &Failure) -> Option<(String, &'static str)> {
    let Failure { cause, seen, stalled, tried_udp, .. } = failure;
    let rtsp = matches!(source, Source::Rtsp { .. });
    let (what, step) = match &failure.unreached {
        Some(why) => return Some(unreached(login, why)),
        _ if failure.is(ResourceError::NotAuthorized) && login.username.is_none() => {
            ("it asks for a login", "set its username and password")
        }
        _ if failure.is(ResourceError::NotAuthorized) => {
            ("it refused the login", "correct its username and password; in a URL, percent-encode @ # % / ?")
        }
        _ if failure.is(ResourceError::NotFound) => {
            ("it has no such stream", "correct the path in its URL; the camera's manual has it")
        }
        _ if seen.flowed => return None,
        _ if !rtsp && seen.described && !stalled => (
            "it sends no MJPEG stream",
            "use the URL of its MJPEG or RTSP stream, not of a page or a snapshot",
        ),
        _ if rtsp && seen.described && seen.video_track.is_none() => {
            ("its stream has no video track", "correct the path in its URL; the camera's manual has it")
        }
        _ if *tried_udp && *stalled => (
            "it sends no video over TCP or UDP",
            "check that no firewall drops its UDP, or raise its first_frame_timeout",
        ),
        _ if *tried_udp => {
            ("it refused to send video over TCP and over UDP", "check that it has room for another viewer")
        }
        _ if seen.video_track.is_some() && !stalled => {
            ("it refused to send video over TCP", "check that it has room for another viewer, or use rtsp://")
        }
        _ => return None,
    };
    Some((format!("{what} ({cause})"), step))
}

fn usual_step(source: &Source, error: &str) -> &'static str {
    let says = |words: &str| error.contains(words);
    match source {
        _ if says("cannot write") => "see the disk's check in `momentd doctor`",
        _ if says("no frame came") => {
            "check that it is sending, or raise its first_frame_timeout or stall_timeout"
        }
        _ if says("--frame-rate") => "set its frame_rate",
        _ if says("again and again") => "restart momentd, and if it recurs the board",
        _ if says("ca_file") => "correct its ca_file",
        _ if says("missing a plug-in") => "set the camera to H.264 or H.265, and its `decoder` to auto",
        Source::Rtsp { .. } => "check its address and port, that it has power, and that it serves RTSP",
        Source::Http { .. } => "check its address and port, that it has power, and that it serves MJPEG",
        Source::File { .. } => "correct its path, and check that this user can read it and that it plays",
        Source::V4l2 { .. } => "check that it is plugged in, and that no other program has it open",
        Source::Csi { .. } => "check its ribbon cable, and run `systemctl restart nvargus-daemon`",
        Source::Pipeline(_) => "try it with gst-launch-1.0, followed by `! fakesink`",
        Source::Imports => "give it a source",
    }
}

pub fn explain(source: &Source, failure: &Failure) -> String {
    let known = source.remote().and_then(|(_, login)| of_remote(source, login, failure));
    let on_hardware = failure.seen.decoder == Some(Decoder::Nvidia) && !matches!(source, Source::Csi { .. });
    let (cause, step) = known.unwrap_or_else(|| match *failure.seen {
        Diagnostics { resized: true, .. } => {
            (failure.cause.clone(), "if this recurs, set its `decoder` to software")
        }
        Diagnostics { untimed: false, .. } if on_hardware && failure.is_the_decoders(source) => (
            format!("the hardware decoder failed ({})", failure.cause),
            "set its `decoder` to auto or software",
        ),
        _ => (failure.cause.clone(), usual_step(source, &failure.cause)),
    });
    format!("{}{cause}{NEXT}{step}", address(source).map(|address| address + ": ").unwrap_or_default())
}

/// Parts any error in a camera's status into what went wrong and what to do.
pub fn cause_and_step<'a>(source: &Source, error: &'a str) -> (&'a str, &'a str) {
    error.rsplit_once(NEXT).unwrap_or_else(|| (error, usual_step(source, error)))
}
