//! Mosquitto, and its command-line clients.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Process, Site, wait_for};

pub fn mosquitto(site: &Site, port: u16, settings: &str) -> Process {
    let config = site.path("mosquitto.conf");
    // As root, Mosquitto would otherwise become a user who cannot read the test's files.
    std::fs::write(
        &config,
        format!(
            "user root\nmax_queued_messages 0\nset_tcp_nodelay true\nlistener {port} 127.0.0.1\n{settings}\n"
        ),
    )
    .unwrap();
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let broker = Command::new("mosquitto")
        .env("PATH", path)
        .arg("-c")
        .arg(config)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let broker = Process(broker);
    wait_for("Mosquitto", || TcpStream::connect(("127.0.0.1", port)).ok());
    broker
}

/// Publishes, and hears everything on the broker.
pub struct Client {
    port: u16,
    heard: Arc<Mutex<Vec<Message>>>,
    _subscriber: Process,
}

#[derive(Clone)]
pub struct Message {
    pub topic: String,
    pub correlation: String,
    pub payload: String,
}

fn tool(name: &str, port: u16) -> Command {
    let mut command = Command::new(name);
    command.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-q", "1"]);
    command
}

impl Client {
    /// `version` is the subscriber's protocol: `311` or `5`.
    pub fn connect(port: u16, version: &str) -> Self {
        let mut command = tool("mosquitto_sub", port);
        command.args([
            "-V",
            version,
            "-t",
            "#",
            "-T",
            "momentd/+/query",
            "-T",
            "momentd/+/bundle/#",
            "-T",
            "momentd/+/watch/+/picture",
            "-F",
            "%t %D %p",
        ]);
        let mut subscriber = command.stdout(Stdio::piped()).spawn().unwrap();
        let (lines, heard) =
            (BufReader::new(subscriber.stdout.take().unwrap()).split(b'\n'), Arc::<Mutex<Vec<_>>>::default());
        let client = Self { port, heard: heard.clone(), _subscriber: Process(subscriber) };
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                let mut parts = line.splitn(3, ' ').map(str::to_owned);
                let [topic, correlation, payload] = [(); 3].map(|()| parts.next().unwrap_or_default());
                heard.lock().unwrap().push(Message { topic, correlation, payload });
            }
        });
        client.publish("ready", b"1", &["-r"]);
        client.wait("ready", |_| true);
        client
    }

    pub fn publish(&self, topic: &str, payload: &[u8], options: &[&str]) {
        let mut command = tool("mosquitto_pub", self.port);
        let body = if payload.is_empty() {
            "-n"
        } else if options.contains(&"-l") {
            "-l"
        } else {
            "-s"
        };
        command.args(["-t", topic, body]).args(options.iter().filter(|option| **option != "-l"));
        let mut publisher = command.stdin(Stdio::piped()).spawn().unwrap();
        publisher.stdin.take().unwrap().write_all(payload).unwrap();
        assert!(publisher.wait().unwrap().success());
    }

    /// All that came on topics which start with `prefix`.
    pub fn heard(&self, prefix: &str) -> Vec<Message> {
        self.heard
            .lock()
            .unwrap()
            .iter()
            .filter(|message| message.topic.starts_with(prefix))
            .cloned()
            .collect()
    }

    /// The topics that hold a retained message.
    pub fn retained(&self, filter: &str) -> Vec<String> {
        let mut command = tool("mosquitto_sub", self.port);
        let output = command.args(["-t", filter, "--retained-only", "-W", "1", "-F", "%t"]).output().unwrap();
        String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
    }

    /// Waits until the latest JSON on one of a device's topics is `wanted`.
    #[track_caller]
    pub fn wait_on(&self, device: &str, topic: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let is_wanted = |payload: &str| serde_json::from_str(payload).is_ok_and(|payload| wanted(&payload));
        json(&self.wait(&format!("momentd/{device}/{topic}"), is_wanted).payload)
    }

    /// Waits until the latest message under `prefix` is `wanted`.
    #[track_caller]
    pub fn wait(&self, prefix: &str, wanted: impl Fn(&str) -> bool) -> Message {
        wait_for(prefix, || self.heard(prefix).pop().filter(|message| wanted(&message.payload)))
    }

    #[track_caller]
    pub fn wait_for_availability(&self, state: &str) {
        self.wait("momentd/shop/availability", |payload| payload == state);
    }

    #[track_caller]
    pub fn wait_for_status(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        self.wait_on("shop", "status", wanted)
    }

    #[track_caller]
    pub fn wait_for_camera(&self, name: &str, state: &str) -> Value {
        self.wait_for_status(|status| status["cameras"][name]["state"] == state)
    }

    /// Sends a query, and gives the next answer on any `answer` topic.
    pub fn ask(&self, payload: impl AsRef<[u8]>) -> Value {
        self.ask_with(payload, &[])
    }

    pub fn ask_with(&self, payload: impl AsRef<[u8]>, options: &[&str]) -> Value {
        let before = self.heard("momentd/shop/answer/").len();
        self.publish("momentd/shop/query", payload.as_ref(), options);
        let message = wait_for("an answer", || self.heard("momentd/shop/answer/").get(before).cloned());
        let answer = json(&message.payload);
        assert_eq!(message.topic.rsplit('/').next(), answer["id"].as_str());
        answer
    }

    /// Sends one of the other requests, and gives its reply.
    pub fn call(&self, topic: &str, mut request: Value) -> Value {
        let id = format!("call-{}", self.heard("momentd/shop/answer/").len());
        request["id"] = id.as_str().into();
        self.publish(&format!("momentd/shop/{topic}"), request.to_string().as_bytes(), &[]);
        self.wait_on("shop", &format!("answer/{id}"), |_| true)
    }

    /// All that a watch has sent, once that is at least `count` events.
    #[track_caller]
    pub fn wait_for_events(&self, watch: &str, count: usize) -> Vec<Value> {
        let heard = || self.heard(&format!("momentd/shop/event/{watch}"));
        wait_for("events", || (heard().len() >= count).then_some(()));
        heard().iter().map(|message| json(&message.payload)).collect()
    }
}

pub fn json(payload: &str) -> Value {
    serde_json::from_str(payload).unwrap()
}

/// Starts an open Mosquitto, and configures the site to use it with `cameras`.
pub fn open_broker(site: &Site, cameras: &str) -> (Process, Client, u16) {
    let port = super::free_port();
    site.configure(&format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n{cameras}"));
    (mosquitto(site, port, "allow_anonymous true"), Client::connect(port, "5"), port)
}
