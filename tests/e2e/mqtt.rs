//! The daemon's protocol.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::broker::{self, Client, mosquitto, open_broker};
use crate::support::clips::{self, BALL, BALL_TIME, LENGTH};
use crate::support::{Site, assert_error, assert_near, free_port, offsets, unlinked, wait_for};

const FIELD: &str = "[cameras.field]\nsource = 'field.mp4'\n";

fn site_with_clip() -> Site {
    let site = Site::new();
    clips::write_mp4(&site.path("field.mp4"));
    site
}

#[test]
fn the_embedded_broker_serves_both_protocol_versions_and_ask() {
    let (site, port) = (site_with_clip(), free_port());
    site.configure(&format!("[mqtt]\nlisten = '127.0.0.1:{port}'\n{FIELD}"));
    let mut daemon = site.serve();
    site.wait_for_log("connected to the broker");
    let client = Client::connect(port, "311");
    let status = client.wait_for_camera("field", "finished");
    assert!(
        status["protocol"] == 1
            && status["provider"] == "cpu"
            && status["inference"]["vision"]["precision"] == "int8",
        "{status}"
    );
    assert_eq!(status["inference"]["vision"]["rejected"][0]["provider"], "tensorrt");
    assert!(
        status["cameras"]["field"]["frames"] == 24 && status["cameras"]["field"]["encoded"] == 3,
        "{status}"
    );

    let answer = client.ask(BALL);
    assert_near(offsets(&answer["moments"][0]), BALL_TIME, 0.5);
    assert_near(offsets(&answer["coverage"][0]), [0.0, LENGTH], 0.01);
    assert!(
        answer["complete"] == true && answer["device"] == "shop" && answer["moments"][0]["camera"] == "field",
        "{answer}"
    );

    let (code, asked) = site.json(&["ask", BALL, "--camera", "field"]);
    assert_eq!((code, unlinked(&asked)), (0, unlinked(&answer)));
    assert_ne!(asked["answer_id"], answer["answer_id"]);
    assert_eq!(site.run(&["ask", "a yellow bus"]).status.code(), Some(1));
    let (code, earlier) = site.json(&["ask", BALL, "--since", "2h", "--until", "1h"]);
    assert!(code == 2 && earlier["status"] == "no_footage", "{earlier}");
    assert!(daemon.terminate());
}

#[test]
fn bad_requests_get_errors_and_the_daemon_carries_on() {
    let site = site_with_clip();
    let (_broker, client, _) = open_broker(&site, FIELD);
    client.publish("momentd/shop/query", br#"{"id": "retained", "text": "a"}"#, &["-r"]);
    client.publish("momentd/shop/model/set/base", &vec![b'x'; 17 << 20], &["-r"]);
    let _daemon = site.serve();
    client.wait_for_camera("field", "finished");

    let huge = json!({"id": "huge", "text": "a".repeat(2_000_000)}).to_string();
    for (payload, code, words) in [
        (r#"{"text": "a red"#, "invalid_json", "malformed JSON"),
        (r#"{"text": "a", "camera": "field"}"#, "invalid_request", "unknown field `camera`"),
        (r#"{"text": "a", "cameras": ["yard"]}"#, "unknown_camera", "\"yard\"; this device has: field"),
        (r#"{"text": "a", "since": "last week"}"#, "invalid_time", "since"),
        (r#"{"text": "a", "expires_at": "2001-01-01T00:00:00Z"}"#, "expired", "2001"),
        (&format!("{{\"text\": {}{}}}", "[".repeat(128), "]".repeat(128)), "invalid_json", "recursion limit"),
        ("", "empty_query", "empty"),
        (&"a".repeat(600), "query_too_long", "600 characters"),
        (&huge, "payload_too_large", "limit is 16384"),
    ] {
        assert_error(&client.ask(payload), code, words);
    }
    assert_eq!(client.heard("momentd/shop/answer/huge").len(), 1);

    let respond_on = |topic| {
        ["-V", "5", "-D", "publish", "response-topic", topic, "-D", "publish", "correlation-data", "c7"]
    };
    assert_error(
        &client.ask_with(BALL, &respond_on("momentd/all/query")),
        "bad_response_topic",
        "momentd's own",
    );
    client.publish("momentd/all/query", BALL.as_bytes(), &respond_on("app/reply"));
    let reply = client.wait("app/reply", |_| true);
    assert!(reply.correlation == "c7" && broker::json(&reply.payload)["status"] == "ok");
    assert!(client.heard("momentd/shop/answer/retained").is_empty());
    assert_error(
        &site.json(&["ask", BALL, "--device", "elsewhere", "--timeout", "2s"]).1,
        "timeout",
        "elsewhere",
    );

    let flood: String =
        (0..10_000).map(|n| format!("{}\n", json!({"id": format!("flood{n}"), "text": BALL}))).collect();
    client.publish("momentd/shop/query", flood.as_bytes(), &["-l"]);
    let answers = wait_for("every answer", || {
        Some(client.heard("momentd/shop/answer/flood")).filter(|all| all.len() == 10_000)
    });
    let outcomes: Vec<_> = answers.iter().map(|message| broker::json(&message.payload)).collect();
    assert!(outcomes.iter().all(|answer| answer["status"] == "ok" || answer["error"]["code"] == "busy"));
    assert!(outcomes.iter().any(|answer| answer["error"]["code"] == "busy"));

    // The same settings, in another folder.
    let twin = site_with_clip();
    fs::copy(site.path("momentd.toml"), twin.path("momentd.toml")).unwrap();
    let _twin = twin.serve();
    twin.wait_for_log("finished");
    client.publish("momentd/shop/query", br#"{"id": "both", "text": "a"}"#, &[]);
    wait_for("two answers", || client.heard("momentd/shop/answer/both").get(1).cloned());
    assert_eq!([&site, &twin].map(|site| site.log().matches("connected to the broker").count()), [1, 1]);
}

#[test]
fn footage_outlives_the_broker_and_the_daemon() {
    let (site, port) = (site_with_clip(), free_port());
    site.configure(&format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n{FIELD}realtime = true"));
    let daemon = site.serve();
    site.wait_for_log("no connection to the broker");
    site.wait_for_log("finished");
    assert_error(&site.json(&["serve"]).1, "failed", "another momentd");
    let mut moments = Vec::new();
    let (_broker, client) = [(); 2]
        .into_iter()
        .fold(None, |previous, ()| {
            drop(previous);
            let (broker, client) =
                (mosquitto(&site, port, "allow_anonymous true"), Client::connect(port, "5"));
            client.wait_for_availability("online");
            moments.push(client.ask(BALL)["moments"][0].clone());
            Some((broker, client))
        })
        .unwrap();
    assert_near(offsets(&moments[1]), BALL_TIME, 0.5);

    drop(daemon);
    client.wait_for_availability("offline");
    assert_error(&site.json(&["ask", BALL]).1, "offline", "device shop is offline");
    fs::remove_file(site.path("field.mp4")).unwrap();
    let (before, mut daemon) = (client.heard("momentd/shop/").len(), site.serve());
    client.wait_for_availability("online");
    let topics = client.heard("momentd/shop/").into_iter().skip(before).map(|message| message.topic);
    let first = Vec::from_iter(topics.take_while(|topic| !topic.ends_with("/availability")));
    assert!(["/status", "/model/state"].iter().all(|leaf| first.iter().any(|topic| topic.ends_with(leaf))));
    let status = client.wait_for_camera("field", "error");
    assert!(
        status["cameras"]["field"]["error"].as_str().unwrap().contains("field.mp4: No such file"),
        "{status}"
    );
    let answer = client.ask(BALL);
    assert_near(offsets(&answer["moments"][0]), offsets(&moments[0]), 0.001);
    assert!(answer["complete"] == false && answer["gaps"][0]["reason"] == "camera_down", "{answer}");
    assert!(daemon.terminate());
    client.wait_for_availability("offline");
}

fn certify(site: &Site) {
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command
            .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(' '))
            .args(arguments.split(' '));
        assert!(command.current_dir(site.path("")).output().unwrap().status.success());
    };
    for name in ["ca", "other"] {
        openssl(&format!("-subj /CN={name} -keyout {name}.key -out {name}.pem"));
    }
    for name in ["broker", "client"] {
        let leaf =
            "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
        openssl(&format!("-subj /CN={name} -keyout {name}.key -out {name}.pem {leaf}"));
    }
}

#[test]
fn tls_client_certificates_and_passwords_are_checked() {
    let (site, port) = (site_with_clip(), free_port());
    certify(&site);
    let made = Command::new("mosquitto_passwd")
        .args(["-b", "-c"])
        .arg(site.path("users"))
        .args(["shop", "s3cr@t #1"])
        .status();
    assert!(made.unwrap().success());
    let files = [
        ("cafile", "ca.pem"),
        ("certfile", "broker.pem"),
        ("keyfile", "broker.key"),
        ("password_file", "users"),
    ];
    let files = files.map(|(key, name)| format!("{key} {}\n", site.path(name).display())).concat();
    let _broker = mosquitto(&site, port, &format!("require_certificate true\n{files}"));
    let configure = |ca: &str, password: &str| {
        fs::write(site.path("password"), format!("{password}\r\n")).unwrap();
        let login = "username = 'shop'\npassword_file = 'password'\ncert_file = 'client.pem'\nkey_file = 'client.key'";
        site.configure(&format!(
            "[mqtt]\nurl = 'mqtts://127.0.0.1:{port}'\nca_file = '{ca}'\n{login}\n{FIELD}"
        ));
    };
    configure("ca.pem", "s3cr@t #1");
    let _daemon = site.serve();
    wait_for("an answer", || Some(site.json(&["ask", BALL]).1).filter(|answer| answer["status"] == "ok"));
    assert!(!site.log().contains("s3cr"));

    configure("ca.pem", "wrong");
    assert_error(&site.json(&["ask", BALL]).1, "offline", "refused the login");
    configure("other.pem", "s3cr@t #1");
    assert_error(&site.json(&["ask", BALL]).1, "offline", "UnknownIssuer");
}
