//! The daemon's protocol.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::broker::{self, Client, mosquitto, open_broker};
use crate::support::clips::{self, BALL, BALL_TIME, H264, LENGTH};
use crate::support::{Site, assert_error, assert_near, free_port, gap_reasons, offsets, unlinked, wait_for};

const FIELD: &str = "[cameras.field]\nsource = 'field.mp4'\n";

fn site_with_clip() -> Site {
    let site = Site::new();
    clips::write_mp4(&site.path("field.mp4"));
    site
}

/// The status code that `user` gets over HTTP, and whether the broker lets that user in.
fn visit_as(user: u32, [http, mqtt]: [u16; 2], path: &str) -> (String, bool) {
    let run = |script: String| {
        Command::new("bash").args(["-c", &script]).uid(user).gid(user).current_dir("/").output().unwrap()
    };
    let fetched = run(format!(
        "exec 3<>/dev/tcp/127.0.0.1/{http}; printf 'GET /{path} HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' >&3; head -c 12 <&3"
    ));
    let [old, new] = ["311", "5 -u root -P any"]
        .map(|how| run(format!("mosquitto_pub -h 127.0.0.1 -p {mqtt} -t a -n -V {how}")).status.success());
    assert_eq!(old, new);
    (String::from_utf8_lossy(&fetched.stdout[9..]).into(), new)
}

#[test]
fn slow_the_embedded_broker_waits_for_its_port_and_serves_both_versions_to_its_own_users() {
    let site = site_with_clip().on_real_encoder();
    let (http, port) = (free_port(), free_port());
    let taken = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let folders = ["data", "pictures", "cache/videos"].map(|name| site.path(name));
    for folder in &folders {
        fs::create_dir_all(folder).unwrap();
        fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    }
    site.configure(&format!(
        "allow_users = [4001]\npictures_dir = 'pictures'\nhttp.listen = '127.0.0.1:{http}'\nmqtt.listen = '127.0.0.1:{port}'\n{FIELD}"
    ));
    let mut daemon = site.serve();
    ["the embedded broker cannot listen", "finished"].into_iter().for_each(|words| site.wait_for_log(words));
    taken.set_nonblocking(true).unwrap();
    assert!(taken.accept().is_err(), "the daemon spoke to whoever had its port");
    drop(taken);
    site.wait_for_log("connected to the broker");

    assert_eq!(folders.map(|folder| fs::metadata(folder).unwrap().mode() & 0o777), [0o700; 3]);
    // Only root can become another user.
    if rustix::process::geteuid().is_root() {
        for (user, path, code, is_served) in [
            (4001, "api/status", "200", true),
            (4002, "api/status", "403", false),
            (4002, "metrics", "403", false),
            (4002, "healthz", "200", false),
        ] {
            assert_eq!(visit_as(user, [http, port], path), (code.into(), is_served), "{user} {path}");
        }
        // Once for HTTP, and once for the broker.
        assert_eq!(site.log().matches("add \"4002\" to allow_users").count(), 2);
    }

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
    for text in ["Wann war ein roter Ball hier?", "une balle rouge", "红色的球"] {
        assert_near(offsets(&client.ask(text)["moments"][0]), BALL_TIME, 0.5);
    }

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
    let daemon = site.serve();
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
    let verdict = json!({"id": "verdict", "answer_id": client.ask(BALL)["answer_id"], "verdict": "right"});
    // The broker keeps all of it meanwhile, so the verdict comes right behind the last question.
    daemon.signal(Signal::STOP);
    client.publish("momentd/shop/query", flood.as_bytes(), &["-l"]);
    client.publish("momentd/shop/feedback", verdict.to_string().as_bytes(), &[]);
    daemon.signal(Signal::CONT);
    let answers = wait_for("every answer", || {
        Some(client.heard("momentd/shop/answer/flood")).filter(|all| all.len() == 10_000)
    });
    let outcomes: Vec<_> = answers.iter().map(|message| broker::json(&message.payload)).collect();
    assert!(outcomes.iter().all(|answer| answer["status"] == "ok" || answer["error"]["code"] == "busy"));
    assert!(outcomes.iter().any(|answer| answer["error"]["code"] == "busy"));

    // Feedback does not queue behind questions.
    let stored = client.wait_on("shop", "answer/verdict", |_| true);
    assert_eq!(stored["stored"], true, "{stored}");
    let replies = client.heard("momentd/shop/answer/");
    let place = replies.iter().position(|reply| reply.topic.ends_with("/verdict")).unwrap();
    assert!(replies[place + 1..].iter().any(|reply| broker::json(&reply.payload)["status"] == "ok"));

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
    assert!(
        answer["complete"] == false && gap_reasons(&answer).ends_with(&["daemon_stopped", "camera_down"]),
        "{answer}"
    );
    assert!(daemon.terminate());
    client.wait_for_availability("offline");
}

#[test]
fn the_daemon_keeps_to_each_brokers_limits_and_names_what_does_not_fit() {
    let (site, port, http) = (site_with_clip(), free_port(), free_port());
    // Its pictures have so much detail that each is a large message.
    clips::launch(&format!(
        "videotestsrc pattern=circular num-buffers=4 ! video/x-raw,width=640,height=480,framerate=2/1 ! {H264} ! mp4mux ! filesink location={}",
        site.path("rings.mp4").display()
    ));
    site.configure(&format!(
        "http.listen = '127.0.0.1:{http}'\nmqtt.url = 'mqtt://127.0.0.1:{port}'\ncameras.rings.source = 'rings.mp4'\n{FIELD}"
    ));
    let mut daemon = site.serve();
    let connections = || site.log().matches("connected to the broker").count();
    let start = |limits: &str| {
        let (before, broker) =
            (connections(), mosquitto(&site, port, &format!("allow_anonymous true\n{limits}")));
        wait_for("a connection", || (connections() > before).then_some(()));
        broker
    };

    let log = site.path("broker.log");
    let broker = start(&format!("log_type debug\nlog_dest file {}", log.display()));
    let client = Client::connect(port, "5");
    ["rings", "field"].into_iter().for_each(|camera| drop(client.wait_for_camera(camera, "finished")));
    let covered = &client.ask(json!({ "text": BALL, "cameras": ["rings"] }).to_string())["coverage"][0];
    let thumbnail =
        json!({ "camera": "rings", "start": covered["start"], "end": covered["end"], "kind": "thumbnail" });
    let whole = client.call("evidence", thumbnail.clone());
    assert!(whole["data"].as_str().is_some_and(|data| data.len() > 20_000), "{}", whole["error"]);
    drop(broker);
    // Mosquitto logs a line for each filter, with a tab, after that of its SUBSCRIBE.
    let log = fs::read_to_string(log).unwrap();
    let filters = log.split("Received SUBSCRIBE").map(|packet| packet.matches("\tmomentd/").count());
    assert_eq!(filters.max(), Some(8));

    // It names the first limit when a client connects, and the second only by hanging up.
    for (limit, words) in
        [("max_packet_size", "at most 20000 bytes"), ("message_size_limit", "no message so large")]
    {
        let (_broker, before) = (start(&format!("{limit} 20000")), connections());
        let client = Client::connect(port, "5");
        client.wait_for_availability("online");
        assert_error(&client.call("evidence", thumbnail.clone()), "payload_too_large", words);
        assert!(client.ask(BALL)["status"] == "ok" && connections() == before);
    }

    let _broker = start("retain_available false\nmax_qos 0");
    site.ok(&["watch", "set", "ball", BALL]);
    let mut late = Command::new("mosquitto_sub");
    late.args([
        "-h",
        "127.0.0.1",
        "-p",
        &port.to_string(),
        "-t",
        "momentd/shop/availability",
        "-C",
        "1",
        "-W",
        "180",
    ]);
    assert_eq!(late.output().unwrap().stdout, b"online\n");
    assert_near(offsets(&site.ok(&["ask", BALL, "--camera", "field"])["moments"][0]), BALL_TIME, 0.5);
    let status = ureq::get(format!("http://127.0.0.1:{http}/api/status")).call().unwrap();
    let status: Value = serde_json::from_reader(status.into_body().into_reader()).unwrap();
    assert!(!status["problems"].to_string().contains("broker"), "{status}");
    assert_error(&site.json(&["fleet", "status"]).1, "failed", "does not keep retained messages");
    assert!(daemon.terminate());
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
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    openssl(&format!(
        "-subj /CN=broker -keyout broker.key -out broker.pem {leaf} -addext subjectAltName=IP:127.0.0.1"
    ));
    openssl(&format!("-subj /CN=127.0.0.1 -keyout nameless.key -out nameless.pem {leaf}"));
    // As in Mosquitto's manual. With no extensions it is version 1, before OpenSSL 3.2.
    let script = "openssl req -new -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout client.key \
        | openssl x509 -req -CA ca.pem -CAkey ca.key -out client.pem";
    assert!(
        Command::new("sh").args(["-c", script]).current_dir(site.path("")).output().unwrap().status.success()
    );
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
    let broker = mosquitto(&site, port, &format!("require_certificate true\n{files}"));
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

    drop(broker);
    configure("ca.pem", "s3cr@t #1");
    for name in ["nameless", "client"] {
        let _broker = mosquitto(&site, port, &files.replace("broker.", &format!("{name}.")));
        assert_error(&site.json(&["ask", BALL]).1, "offline", "subjectAltName");
    }
}
