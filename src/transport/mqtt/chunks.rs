//! Fetches a bundle from the broker, one retained chunk at a time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::connect::client_id;
use super::session::Session;
use super::topics::Topics;
use crate::bundles::Chunks;
use crate::config::Config;
use crate::digest::Digest;
use crate::name::Name;

/// Enough for a chunk on a slow mobile link.
const PATIENCE: Duration = Duration::from_secs(30);

/// On a connection of its own, so that no query waits behind a chunk.
pub fn open_chunks(config: &Config, store: &Name, archive: &Digest) -> Result<Chunks> {
    let session = Session::open(&config.mqtt, &format!("{}-models", client_id(config)))?;
    let (topics, archive) = (Topics::new(&config.mqtt.topic_prefix, store), archive.clone());
    Ok(Box::new(move |number| {
        let topic = topics.chunk(&archive, number);
        session.subscribe(&topic)?;
        loop {
            let message =
                session.next(PATIENCE)?.with_context(|| format!("the broker has nothing at {topic}"))?;
            if message.topic == topic {
                session.unsubscribe(&topic)?;
                ensure!(!message.payload.is_empty(), "{topic} has been cleared");
                return Ok(message.payload);
            }
        }
    }))
}
