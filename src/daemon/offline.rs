//! What commands do with a device's data while no daemon runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use crate::archive::{Archive, Reindexer};
use crate::bundles::{Bundles, Change, Key, Ledger, Report, Trust};
use crate::config::Config;
use crate::feedback::Store;
use crate::time::SystemClock;

pub fn archive(config: &Config) -> Result<Archive> {
    crate::files::own_dir(&config.data_dir)?;
    Archive::open(config, Arc::new(SystemClock))
}

/// Makes a change, if one is given. Without one it loads no model.
pub fn change_models(config: &Config, change: Option<Change>) -> Result<Report> {
    let reindexer = Reindexer::new(Arc::new(archive(config)?), Store::new(config).samples);
    if let Some(change) = change {
        let bundles = Bundles::open(config, reindexer, false)?;
        return bundles.change(change).map(|()| bundles.report());
    }
    let ledger = Ledger::open(config)?;
    let state = ledger.read()?;
    let choice = ledger.selection(&state)?;
    reindexer.recount(&choice.base.space());
    let trust = Trust::new(&Key::pinned(config)?, &state.key_changes);
    Ok(state.report(&ledger, &trust, choice.site.is_some(), &BTreeMap::new(), reindexer.left()))
}
