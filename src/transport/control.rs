//! How `momentd model`, `export` and `doctor` reach the daemon on their machine: a socket in the data folder, for that folder's owner.
//!
//! A request is a line of JSON, and then the bundle if there is one, as the daemon may not be able to see its file.

mod users;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

pub use users::Users;

use crate::api::Caller;
use crate::archive::Place;
use crate::audit::Audit;
use crate::bundles::{Change, Report};
use crate::config::Config;
use crate::daemon::{Daemon, DeviceStatus, offline};
use crate::evidence::{self, Manifest, Sink};
use crate::files;
use crate::inference::{MOST_BUNDLE_BYTES, Package, Slot};

#[derive(Serialize, Deserialize)]
enum Command {
    /// Answered with a series of [`Part`]s.
    Export(Place),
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

/// Each is a line of JSON.
#[derive(Serialize, Deserialize)]
enum Part {
    File(String),
    /// So many follow the line.
    Bytes(u64),
    End(Result<Box<Manifest>, String>),
}

/// Sends an export's files, as the daemon may not be able to write where the command can.
struct Parts<'a>(BufWriter<&'a UnixStream>);

impl Parts<'_> {
    fn send(&mut self, part: &Part) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, part)?;
        self.0.write_all(b"\n")
    }
}

impl Write for Parts<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(&Part::Bytes(bytes.len() as u64))?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Sink for Parts<'_> {
    fn begin(&mut self, name: &str) -> Result<()> {
        Ok(self.send(&Part::File(name.into()))?)
    }
}

/// A socket's address has at most 107 bytes, so it is given by way of the open folder.
fn at_socket<T>(data_dir: &Path, open: impl FnOnce(PathBuf) -> std::io::Result<T>) -> std::io::Result<T> {
    let folder = File::open(data_dir)?;
    open(format!("/proc/self/fd/{}/control.socket", folder.as_raw_fd()).into())
}

fn send_export(daemon: &Daemon, caller: &Caller, place: Place, stream: &UnixStream) -> Result<()> {
    let mut parts = Parts(BufWriter::new(stream));
    let outcome = evidence::export(&daemon.archive, &daemon.audit, caller, place, &mut parts);
    parts.send(&Part::End(outcome.map(Box::new).map_err(|error| format!("{error:#}"))))?;
    Ok(parts.flush()?)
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
        Command::Export(place) => send_export(daemon, &caller, place, stream)?,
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

/// Gives `sink` an export's files, through the daemon or else without it.
pub fn export(config: &Config, place: Place, sink: &mut impl Sink) -> Result<Manifest> {
    const STOPPED: &str = "the daemon stopped before the export was whole";
    let Some(stream) = connect(config)? else {
        return evidence::export(
            &offline::archive(config)?,
            &Audit::for_command(config)?,
            &Caller::command(),
            place,
            sink,
        );
    };
    send(&stream, &Command::Export(place), &[])?;
    let mut parts = BufReader::with_capacity(1 << 16, &stream);
    loop {
        let mut line = String::new();
        parts.read_line(&mut line)?;
        match serde_json::from_str(&line).ok().context(STOPPED)? {
            Part::File(name) => sink.begin(&name)?,
            Part::Bytes(count) => {
                let copied =
                    io::copy(&mut parts.by_ref().take(count), sink).context("cannot write the export")?;
                ensure!(copied == count, STOPPED);
            }
            Part::End(outcome) => return outcome.map(|manifest| *manifest).map_err(|error| anyhow!(error)),
        }
    }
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
