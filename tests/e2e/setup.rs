//! Cameras that are added, tested and given zones over HTTP.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::thread;

use base64::prelude::*;
use gstreamer_rtsp_server::{self as server, prelude::*};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::broker::{Client, open_broker};
use crate::support::clips::{self, BALL};
use crate::support::onvif::Make;
use crate::support::rtsp::Camera;
use crate::support::{Process, Site, assert_error, free_port, gap_reasons, wait_for};

struct Device {
    site: Site,
    port: u16,
    /// The settings before any camera's.
    common: String,
    client: Client,
    _broker: Process,
}

impl Device {
    fn new(cameras: &str) -> Self {
        let (site, port) = (Site::new(), free_port());
        let (_broker, client, broker) = open_broker(&site, "");
        let common = format!("http.listen = '127.0.0.1:{port}'\nmqtt.url = 'mqtt://127.0.0.1:{broker}'\n");
        let device = Self { site, port, common, client, _broker };
        device.configure(cameras);
        device
    }

    fn configure(&self, cameras: &str) {
        self.site.configure(&format!("{}{cameras}", self.common));
    }

    fn serve(&self) -> Process {
        let daemon = self.site.serve();
        self.site.wait_for_log("connected to the broker");
        daemon
    }

    fn post(&self, topic: &str, fields: Value) -> Value {
        let request = ureq::post(format!("http://127.0.0.1:{}/api/{topic}", self.port));
        let request = request.config().http_status_as_error(false).proxy(None).build();
        let reply = request.send(fields.to_string()).unwrap().body_mut().read_to_string().unwrap();
        assert!(
            !reply.contains("p@ss") && !reply.contains("p%40ss") && !reply.contains("hunter2"),
            "{reply}"
        );
        serde_json::from_str(&reply).unwrap()
    }

    #[track_caller]
    fn ok(&self, topic: &str, fields: Value) -> Value {
        let reply = self.post(topic, fields);
        assert!(reply["error"].is_null(), "{topic}: {reply}");
        reply
    }

    fn get(&self, url: &str) -> Vec<u8> {
        ureq::get(url).config().proxy(None).build().call().unwrap().body_mut().read_to_vec().unwrap()
    }

    fn status(&self) -> Value {
        serde_json::from_slice(&self.get(&format!("http://127.0.0.1:{}/api/status", self.port))).unwrap()
    }

    fn wait_for_frames(&self, camera: &str) {
        wait_for("frames", || (self.status()["cameras"][camera]["frames"].as_u64() > Some(2)).then_some(()));
    }

    fn listed(&self, name: &str) -> Value {
        let cameras = self.ok("cameras", json!({}))["cameras"].take();
        cameras.as_array().unwrap().iter().find(|camera| camera["name"] == name).cloned().unwrap_or_default()
    }

    /// Two minutes of a field.
    fn video(&self) -> PathBuf {
        let video = self.site.path("field.mp4");
        clips::write_story(&video, "x264enc key-int-max=2 tune=zerolatency ! mp4mux", "2/1", &[240]);
        video
    }

    /// The files of a self-signed certificate and its key, and its fingerprint as `openssl` writes it.
    fn certificate(&self) -> ([PathBuf; 2], String) {
        let openssl = |arguments: &str| {
            let made =
                Command::new("openssl").args(arguments.split(' ')).current_dir(self.site.path("")).output();
            String::from_utf8(made.unwrap().stdout).unwrap()
        };
        openssl(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera -keyout key -out pem",
        );
        let said = openssl("x509 -in pem -noout -fingerprint -sha256");
        (["pem", "key"].map(|name| self.site.path(name)), said.trim().split_once('=').unwrap().1.into())
    }
}

fn is_jpeg(base64: &Value) -> bool {
    base64.as_str().is_some_and(|text| BASE64_STANDARD.decode(text).unwrap().starts_with(b"\xff\xd8"))
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{words:?} is not in {text}");
}

#[test]
fn a_camera_is_tested_added_edited_and_removed_and_the_settings_file_wins() {
    let device = Device::new("");
    let camera = Camera::start(&device.video(), Some(("me", "p@ss")));
    let source = format!("rtsp://127.0.0.1:{}/stream", camera.port);
    let mut daemon = device.serve();
    let test = |password| {
        device.ok(
            "camera/test",
            json!({"settings": {"source": source, "username": "me", "password": password}}),
        )
    };
    assert_says(&test("hunter2")["trouble"]["cause"], "refused the login");
    assert!(is_jpeg(&test("p@ss")["picture"]) && device.listed("gate").is_null());

    let with_login =
        json!({"source": source.replace("//", "//me:p%40ss@"), "zones": {"door": [0, 0, 0.5, 0.5]}});
    device.ok("camera/gate/save", json!({"settings": with_login, "new": true}));
    device.wait_for_frames("gate");
    for name in ["gate", "Gate"] {
        let again = device.post(&format!("camera/{name}/save"), json!({"settings": with_login, "new": true}));
        assert_error(&again, "invalid_request", "named gate already");
    }
    let listed = device.listed("gate");
    assert!(
        listed["origin"] == "api" && listed["has_password"] == true && listed["settings"]["source"] == source,
        "{listed}"
    );
    assert!(device.get(listed["picture_url"].as_str().unwrap()).starts_with(b"\xff\xd8"));

    // The password stays with its host.
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let other = format!("rtsp://{}/stream", elsewhere.local_addr().unwrap());
    for moved in [
        json!({"source": other, "username": "me"}),
        json!({"source": source, "video_source": other, "username": "me"}),
    ] {
        assert_error(
            &device.post("camera/gate/save", json!({"settings": moved})),
            "invalid_request",
            "password again",
        );
        let tested = device.post("camera/test", json!({"camera": "gate", "settings": moved}));
        assert_error(&tested, "invalid_request", "password again");
    }
    assert!(elsewhere.accept().is_err());
    let edited =
        json!({"source": source, "username": "me", "subjects": false, "retention": {"index": "30d"}});
    device.ok("camera/gate/save", json!({"settings": edited, "new": false}));

    // It outlasts the daemon, and commands see it. The file's watch may name it, and then keeps it from going.
    assert!(daemon.terminate());
    assert!(!device.site.log().contains("p@ss"));
    let checks = device.site.json(&["doctor"]).1["checks"].take();
    assert_says(
        &checks.as_array().unwrap().iter().find(|check| check["name"] == "camera gate").unwrap()["detail"],
        "gives frames",
    );
    let watch = format!("[watches.ball]\ntext = '{BALL}'\ncameras = ['gate']\n");
    device.configure(&watch);
    let mut daemon = device.serve();
    device.wait_for_frames("gate");
    let status = device.status();
    assert!(
        status["cameras"]["gate"]["zones"]["door"].is_object()
            && status["stored"]["gate"]["wanted_index_days"] == 30.0,
        "{status}"
    );
    assert_error(&device.post("camera/gate/remove", json!({})), "invalid_request", "watches.ball");

    // Footage from before a zone was drawn is a gap in it.
    device.ok("camera/gate/zones", json!({"zones": {"lawn": [0, 0.5, 1, 1]}}));
    device.wait_for_frames("gate");
    let answer = device.ok("query", json!({"text": format!("{BALL} on the lawn")}));
    assert!(gap_reasons(&answer).contains(&"no_zone") && answer["complete"] == false, "{answer}");

    device.configure(&format!(
        "[cameras.gate]\nsource = 'field.mp4'\nzones = {{ path = [0, 0, 1, 1] }}\n{watch}"
    ));
    daemon.signal(Signal::HUP);
    device.site.wait_for_log("reloaded the settings");
    assert_eq!([&device.listed("gate")["origin"], &device.listed("gate")["address"]], ["config", "file"]);
    assert_error(
        &device.post("camera/gate/save", json!({"settings": edited})),
        "invalid_request",
        "settings file",
    );
    assert_error(
        &device.post("camera/gate/zones", json!({"zones": {"path": [0, 0, 1, 1]}})),
        "invalid_request",
        "settings file",
    );
    device.ok("camera/gate/zones", json!({"zones": {"bench": [0, 0, 1, 1]}}));
    wait_for("the zone", || device.status()["cameras"]["gate"]["zones"]["bench"].is_object().then_some(()));
    let audit = device.ok("audit", json!({})).to_string();
    assert!(
        audit.contains("camera/gate/save") && audit.contains(&format!("127.0.0.1:{}", camera.port)),
        "{audit}"
    );

    // With its database damaged, the file's cameras run, even though a watch names one that is lost.
    assert!(daemon.terminate());
    device.configure(&format!("[cameras.yard]\nsource = 'field.mp4'\n{watch}"));
    let database = device.site.path("data/cameras.sqlite");
    let intact = fs::read(&database).unwrap();
    fs::write(&database, [7; 4096]).unwrap();
    let daemon = device.serve();
    device.wait_for_frames("yard");
    assert_says(&device.status()["problems"][0]["message"], "cameras.sqlite");
    assert_error(&device.post("camera/new/save", json!({"settings": {}})), "failed", "cameras.sqlite");
    fs::write(&database, intact).unwrap();
    device.configure("");
    daemon.signal(Signal::HUP);
    device.wait_for_frames("gate");

    device.ok("camera/gate/set", json!({"paused": true}));
    assert_error(&device.post("camera/test", json!({"camera": "gate"})), "invalid_request", "paused");
    device.ok("camera/gate/remove", json!({}));
    assert!(device.status()["cameras"]["gate"].is_null() && device.listed("gate")["origin"] == "footage");
    assert!(!fs::read(&database).unwrap().windows(4).any(|bytes| bytes == b"p@ss"));
    device.ok("camera/gate/save", json!({"settings": with_login, "new": true}));
    device.wait_for_frames("gate");
}

#[test]
fn a_caller_can_name_no_file_and_no_pipeline_and_the_broker_can_set_up_nothing() {
    let device = Device::new("");
    let (video, _daemon) = (device.site.path("field.ts"), device.serve());
    clips::write_story(&video, "x264enc tune=zerolatency ! mpegtsmux", "2/1", &[20]);
    let (path, url) = (video.to_str().unwrap(), format!("file://{}", video.display()));
    for (settings, words) in [
        (json!({"source": path}), "only the settings file"),
        (json!({"source": url}), "only the settings file"),
        (json!({"source": format!("/dev/v4l/by-id/../../..{path}")}), "only the settings file"),
        (json!({"source": "csi://0", "video_source": path}), "only the settings file"),
        (json!({"pipeline": "videotestsrc"}), "unknown field `pipeline`"),
        (json!({"source": "csi://0", "password_file": path}), "unknown field `password_file`"),
        (json!({"source": "csi://0", "ca_file": path}), "unknown field `ca_file`"),
        (json!({"source": "csi://0", "retention": {"index": "soon"}}), "retention.index"),
        (json!({"source": "csi://0", "zones": {"door": [0, 0, 2, 2]}}), "from 0 to 1"),
        (json!({"source": "rtsp://me:hunter2#@127.0.0.1/"}), "percent-encode"),
        (json!("rtsp://me:hunter2@127.0.0.1/"), "invalid type"),
    ] {
        for topic in ["camera/gate/save", "camera/test"] {
            assert_error(&device.post(topic, json!({"settings": settings})), "invalid_request", words);
        }
    }

    // Nor may a camera, by sending a playlist in place of a picture.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("http://{}/", listener.local_addr().unwrap());
    let playlist = format!("#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{url}\n#EXT-X-ENDLIST\n");
    thread::spawn(move || {
        for mut viewer in listener.incoming().map_while(Result::ok) {
            let head = "HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=1\r\n\r\n";
            let part = format!(
                "--1\r\nContent-Type: application/x-hls\r\nContent-Length: {}\r\n\r\n",
                playlist.len()
            );
            let _ = (viewer.read(&mut [0; 4096]), write!(viewer, "{head}{part}{playlist}\r\n--1--\r\n"));
        }
    });
    let tested = device.ok("camera/test", json!({"settings": {"source": source}}));
    assert!(tested["picture"].is_null() && tested["trouble"].is_object(), "it read the file");

    // The broker delivers in order, and both requests would wait in one lane.
    wait_for("its subscriptions", || device.client.heard("momentd/shop/status").pop());
    device.client.publish("momentd/shop/camera/gate/save", br#"{"settings": {}}"#, &[]);
    assert_eq!(device.client.call("holds", json!({}))["status"], "ok");
    assert_eq!(device.ok("cameras", json!({}))["cameras"], json!([]));
}

#[test]
fn a_certificate_that_the_camera_made_itself_is_trusted_by_its_fingerprint() {
    let device = Device::new("");
    let ([certificate, key], fingerprint) = device.certificate();
    let camera = Camera::start_with(&device.video(), Some(("me", "p@ss")), |rtsp: &server::RTSPServer, _| {
        rtsp.auth()
            .unwrap()
            .set_tls_certificate(Some(&gio::TlsCertificate::from_files(certificate, key).unwrap()));
    });
    let _daemon = device.serve();
    let source = format!("rtsps://me:p%40ss@127.0.0.1:{}/stream", camera.port);
    let trusting =
        |fingerprint: Value| json!({"settings": {"source": source, "certificate_sha256": fingerprint}});
    let trouble = device.ok("camera/test", trusting(Value::Null))["trouble"].take();
    assert_eq!(trouble["certificate_sha256"], fingerprint.replace(':', "").to_lowercase());
    let impostor = device.ok("camera/test", trusting("ab".repeat(32).into()));
    assert_says(&impostor["trouble"]["cause"], "is not the one that was trusted");
    device.ok("camera/gate/save", trusting(fingerprint.into()));
    device.wait_for_frames("gate");
}

#[test]
fn an_onvif_device_gives_its_streams_whichever_login_it_takes_and_whatever_host_it_names() {
    let device = Device::new("");
    let camera = Camera::start(&device.video(), Some(("me", "p@ss")));
    let _daemon = device.serve();
    let url = |number: u8| format!("rtsp://127.0.0.1:{}/stream?profile={number}&unicast=true", camera.port);
    let ask = |address: &str, password: &str| {
        device.ok("onvif", json!({"address": address, "username": "me", "password": password}))
    };
    let chosen = |reply: &Value| {
        let channels = reply["channels"].as_array().unwrap().iter();
        Value::from_iter(channels.map(|channel| json!([channel["source"], channel["video_source"]])))
    };
    for (make, main, most_wrong) in
        [(Make::Modern, Some(url(0)), 0), (Make::Old, None, 0), (Make::TwoFaced, Some(url(0)), 1)]
    {
        let onvif = make.start(camera.port, None);
        let address = format!("127.0.0.1:{}", onvif.port);
        let reply = ask(&address, "p@ss");
        assert_eq!(chosen(&reply), json!([[url(1), main], [url(2), null]]), "{reply}");
        assert_eq!(onvif.wrong.swap(0, Ordering::Relaxed), most_wrong);
        assert_says(&ask(&address, "hunter2")["trouble"]["cause"], "refused the login");
        assert!((1..=2).contains(&onvif.wrong.load(Ordering::Relaxed)));
        assert_says(&device.ok("onvif", json!({"address": address}))["trouble"]["cause"], "asks for a login");
        assert_says(&ask(&format!("http://{address}/page"), "p@ss")["trouble"]["cause"], "HTTP 404");
    }
    assert_says(
        &ask(&format!("127.0.0.1:{}", free_port()), "p@ss")["trouble"]["cause"],
        "refused the connection",
    );

    let address =
        format!("https://127.0.0.1:{}", Make::Modern.start(camera.port, Some(device.certificate().0)).port);
    let fingerprint = ask(&address, "p@ss")["trouble"]["certificate_sha256"].take();
    let login =
        json!({"address": address, "username": "me", "password": "p@ss", "certificate_sha256": fingerprint});
    let reply = device.ok("onvif", login);
    let channel = &reply["channels"][0];
    assert_eq!(
        channel["streams"][0],
        json!({"name": "main&1", "encoding": "H265", "width": 2560, "height": 1440, "url": url(0)}),
        "{reply}"
    );

    let mut settings = json!({"source": channel["source"], "video_source": channel["video_source"], "username": "me", "password": "p@ss"});
    let tested = device.ok("camera/test", json!({"settings": settings}));
    assert!(is_jpeg(&tested["picture"]) && tested["video_trouble"].is_null(), "{}", tested["trouble"]);
    settings["video_source"] = url(0).replace("stream", "none").into();
    assert_says(
        &device.ok("camera/test", json!({"settings": settings}))["video_trouble"]["cause"],
        "no such stream",
    );
}

#[test]
fn a_camera_that_has_only_imports_has_zones_and_says_which_imports_lack_them() {
    let device = Device::new("[cameras.yard]\nzones = { lawn = [0.1, 0.1, 0.9, 0.9] }");
    clips::write_story(&device.site.path("ball.mov"), "jpegenc ! qtmux", "2/1", &[8, 8, 8]);
    let import = |camera| {
        device.site.ok(&["import", "ball.mov", "--camera", camera, "--start", "2020-03-01T10:00:00Z"])
    };
    let ask = |place: &str| device.ok("query", json!({"text": format!("{BALL} {place}")}));
    let _daemon = device.serve();
    assert_eq!(ask("on the lawn")["status"], "no_footage");
    import("yard");
    import("shed");
    let (status, answer) = (device.status(), ask("on the lawn"));
    assert!(status["cameras"] == json!({}) && status["problems"] == json!([]), "{status}");
    assert!(answer["moments"][0]["zone"] == "lawn" && answer["complete"] == true, "{answer}");
    assert!(device.get(answer["moments"][0]["thumbnail_url"].as_str().unwrap()).starts_with(b"\xff\xd8"));

    // Drawn after the import, and then moved. A nudge is no move.
    assert_eq!(device.listed("shed")["origin"], "footage");
    for (edges, is_stale) in
        [([0.0, 0.0, 1.0, 1.0], true), ([0.02, 0.0, 1.0, 1.0], false), ([0.15, 0.15, 0.85, 0.85], true)]
    {
        device.ok("camera/shed/zones", json!({"zones": {"door": edges}}));
        assert_eq!(ask("at the shed")["complete"], true);
        if is_stale {
            let answer = ask("at the door");
            assert!(answer["status"] == "no_footage" && gap_reasons(&answer) == ["no_zone"], "{answer}");
            assert_eq!(
                [&answer["gaps"][0]["start"], &answer["gaps"][0]["end"]],
                ["2020-03-01T10:00:00.000Z", "2020-03-01T10:00:12.000Z"]
            );
            import("shed");
        }
        let answer = ask("at the door");
        assert!(answer["moments"][0]["zone"] == "door" && answer["complete"] == true, "{answer}");
    }

    // A zone that is deleted can still be searched and seen, until its imports expire.
    device.ok("camera/shed/zones", json!({"zones": {}}));
    let link = ask("at the door")["moments"][0]["thumbnail_url"].take();
    assert!(device.get(link.as_str().unwrap()).starts_with(b"\xff\xd8"));
}
