//! Captions for pictures, from a server if one is set and else from the captioner on this machine.

mod local;
mod server;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Describer;
use crate::config::Config;
use crate::digest::Digest;
use crate::sync::{Stop, lock};
use local::Local;

/// So that asking about a range again costs only its new events.
const REMEMBERED: usize = 2000;
const MOST_CHARACTERS: usize = 300;
const POLL: Duration = Duration::from_millis(50);

pub struct Captions {
    config: Config,
    local: Local,
    /// By the hash of the bundle and the pictures. The latest come last.
    remembered: Mutex<VecDeque<(Digest, String)>>,
}

/// Gives up as soon as `stop` is requested.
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
        Self { config: config.clone(), local: Local::new(niceness), remembered: Mutex::default() }
    }

    pub fn for_daemon(config: &Config) -> Self {
        Self::new(config, 19)
    }

    /// It gives way to a daemon's encoder too, but does not stall beside a workstation's other jobs.
    pub fn for_command(config: &Config) -> Self {
        Self::new(config, 10)
    }

    /// The name of the model that would write them. It fails, with what to do, if there is none.
    pub fn author(&self, describer: &Describer) -> Result<String> {
        if self.config.captioner.url.is_some() {
            return Ok(self.config.captioner.model.clone());
        }
        let installed = describer.recipe.check_installed(&self.config.assets_dir);
        installed.context("captioner.url names no server")?;
        Ok(describer.recipe.published.repository.clone().unwrap_or_default())
    }

    pub fn write(&self, describer: &Arc<Describer>, jpegs: Vec<Vec<u8>>, stop: &Stop) -> Result<String> {
        let key =
            Digest::of(&[describer.package.identity.id.to_string().into_bytes(), jpegs.concat()].concat());
        if let Some((_, caption)) = lock(&self.remembered).iter().find(|(known, _)| *known == key) {
            return Ok(caption.clone());
        }
        let caption = tidied(&match &self.config.captioner.url {
            Some(url) => server::caption(url, &self.config.captioner, jpegs, stop)?,
            None => self.local.caption(&self.config, describer, jpegs, stop)?,
        });
        ensure!(!caption.is_empty(), "the captioner wrote nothing");
        let mut remembered = lock(&self.remembered);
        if remembered.len() == REMEMBERED {
            remembered.pop_front();
        }
        remembered.push_back((key, caption.clone()));
        Ok(caption)
    }

    /// Runs the bundle's own captioner on its reference, if its weights are here.
    pub fn check(&self, describer: &Arc<Describer>) -> Result<()> {
        if describer.recipe.check_installed(&self.config.assets_dir).is_ok() {
            self.local.caption(&self.config, describer, Vec::new(), &Stop::default())?;
        }
        Ok(())
    }

    pub fn forget(&self) {
        lock(&self.remembered).clear();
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
