//! Captions for pictures, from a server if one is set and else from the captioner on this machine.

mod bundle;
mod local;
mod model;
mod server;

use std::num::NonZeroUsize;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lru::LruCache;

use crate::config::Config;
use crate::files;
use crate::sync::{Stop, lock};
pub use bundle::CaptionerBundle;
use local::Local;
use server::Server;

/// So that asking about a range again costs only its new events.
const CACHED: NonZeroUsize = NonZeroUsize::new(2000).unwrap();
const MOST_CHARACTERS: usize = 300;
const POLL: Duration = Duration::from_millis(50);

trait Captioner: Send + Sync {
    /// The name of the model that would write the captions. It fails, with what to do, if that is not installed.
    fn author(&self, bundle: &CaptionerBundle) -> Result<String>;
    /// Gives up as soon as `stop` is requested.
    fn caption(&self, bundle: &Arc<CaptionerBundle>, jpegs: Vec<Vec<u8>>, stop: &Stop) -> Result<String>;
}

pub struct Captions {
    captioner: Box<dyn Captioner>,
    /// It checks bundles even while a server writes the captions.
    local: Local,
    /// By the hash of the bundle and the pictures.
    cache: Mutex<LruCache<String, String>>,
}

fn wait_for(result: &Receiver<Result<String>>, stop: &Stop) -> Result<String> {
    while !stop.requested() {
        match result.recv_timeout(POLL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => bail!("the captioner met an internal error"),
        }
    }
    bail!("it was cancelled")
}

/// One line of plain text.
fn tidied(caption: &str) -> String {
    let words = caption.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join(" ").chars().take(MOST_CHARACTERS).collect()
}

impl Captions {
    fn new(config: &Config, niceness: i32) -> Self {
        let local = Local::new(config, niceness);
        let captioner: Box<dyn Captioner> = match Server::new(&config.captioner) {
            Some(server) => Box::new(server),
            None => Box::new(local.clone()),
        };
        Self { captioner, local, cache: Mutex::new(LruCache::new(CACHED)) }
    }

    pub fn for_daemon(config: &Config) -> Self {
        Self::new(config, 19)
    }

    /// It gives way to a daemon's encoder too, but does not stall beside a workstation's other jobs.
    pub fn for_command(config: &Config) -> Self {
        Self::new(config, 10)
    }

    /// The name of the model that would write them. It fails, with what to do, if there is none.
    pub fn author(&self, bundle: &CaptionerBundle) -> Result<String> {
        self.captioner.author(bundle).context("captioner.url names no server")
    }

    pub fn write(&self, bundle: &Arc<CaptionerBundle>, jpegs: Vec<Vec<u8>>, stop: &Stop) -> Result<String> {
        let key = format!("{} {}", bundle.package.identity.id, files::sha256(&jpegs.concat()));
        if let Some(caption) = lock(&self.cache).get(&key) {
            return Ok(caption.clone());
        }
        let caption = tidied(&self.captioner.caption(bundle, jpegs, stop)?);
        ensure!(!caption.is_empty(), "the captioner wrote nothing");
        lock(&self.cache).put(key, caption.clone());
        Ok(caption)
    }

    /// Runs the bundle's own captioner on its reference, if its weights are here.
    pub fn check(&self, bundle: &Arc<CaptionerBundle>) -> Result<()> {
        if self.local.author(bundle).is_ok() {
            self.local.caption(bundle, Vec::new(), &Stop::default())?;
        }
        Ok(())
    }

    pub fn forget(&self) {
        lock(&self.cache).clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caption_is_one_short_line() {
        assert_eq!(tidied(" A red\r\n\u{1b}car \tpasses. "), "A red car passes.");
        assert_eq!(tidied(&"é".repeat(9999)).chars().count(), MOST_CHARACTERS);
    }
}
