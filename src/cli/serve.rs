//! `momentd serve`

use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::control;
use crate::mqtt::{Server, keep_mailbox, open_chunks, start_broker};
use crate::service::Daemon;

/// Starts all that runs beside the queries. None of it need end cleanly.
fn start_helpers(config: &Config, daemon: &Arc<Daemon>) -> Result<()> {
    let spawn = |name: &str, work: fn(&Config, &Daemon)| {
        let (config, daemon) = (config.clone(), daemon.clone());
        thread::Builder::new().name(name.into()).spawn(move || work(&config, &daemon))
    };
    spawn("orders", |config, daemon| {
        daemon.follow_orders(&|store, archive| open_chunks(config, store, archive))
    })?;
    spawn("refresh", keep_mailbox)?;
    if let Err(error) = control::listen(&config.data_dir, daemon.clone()) {
        tracing::error!("`momentd model` will not reach this daemon: {error:#}");
    }
    Ok(())
}

pub fn run(config: &Config) -> Result<ExitCode> {
    if config.cameras.is_empty() {
        tracing::warn!("no cameras are configured: add a [cameras.NAME] table with a source");
    }
    if config.http.is_some() {
        tracing::warn!("[http] has no effect: this momentd has no HTTP server");
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let server = Server::new(config)?;
    let daemon = Arc::new(Daemon::start(config)?);
    let served = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        if config.mqtt.url.is_none() {
            start_broker(config.mqtt.listen).await?;
        }
        start_helpers(config, &daemon)?;
        let shutdown = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
        };
        server.run(daemon.clone(), shutdown).await;
        Ok(ExitCode::SUCCESS)
    });
    daemon.shut_down();
    runtime.shutdown_timeout(Duration::from_millis(500));
    served
}
