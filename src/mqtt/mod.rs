//! MQTT: the daemon's side, the `ask` client and the embedded broker.

#[cfg(feature = "broker")]
mod broker;
mod client;
mod connect;
mod server;
mod topics;

#[cfg(feature = "broker")]
pub use broker::start_broker;
pub use client::{ask, ask_all};
pub use server::Server;

#[cfg(not(feature = "broker"))]
pub async fn start_broker(_: std::net::SocketAddr) -> anyhow::Result<()> {
    anyhow::bail!("this momentd was built without the embedded broker: set mqtt.url")
}
