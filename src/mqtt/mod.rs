//! MQTT: the daemon's side, the commands' clients and the embedded broker.

mod announcer;
#[cfg(feature = "broker")]
mod broker;
mod chunks;
mod client;
mod connect;
mod discovery;
mod mailbox;
mod server;
mod session;
mod topics;

pub use announcer::keep_announcing;
#[cfg(feature = "broker")]
pub use broker::start_broker;
pub use chunks::open_chunks;
pub use client::{ROLL_CALL, ask, ask_all, call, run_job};
pub use mailbox::keep_mailbox;
pub use server::Server;
pub use session::{Message, Session};
pub use topics::Topics;

#[cfg(not(feature = "broker"))]
pub async fn start_broker(_: std::net::SocketAddr) -> anyhow::Result<()> {
    anyhow::bail!("this momentd was built without the embedded broker: set mqtt.url")
}
