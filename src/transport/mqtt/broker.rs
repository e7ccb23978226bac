//! The broker that runs inside the daemon when none is configured.

mod stalled;
mod stamp;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use rmqtt::context::ServerContext;
use rmqtt::hook::{Handler, HookResult, Parameter, ReturnType, Type};
use rmqtt::net::Builder;
use rmqtt::server::MqttServer;
use rmqtt::types::AuthResult;

use super::connect::MOST_PACKET_BYTES;
use crate::config::Config;
use crate::sync::lock;
use crate::transport::control::Users;
use stalled::{Clients, keep_sweeping};

/// Lets a client in by the user that it runs as, whatever login it gives.
struct Authenticator {
    users: Arc<Users>,
    address: SocketAddr,
    clients: Arc<Mutex<Clients>>,
}

#[async_trait]
impl Handler for Authenticator {
    async fn hook(&self, asked: &Parameter, _: Option<HookResult>) -> ReturnType {
        let client = match asked {
            Parameter::ClientAuthenticate(connection) => connection.id().remote_addr,
            _ => None,
        };
        let account = match client {
            Some(client) => self.users.admit(client, self.address).await.ok(),
            None => None,
        };
        let verdict = match client.zip(account) {
            Some((client, account)) => {
                lock(&self.clients).admit(client, account);
                AuthResult::Allow(false, None)
            }
            _ => AuthResult::NotAuthorized,
        };
        (false, Some(HookResult::AuthResult(verdict)))
    }
}

async fn prepare(config: &Config) -> Result<(ServerContext, rmqtt::net::Listener)> {
    let address = config.mqtt.listen;
    let listener = Builder::new()
        .name("momentd")
        .laddr(address)
        .reuseaddr(Some(true))
        .nodelay(true)
        .allow_anonymous(false)
        .max_packet_size(MOST_PACKET_BYTES)
        // Zero is never. By default, rmqtt drops a message after 5 minutes, even a retained one.
        .message_expiry_interval(Duration::ZERO)
        .bind()
        .and_then(|listener| listener.tcp())
        .with_context(|| {
            format!("the embedded broker cannot listen on {address}; if a broker runs there, set mqtt.url, or else mqtt.listen")
        })?;
    // The retainer would take that zero for "at once", and would pass over what is larger than 1 MB.
    let retainer = format!(
        "storage.type = 'ram'\nretained_message_ttl = '0s'\nmax_payload_size = '{MOST_PACKET_BYTES}B'"
    );
    // The busy check turns clients away under load, and encoding frames is load.
    let context = ServerContext::new()
        .busy_check_enable(false)
        .plugins_config_map_add("rmqtt-retainer", &retainer)
        .build()
        .await;
    rmqtt_retainer::register(&context, true, false).await.context("cannot start the embedded broker")?;
    let hooks = context.extends.hook_mgr().register();
    let clients = Arc::<Mutex<Clients>>::default();
    let address = listener.local_addr()?;
    tokio::spawn(keep_sweeping(clients.clone(), address));
    let topics = super::Topics::new(&config.mqtt.topic_prefix, &config.device);
    hooks.add(Type::MessagePublish, Box::new(stamp::Stamp { topics, clients: clients.clone() })).await;
    let authenticator = Authenticator { users: Users::new(config), address, clients };
    hooks.add(Type::ClientAuthenticate, Box::new(authenticator)).await;
    hooks.start().await;
    Ok((context, listener))
}

pub async fn start_broker(config: &Config) -> Result<()> {
    let (context, listener) = prepare(config).await?;
    MqttServer::new(context).listener(listener).build().start();
    tracing::info!("the embedded broker listens on {}", config.mqtt.listen);
    Ok(())
}

#[cfg(test)]
mod tests {
    use rumqttc::v5::mqttbytes::QoS;
    use rumqttc::v5::mqttbytes::v5::Packet;
    use rumqttc::v5::{AsyncClient, Event};

    use super::*;

    #[tokio::test]
    async fn a_retained_message_stays_whatever_its_size_and_age() {
        let mut config = Config::default();
        config.mqtt.listen.set_port(0);
        let (context, listener) = prepare(&config).await.unwrap();
        config.mqtt.listen = listener.local_addr().unwrap();
        MqttServer::new(context.clone()).listener(listener).build().start();
        let (client, mut events) =
            AsyncClient::new(super::super::connect::options(&config.mqtt, "a").unwrap(), 8);
        client.publish("state", QoS::AtLeastOnce, true, vec![7; 2 << 20]).await.unwrap();
        while !matches!(events.poll().await.unwrap(), Event::Incoming(Packet::PubAck(_))) {}

        let (mut stored, _) = context.extends.retain().await.get_all_paginated(0, 9).await.unwrap();
        let (_, _, time_left) = stored.pop().expect("it is kept");
        assert_eq!(time_left, None);
        client.subscribe("state", QoS::AtLeastOnce).await.unwrap();
        let message = loop {
            if let Event::Incoming(Packet::Publish(message)) = events.poll().await.unwrap() {
                break message;
            }
        };
        // A broker tells each subscriber how long a message has left.
        let expiry = message.properties.and_then(|properties| properties.message_expiry_interval);
        assert_eq!((message.retain, message.payload.len(), expiry), (true, 2 << 20, None));
    }
}
