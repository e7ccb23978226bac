//! The broker that runs inside the daemon when none is configured.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use rmqtt::context::ServerContext;
use rmqtt::net::Builder;
use rmqtt::server::MqttServer;

use super::connect::MOST_PACKET_BYTES;

pub async fn start_broker(address: SocketAddr) -> Result<()> {
    let listener = Builder::new()
        .name("momentd")
        .laddr(address)
        .reuseaddr(Some(true))
        .nodelay(true)
        .max_packet_size(MOST_PACKET_BYTES)
        .bind()
        .and_then(|listener| listener.tcp())
        .with_context(|| {
            format!("the embedded broker cannot listen on {address}; if a broker runs there, set mqtt.url, or else mqtt.listen")
        })?;
    // The busy check turns clients away under load, and encoding frames is load.
    let context = ServerContext::new()
        .busy_check_enable(false)
        .plugins_config_map_add("rmqtt-retainer", "storage.type = \"ram\"")
        .build()
        .await;
    rmqtt_retainer::register(&context, true, false).await.context("cannot start the embedded broker")?;
    MqttServer::new(context).listener(listener).build().start();
    tracing::info!("the embedded broker listens on {address}");
    Ok(())
}
