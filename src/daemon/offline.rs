//! What commands do with a device's data while no daemon runs.

use std::sync::Arc;

use anyhow::Result;

use crate::api::Caller;
use crate::archive::{Archive, Reindexer};
use crate::audit::Audit;
use crate::bundles::{Bundles, Change, Report};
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
    let Some(change) = change else { return Bundles::stored_report(config, &reindexer) };
    let bundles = Bundles::open(config, reindexer, false)?;
    bundles.change(change, &Caller::command(), &Audit::for_command(config)?).map(|()| bundles.report())
}
