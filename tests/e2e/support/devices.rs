//! Simulated devices, written from docs/reference/protocol.md. Each has its own connection, and checks its order's signature.

use std::io::Cursor;
use std::path::Path;
use std::sync::{Arc, Mutex};

use minisign::{PublicKey, SignatureBox};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS};
use serde_json::{Value, json};

use super::TINY_BASE_NAME;
use super::broker::json;

pub struct Simulated {
    _runtime: tokio::runtime::Runtime,
    /// The devices in the order that they took their orders.
    taken: Arc<Mutex<Vec<String>>>,
}

fn state(active: &Value, previous: &Value, generation: &Value, phase: &str) -> String {
    let idle = json!({ "generation": 0, "phase": "active", "error": null, "trusted": [] });
    let base = json!({ "active": active, "previous": previous, "generation": generation, "phase": phase, "error": null });
    json!({ "format": 1, "base": base, "site": idle, "captioner": idle, "keys": idle, "reindexing": 0 })
        .to_string()
}

/// A device whose name starts with `frail` goes offline once it runs a new bundle.
async fn simulate(name: String, port: u16, key: PublicKey, taken: Arc<Mutex<Vec<String>>>) {
    let (client, mut events) = AsyncClient::new(MqttOptions::new(&name, "127.0.0.1", port), 16);
    let say = |topic: &str, payload: String| {
        client.try_publish(format!("momentd/{name}/{topic}"), QoS::AtLeastOnce, true, payload).unwrap()
    };
    let (built_in, mut previous) =
        (json!({ "name": TINY_BASE_NAME, "id": "0".repeat(64), "built_in": true }), Value::Null);
    let mut active = built_in.clone();
    client.try_subscribe(format!("momentd/{name}/model/set/base"), QoS::AtLeastOnce).unwrap();
    say("model/state", state(&active, &previous, &json!(0), "active"));
    say("availability", "online".into());
    while let Ok(event) = events.poll().await {
        let Event::Incoming(Packet::Publish(message)) = event else { continue };
        let Ok(payload) = serde_json::from_slice::<Value>(&message.payload) else { continue };
        let [text, signature] = ["order", "signature"].map(|field| payload[field].as_str().unwrap());
        minisign::verify(
            &key,
            &SignatureBox::from_string(signature).unwrap(),
            Cursor::new(text),
            true,
            false,
            false,
        )
        .unwrap();
        let order = json(text);
        assert_eq!(order["targets"], json!([name]));
        taken.lock().unwrap().push(name.clone());
        say("model/state", state(&active, &previous, &order["generation"], "checking"));
        previous = std::mem::replace(
            &mut active,
            if order["bundle"].is_null() { built_in.clone() } else { order["bundle"].clone() },
        );
        say("model/state", state(&active, &previous, &order["generation"], "active"));
        if name.starts_with("frail") {
            client.try_unsubscribe(message.topic).unwrap();
            say("availability", "offline".into());
        }
    }
}

impl Simulated {
    pub fn start(names: impl IntoIterator<Item = String>, port: u16, public_key: &Path) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let taken = Arc::<Mutex<Vec<String>>>::default();
        for name in names {
            runtime.spawn(simulate(name, port, PublicKey::from_file(public_key).unwrap(), taken.clone()));
            // Mosquitto's backlog of connections is short.
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Self { _runtime: runtime, taken }
    }

    pub fn taken(&self) -> Vec<String> {
        self.taken.lock().unwrap().clone()
    }
}
