//! How `momentd model` reaches the daemon on its own machine: a socket in the data folder, for that folder's owner.
//!
//! A request is a line of JSON, and then the bundle if there is one, as the daemon may not be able to see its file.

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
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::files;
use crate::fleet::Report;
use crate::model::{MOST_BUNDLE_BYTES, Package, Slot};
use crate::service::{Change, Daemon, change_stored};

#[derive(Serialize, Deserialize)]
enum Command {
    List,
    Install { force: bool },
    Rollback { slot: Option<Slot>, force: bool },
}

/// A socket's address has at most 107 bytes, so it is given by way of the open folder.
fn at_socket<T>(data_dir: &Path, open: impl FnOnce(PathBuf) -> std::io::Result<T>) -> std::io::Result<T> {
    let folder = File::open(data_dir)?;
    open(format!("/proc/self/fd/{}/control.socket", folder.as_raw_fd()).into())
}

fn obey(daemon: &Daemon, stream: &UnixStream) -> Result<Report> {
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    let (mut request, mut line, mut zip) =
        (BufReader::new(stream.take(MOST_BUNDLE_BYTES + 1024)), String::new(), Vec::new());
    request.read_line(&mut line)?;
    request.read_to_end(&mut zip)?;
    match serde_json::from_str(&line).context("the daemon does not know this command: restart it")? {
        Command::List => {}
        Command::Install { force } => {
            daemon.change(Change::Install { package: Package::unzip(&zip)?, force })?
        }
        Command::Rollback { slot, force } => daemon.change(Change::Rollback { slot, force })?,
    }
    Ok(daemon.report())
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

/// Makes a change, if one is given, through the daemon or else without it. Gives the state after that.
pub fn request(config: &Config, change: Option<Change>) -> Result<Report> {
    let mut stream = match at_socket(&config.data_dir, UnixStream::connect) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            return change_stored(config, change);
        }
        stream => stream.context("cannot reach the daemon: run this as its user")?,
    };
    let (command, zip) = match change {
        None => (Command::List, Vec::new()),
        Some(Change::Install { package, force }) => (Command::Install { force }, package.zip()?),
        Some(Change::Rollback { slot, force }) => (Command::Rollback { slot, force }, Vec::new()),
    };
    let mut exchange = || -> Result<Result<Report, String>> {
        stream.write_all(&[&serde_json::to_vec(&command)?[..], b"\n", &zip].concat())?;
        stream.shutdown(Shutdown::Write)?;
        Ok(serde_json::from_reader(BufReader::new(&stream))?)
    };
    exchange()
        .context("the daemon stopped before it answered: see `momentd model list`")?
        .map_err(|error| anyhow!(error))
}
