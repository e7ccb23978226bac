//! What RTSP and HTTP cameras need beyond their templates: a track, a transport, and a certificate to trust.

use std::cell::Cell;
use std::path::Path;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::{Either, select};
use gio::TlsCertificateFlags as Flaws;
use gio::prelude::*;
use gstreamer::{self as gst, glib, prelude::*};
use url::Url;

use super::decoders::on_data;
use super::pipeline::{Plan, SharedDiagnostics};
use crate::config::{Fingerprint, Login};
use crate::files;
use crate::sync::{Stop, lock};

/// For how many seconds a camera may keep momentd's own calls waiting.
const PATIENCE: u32 = 5;

pub fn password(login: &Login) -> Result<Option<String>> {
    let from_file = login.password_file.as_deref().map(files::read_secret).transpose()?;
    Ok(from_file.or(login.password.clone().map(|password| password.0)))
}

pub fn port(url: &Url) -> u16 {
    // GStreamer takes 554 for rtsps too.
    url.port_or_known_default().unwrap_or(554)
}

fn certificates(ca_file: &Path) -> Result<Vec<gio::TlsCertificate>> {
    let list = gio::TlsCertificate::list_new_from_file(ca_file);
    let list = list.with_context(|| format!("cannot read the ca_file {}", ca_file.display()))?;
    ensure!(!list.is_empty(), "the ca_file {} holds no PEM certificate", ca_file.display());
    Ok(list)
}

fn fingerprint(certificate: &gio::TlsCertificate) -> Fingerprint {
    Fingerprint(files::sha256(certificate.certificate().as_deref().unwrap_or_default()))
}

/// What is still wrong, given what `login` trusts, with a certificate in which the system found `flaws`.
///
/// One that is itself trusted is right whatever name and dates it bears: a camera makes its own
/// before it knows its address or the time.
fn judge(login: &Login, connection: &gio::TlsConnection, peer: &gio::TlsCertificate, flaws: Flaws) -> Flaws {
    if login.fingerprint == Some(fingerprint(peer)) {
        return Flaws::empty();
    }
    let Some(ca_file) = &login.ca_file else { return flaws };
    if certificates(ca_file).is_ok_and(|list| list.iter().any(|known| known.is_same(peer))) {
        return Flaws::empty();
    }
    let Some(name) =
        connection.dynamic_cast_ref::<gio::TlsClientConnection>().and_then(|it| it.server_identity())
    else {
        return flaws;
    };
    let verified = gio::TlsFileDatabase::new(ca_file).and_then(|database| {
        database.verify_chain(
            peer,
            gio::TLS_DATABASE_PURPOSE_AUTHENTICATE_SERVER,
            Some(&name),
            gio::TlsInteraction::NONE,
            gio::TlsDatabaseVerifyFlags::NONE,
            gio::Cancellable::NONE,
        )
    });
    verified.unwrap_or(flaws)
}

pub fn prepare_rtsp(
    source: &gst::Element,
    login: &Login,
    plan: &Plan,
    diagnostics: &SharedDiagnostics,
) -> Result<()> {
    if plan.udp {
        source.set_property_from_str("protocols", "udp+udp-mcast");
    }
    // One track of sound or metadata that the camera refuses would fail them all.
    let diagnostics = diagnostics.clone();
    let wants_sound = AtomicBool::new(plan.tap.as_ref().is_some_and(|tap| tap.takes_sound()));
    source.connect("select-stream", false, move |values| {
        let (track, caps) = (values[1].get::<u32>().ok(), values[2].get::<gst::Caps>().ok());
        let is = |media| {
            caps.as_ref().is_some_and(|caps| caps.iter().any(|track| track.get("media") == Ok(media)))
        };
        let (is_video, is_sound) = (is("video"), is("audio") && wants_sound.swap(false, Ordering::Relaxed));
        let mut seen = lock(&diagnostics);
        seen.described = true;
        seen.video_track = seen.video_track.or(track.filter(|_| is_video));
        Some((is_sound || is_video && seen.video_track == track).to_value())
    });
    if login.has_own_trust() {
        login.ca_file.as_deref().map(certificates).transpose()?;
        let login = login.clone();
        source.connect("accept-certificate", false, move |values| {
            let trusted = match (values[1].get(), values[2].get(), values[3].get()) {
                (Ok(connection), Ok(peer), Ok(flaws)) => judge(&login, connection, peer, flaws).is_empty(),
                _ => false,
            };
            Some(trusted.to_value())
        });
    }
    Ok(())
}

pub fn prepare_http(source: &gst::Element, login: &Login, diagnostics: &SharedDiagnostics) -> Result<()> {
    // The relay uses it.
    login.ca_file.as_deref().map(certificates).transpose()?;
    on_data(source, "src", diagnostics, |seen| seen.described = true)
}

/// A playlist's demuxer would open whatever the playlist names, and that may be a file of this machine.
pub fn refuse_playlists(decodebin: &gst::Element) {
    const PLAYLISTS: [&str; 4] =
        ["application/x-hls", "application/dash+xml", "application/vnd.ms-sstr+xml", "application/sdp"];
    decodebin.connect("autoplug-continue", false, |values| {
        let caps = values[2].get::<gst::Caps>().ok();
        let is_playlist =
            caps.is_some_and(|caps| caps.iter().any(|format| PLAYLISTS.contains(&format.name().as_str())));
        Some((!is_playlist).to_value())
    });
}

/// Why no connection to a camera could be made.
#[derive(Clone, Debug)]
pub enum Unreached {
    Certificate(Flaws, Fingerprint),
    Other(glib::Error),
}

pub async fn dial(url: &Url, login: &Login) -> Result<gio::SocketConnection, Unreached> {
    let (client, refused) = (gio::SocketClient::new(), Rc::new(Cell::new(None)));
    client.set_timeout(PATIENCE);
    client.set_enable_proxy(false);
    client.set_tls(matches!(url.scheme(), "rtsps" | "https"));
    let (login, found) = (login.clone(), refused.clone());
    client.connect_event(move |_, event, _, connection| {
        if event == gio::SocketClientEvent::TlsHandshaking
            && let Some(connection) = connection.and_then(|it| it.downcast_ref::<gio::TlsConnection>())
        {
            let (login, found) = (login.clone(), found.clone());
            connection.connect_accept_certificate(move |connection, peer, flaws| {
                let flaws = judge(&login, connection, peer, flaws);
                found.set((!flaws.is_empty()).then(|| Unreached::Certificate(flaws, fingerprint(peer))));
                flaws.is_empty()
            });
        }
    });
    let connection = client.connect_to_host_future(url.host_str().unwrap_or_default(), port(url)).await;
    connection.map_err(|error| refused.take().unwrap_or(Unreached::Other(error)))
}

/// Runs GIO's work on this thread. `None` if told to stop first.
pub fn until<T>(stop: &Stop, work: impl Future<Output = T>) -> Option<T> {
    let stopped = async {
        while !stop.requested() {
            glib::timeout_future(Duration::from_millis(200)).await;
        }
    };
    let context = glib::MainContext::new();
    let done = context.block_on(async {
        match select(pin!(work), pin!(stopped)).await {
            Either::Left((done, _)) => Some(done),
            Either::Right(_) => None,
        }
    });
    // What was cancelled holds its socket until it has been told so.
    while context.iteration(false) {}
    done
}
