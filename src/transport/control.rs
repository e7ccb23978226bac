//! How `momentd model`, `export` and `doctor` reach the daemon on their machine: a socket in the data folder, for that folder's owner.
//!
//! A request is a line of JSON, and then the bundle if there is one, as the daemon may not be able to see its file.

mod users;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

pub use users::Users;

use crate::api::Caller;
use crate::archive::{Keep, Place};
use crate::bundles::{Change, Report};
use crate::config::Config;
use crate::daemon::{Daemon, DeviceStatus, offline};
use crate::files;
use crate::inference::{MOST_BUNDLE_BYTES, Package, Slot};
use crate::time::{Span, Wall};

#[derive(Serialize, Deserialize)]
enum Command {
    /// Answered with a series of [`Part`]s.
    Pictures(Place),
    List,
    /// Answered with the status.
    Status,
    Install {
        force: bool,
    },
    Rollback {
        slot: Option<Slot>,
        force: bool,
    },
}

#[derive(Serialize, Deserialize)]
enum Part {
    /// In base64.
    Picture(Span<Wall>, String),
    /// With whether the clock is synced.
    End(Result<bool, String>),
}

/// A socket's address has at most 107 bytes, so it is given by way of the open folder.
fn at_socket<T>(data_dir: &Path, open: impl FnOnce(PathBuf) -> std::io::Result<T>) -> std::io::Result<T> {
    let folder = File::open(data_dir)?;
    open(format!("/proc/self/fd/{}/control.socket", folder.as_raw_fd()).into())
}

fn send_pictures(daemon: &Daemon, place: &Place, mut stream: &UnixStream) -> Result<()> {
    let mut send = |part: Part| Ok(stream.write_all(&serde_json::to_vec(&part)?)?);
    let outcome = daemon
        .archive
        .keep_pictures(place, &mut |span, jpeg| send(Part::Picture(span, BASE64_STANDARD.encode(jpeg))));
    send(Part::End(outcome.map_err(|error| format!("{error:#}"))))
}

fn obey(daemon: &Daemon, stream: &UnixStream) -> Result<Report> {
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    let mut request = BufReader::new(stream.take(MOST_BUNDLE_BYTES + 1024));
    let mut line = String::new();
    let mut zip = Vec::new();
    request.read_line(&mut line)?;
    request.read_to_end(&mut zip)?;
    let caller = Caller::of_socket(stream)?;
    let change = |change| daemon.bundles.change(change, &caller, &daemon.audit);
    match serde_json::from_str(&line).context("the daemon does not know this command: restart it")? {
        Command::List => {}
        Command::Status => serde_json::to_writer(stream, &DeviceStatus::of(daemon))?,
        Command::Pictures(place) => send_pictures(daemon, &place, stream)?,
        Command::Install { force } => change(Change::Install { package: Package::unzip(&zip)?, force })?,
        Command::Rollback { slot, force } => change(Change::Rollback { slot, force })?,
    }
    Ok(daemon.bundles.report())
}

/// Serves until the process ends.
pub fn listen(data_dir: &Path, daemon: Arc<Daemon>) -> Result<()> {
    let bind = |path: PathBuf| {
        files::remove_if_there(&path)?;
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).map(|()| listener)
    };
    let listener = at_socket(data_dir, bind)
        .with_context(|| format!("cannot make a socket in {}", data_dir.display()))?;
    thread::Builder::new().name("control".into()).spawn(move || {
        for stream in listener.incoming() {
            let (Ok(stream), daemon) = (stream, daemon.clone()) else {
                thread::sleep(Duration::from_secs(1));
                continue;
            };
            thread::spawn(move || {
                serde_json::to_writer(&stream, &obey(&daemon, &stream).map_err(|error| format!("{error:#}")))
            });
        }
    })?;
    Ok(())
}

/// `None` if no daemon runs.
fn connect(config: &Config) -> Result<Option<UnixStream>> {
    match at_socket(&config.data_dir, UnixStream::connect) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Ok(None),
        stream => stream.map(Some).context("cannot reach the daemon: run this as its user"),
    }
}

fn send(mut stream: &UnixStream, command: &Command, zip: &[u8]) -> Result<()> {
    stream.write_all(&[&serde_json::to_vec(command)?[..], b"\n", zip].concat())?;
    Ok(stream.shutdown(Shutdown::Write)?)
}

/// `None` if no daemon runs.
pub fn status(config: &Config) -> Result<Option<DeviceStatus>> {
    let Some(stream) = connect(config)? else { return Ok(None) };
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    send(&stream, &Command::Status, &[])?;
    // The report that ends every reply follows it.
    let status =
        DeviceStatus::deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(&stream)));
    status.map(Some).ok().context("the daemon does not answer")
}

/// Gives `keep` the stored pictures, through the daemon or else without it. Says whether the clock is synced.
pub fn pictures(config: &Config, place: &Place, keep: Keep) -> Result<bool> {
    let Some(stream) = connect(config)? else { return offline::archive(config)?.keep_pictures(place, keep) };
    send(&stream, &Command::Pictures(place.clone()), &[])?;
    for part in
        serde_json::Deserializer::from_reader(BufReader::new(&stream)).into_iter().map_while(Result::ok)
    {
        match part {
            Part::Picture(span, jpeg) => keep(span, BASE64_STANDARD.decode(jpeg)?)?,
            Part::End(outcome) => return outcome.map_err(|error| anyhow!(error)),
        }
    }
    Err(anyhow!("the daemon stopped before it had given all the pictures"))
}

/// Makes a change, if one is given, through the daemon or else without it. Gives the state after that.
pub fn request(config: &Config, change: Option<Change>) -> Result<Report> {
    let Some(stream) = connect(config)? else { return offline::change_models(config, change) };
    let (command, zip) = match change {
        None => (Command::List, Vec::new()),
        Some(Change::Install { package, force }) => (Command::Install { force }, package.zip()?),
        Some(Change::Rollback { slot, force }) => (Command::Rollback { slot, force }, Vec::new()),
    };
    let exchange = || -> Result<Result<Report, String>> {
        send(&stream, &command, &zip)?;
        Ok(serde_json::from_reader(BufReader::new(&stream))?)
    };
    exchange()
        .context("the daemon stopped before it answered: see `momentd model list`")?
        .map_err(|error| anyhow!(error))
}
