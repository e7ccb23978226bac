//! Pictures and clips: seeing them, keeping them and destroying them.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::clips::{self, BALL};
use crate::support::{Site, assert_error, assert_near, free_port, gap_reasons, offsets, wait_for};

/// The status and the body.
fn fetch(url: &str) -> (u16, Vec<u8>) {
    let mut response = ureq::get(url).config().http_status_as_error(false).build().call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_vec().unwrap())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

fn any_file_holds(folder: &Path, bytes: &[u8]) -> bool {
    fs::read_dir(folder).unwrap().flatten().any(|entry| match fs::read(entry.path()) {
        Ok(content) => content.windows(bytes.len()).any(|window| window == bytes),
        Err(_) => entry.path().is_dir() && any_file_holds(&entry.path(), bytes),
    })
}

#[test]
fn slow_a_moment_can_be_seen_exported_held_and_erased_for_good() {
    let site = Site::new().on_real_encoder();
    clips::write_mp4(&site.path("field.mp4"));
    let settings = format!(
        "[http]\nlisten = '127.0.0.1:{}'\n[refresh]\nsend_pictures = true\n[cameras.gate]\nsource = 'field.mp4'\n\
         [watches.ball]\ntext = '{BALL}'",
        free_port()
    );
    let (_broker, client, _) = open_broker(&site, &settings);
    let mut daemon = site.serve();
    client.wait_for_events("ball", 2);
    client.wait_for_camera("gate", "finished");
    let answer = client.ask(BALL);
    let (id, moment, whole) = (&answer["answer_id"], &answer["moments"][0], &answer["coverage"][0]);
    let (thumbnail, clip) = (fetch(text(&moment["thumbnail_url"])).1, fetch(text(&moment["clip_url"])).1);
    for (kind, file) in [("thumbnail", &thumbnail), ("clip", &clip)] {
        let reply = client.call("evidence", json!({"answer_id": id, "kind": kind}));
        assert!(BASE64_STANDARD.decode(text(&reply["data"])).unwrap() == *file);
    }
    assert!(thumbnail.starts_with(b"\xff\xd8") && &clip[4..8] == b"ftyp");
    let seconds = |from: &Value, to: &Value| {
        let [from, to] = [from, to].map(|time| text(time).parse::<jiff::Timestamp>().unwrap());
        to.duration_since(from).as_secs_f64()
    };
    let [exact, wide] =
        [0, 60].map(|context| client.call("evidence", json!({"answer_id": id, "context": context})));
    assert!(exact["start"] == moment["start"] && exact["clip_end"] == moment["end"], "{exact}");
    assert_eq!([seconds(&wide["start"], &moment["start"]), seconds(&moment["end"], &wide["end"])], [60.0; 2]);
    assert!(seconds(&wide["clip_end"], &whole["end"]).abs() <= 0.26, "{wide}");
    assert_error(
        &client.call("evidence", json!({"answer_id": id, "context": -1})),
        "invalid_request",
        "context",
    );
    assert_eq!(fetch(&text(&moment["clip_url"]).replace("gate", "gato")).0, 403);

    let range = |stretch| {
        [
            "--camera",
            "gate",
            "--start",
            text(Value::get(stretch, "start").unwrap()),
            "--end",
            text(&stretch["end"]),
        ]
    };
    let manifest = site.ok(&[&["export", "--out", "case"][..], &range(whole)].concat());
    assert!(manifest["frames"].as_array().unwrap().len() >= 3 && manifest["gaps"] == json!([]), "{manifest}");
    let checked = Command::new("sha256sum")
        .args(["--quiet", "-c", "SHA256SUMS"])
        .current_dir(site.path("case"))
        .status();
    assert!(checked.unwrap().success());
    let found = site.ok(&["ground", "case/clip.mp4", BALL, "--save", "saved"]);
    assert_near(offsets(&found["moments"][0]), offsets(moment), 0.6);
    assert!(
        fs::read(site.path("saved/1.jpg")).unwrap().starts_with(b"\xff\xd8")
            && site.path("saved/1.mp4").exists()
    );

    site.ok(&["feedback", text(id), "right"]);
    site.ok(&[&["hold", "set", "case"][..], &range(moment)].concat());
    let erase = [&["erase", "--yes"][..], &range(moment)].concat();
    assert_error(&site.json(&erase).1, "held", "case");
    site.ok(&["hold", "release", "case"]);
    // A moment's own thumbnail has a box drawn on it, and is not what is stored.
    let plain =
        client.call("evidence", json!({"camera": "gate", "start": moment["start"], "end": moment["end"]}));
    let stored = fetch(text(&plain["thumbnail_url"])).1;
    assert!(stored != thumbnail);
    let part = &stored[stored.len() / 2..][..64];
    assert!(any_file_holds(&site.path("data"), part));
    let erased = site.ok(&erase);
    assert!(erased["samples"] == 1 && erased["events"] == 2, "{erased}");
    assert!(!any_file_holds(&site.path("data"), part));
    assert_eq!(fetch(text(&moment["clip_url"])).0, 404);

    assert!(daemon.terminate());
    client.wait_for_availability("offline");
    let _daemon = site.serve();
    client.wait_for_availability("online");
    client.wait_for_camera("gate", "finished");
    let answer = client.ask(BALL);
    assert!(answer["status"] == "no_match" && gap_reasons(&answer) == ["erased"], "{answer}");
    let asked = site.ok(&["questions"]);
    assert_eq!(
        Vec::from_iter(asked["questions"].as_array().unwrap().iter().map(|one| &one["status"])),
        ["no_match", "ok"]
    );
}

#[test]
fn a_hold_outlasts_retention_and_a_camera_can_keep_no_pictures() {
    let site = Site::new();
    let source = "pipeline = 'videotestsrc is-live=true pattern=checkers-8 ! video/x-raw,framerate=4/1'";
    let settings = format!(
        "[http]\nlisten = '127.0.0.1:{}'\n[retention]\nindex = '4s'\n[cameras.held]\n{source}\n\
         [cameras.private]\n{source}\nretention.pictures = '0s'",
        free_port()
    );
    let (_broker, client, _) = open_broker(&site, &settings);
    let _daemon = site.serve();
    client.wait_for_camera("held", "streaming");
    let hold = client.call("hold/case/set", json!({"cameras": ["held"], "start": "1h", "end": "0s"}));
    assert_eq!(hold["holds"][0]["name"], "case", "{hold}");
    let oldest =
        |camera: &str, kind: &str| site.path(&format!("data/rings/{camera}/000000000000.{kind}")).exists();
    let picture = |camera| {
        client.call("evidence", json!({"camera": camera, "start": "1h", "end": "0s", "kind": "clip"}))
    };
    client.wait_for_camera("private", "streaming");
    assert_eq!(fs::read(site.path("data/rings/private/000000000000.pictures")).unwrap(), [] as [u8; 0]);
    assert_error(&picture("private"), "no_pictures", "private");
    wait_for("expiry", || {
        (!site.path("data/rings/held/000000000001.index").exists() && !oldest("private", "index"))
            .then_some(())
    });
    assert!(oldest("held", "index") && oldest("held", "pictures"));
    site.ok(&["hold", "release", "case"]);
    wait_for("its expiry", || (!oldest("held", "index")).then_some(()));
}
