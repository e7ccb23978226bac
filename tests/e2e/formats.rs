//! What a release has stored opens in every later one. Each `tests/data/device-N` is a `data_dir` that a daemon
//! of that format wrote, and is never written again.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::clips::{BALL, BALL_TIME};
use crate::support::{Site, assert_near, from_start};

const SETTINGS: &str = "[retention]\nindex = '36500d'\npictures = '36500d'\n\
    [cameras.till]\nsource = 'missing.mp4'\n[cameras.back]\nsource = 'missing.mp4'";

fn columns(rows: &Value, keys: &[&str]) -> Value {
    let rows = rows.as_array().unwrap_or_else(|| panic!("{rows} is no list"));
    rows.iter().map(|row| Value::from_iter(keys.iter().map(|key| row[key].clone()))).collect()
}

#[test]
fn all_that_a_format_1_device_stored_still_opens() {
    let (site, stored) = (Site::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/device-1"));
    assert!(Command::new("cp").args(["-r", stored]).arg(site.path("data")).status().unwrap().success());
    let (_broker, client, _) = open_broker(&site, SETTINGS);
    let mut daemon = site.serve();
    client.wait_for_camera("back", "paused");
    let list = |topic, key, keys| columns(&client.call(topic, json!({}))[key], keys);

    let asked = client.call("questions", json!({}))["questions"][0].clone();
    assert_eq!(asked["text"], BALL);
    let again = client.call("feedback", json!({ "answer_id": asked["answer_id"], "verdict": "right" }));
    assert!(again["status"] == "ok" && again["stored"] == false, "{again}");
    assert_eq!(
        columns(&site.ok(&["samples", "list"])["samples"], &["camera", "text", "labelled_by", "pictures"]),
        json!([["till", BALL, "operator", true], ["gate", "a toy", "model", true]])
    );
    assert_eq!(list("reviews", "reviews", &["teachers", "agreement"]), json!([[["a", "b"], 0.8]]));
    assert_eq!(list("watches", "watches", &["name", "text", "cooldown"]), json!([["ball", BALL, "1s"]]));
    assert_eq!(list("events", "events", &["seq", "phase"]), json!([[1, "start"], [2, "end"]]));
    assert_eq!(list("holds", "holds", &["name", "note"]), json!([["case", "case 114"]]));
    let keys = &site.ok(&["model", "list"])["keys"]["trusted"];
    assert_eq!(columns(keys, &["name", "scope"]), json!([["workstation", "site"]]));

    for camera in ["till", "gate"] {
        let answer = client.ask(json!({ "text": BALL, "cameras": [camera] }).to_string());
        assert_near(from_start(&answer, &answer["moments"][0]), BALL_TIME, 0.6);
        let picture =
            client.call("evidence", json!({ "answer_id": answer["answer_id"], "kind": "thumbnail" }));
        assert_eq!(picture["content_type"], "image/jpeg", "{picture}");
    }

    assert!(daemon.terminate());
    for log in ["data/feedback.sqlite-wal", "data/watches.sqlite-wal"] {
        assert_eq!(site.path(log).metadata().map_or(0, |file| file.len()), 0, "a backup would lack {log}");
    }
}
