//! Feedback, its samples, and what of them reaches the broker.

use std::fs;

use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::clips::{self, BALL, BALL_TIME};
use crate::support::{Site, assert_error, assert_near, wait_for};

const CAMERA: &str = "[cameras.till]\nsource = 'a.mp4'\n";
const REFRESH: &str = "momentd/shop/refresh/#";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[test]
fn a_verdict_becomes_a_sample_that_outlives_the_ring_and_reaches_the_workstation() {
    let site = Site::new();
    clips::write_mp4(&site.path("a.mp4"));
    let (_broker, client, port) = open_broker(&site, CAMERA);
    let mut daemon = site.serve();
    client.wait_for_camera("till", "finished");
    let [ball, bus] = [format!("when was there {BALL}?"), "a yellow bus".into()]
        .map(|query| client.ask(query)["answer_id"].clone());
    let [ball, bus] = [&ball, &bus].map(text);

    let first = site.ok(&["feedback", ball, "Right"]);
    let again = site.ok(&["feedback", ball, "right"]);
    assert_eq!(
        [&first["stored"], &again["stored"], &again["sample_id"]],
        [&json!(true), &json!(false), &first["sample_id"]]
    );
    let corrected = site.ok(&["feedback", ball, "corrected", "--end-s", "9"])["sample_id"].clone();
    let payload = format!("\u{feff}{}\r\n", json!({ "id": "f1", "answer_id": bus, "verdict": "ABSENT" }));
    client.publish("momentd/shop/feedback", payload.as_bytes(), &[]);
    let absent = client.wait_on("shop", "answer/f1", |ack| ack["status"] == "ok")["sample_id"].clone();
    for (arguments, code, words) in [
        (&["nobody", "right"][..], "unknown_answer", "nobody"),
        (&[bus, "right"], "invalid_request", "no moment 0"),
        (&[bus, "missed", "--start-s", "10", "--end-s", "40"], "no_footage", "till has no unbroken footage"),
    ] {
        assert_error(&site.json(&[&["feedback"], arguments].concat()).1, code, words);
    }
    assert!(client.heard("momentd/shop/refresh").is_empty());

    assert!(daemon.terminate());
    fs::remove_dir_all(site.path("data/rings")).unwrap();
    let configure = |refresh: &str| {
        site.configure(&format!(
            "mqtt.url = 'mqtt://127.0.0.1:{port}'\n[refresh]\nafter_samples = 2\n{refresh}"
        ))
    };
    configure("enabled = true");
    daemon = site.serve();
    let request = client.wait_on("shop", "refresh/request", |request| request["reason"] == "samples");
    assert_eq!([&request["samples"], &request["kept"]], [&json!([corrected, absent]); 2]);
    let sample = client.wait_on("shop", &format!("refresh/sample/{}", text(&corrected)), |_| true);
    assert_near([0, 1].map(|side| sample["events"][0][side].as_f64().unwrap()), [BALL_TIME[0], 9.0], 0.5);
    assert!(sample["text"] == BALL && sample["frames"][0] != sample["frames"][12], "{}", sample["frames"]);
    wait_for("both samples", || (client.retained(REFRESH).len() == 3).then_some(()));
    assert!(client.heard("momentd/shop/refresh/picture").is_empty());
    assert_eq!(site.ok(&["feedback", ball, "corrected", "--end-s", "9"])["sample_id"], corrected);

    client.publish(
        "momentd/shop/refresh/state",
        json!({ "format": 1, "have": [corrected] }).to_string().as_bytes(),
        &["-r"],
    );
    client.wait(&format!("momentd/shop/refresh/sample/{}", text(&corrected)), str::is_empty);
    let listed = site.ok(&["samples", "list"]);
    assert_eq!([0, 1].map(|index| &listed["samples"][index]["delivered"]), [true, false]);
    site.ok(&["samples", "refresh"]);
    client.wait_on("shop", "refresh/request", |request| request["reason"] == "manual");

    assert!(daemon.terminate());
    configure("enabled = true\nsend_pictures = true");
    daemon = site.serve();
    client.wait(&format!("momentd/shop/refresh/picture/{}/0", text(&absent)), |jpeg| !jpeg.is_empty());
    site.ok(&["samples", "delete", text(&absent)]);
    client.wait_on("shop", "refresh/request", |request| request["kept"] == json!([corrected]));
    wait_for("the sample to go", || (client.retained(REFRESH).len() == 2).then_some(()));

    assert!(daemon.terminate());
    configure("enabled = false");
    let _daemon = site.serve();
    wait_for("the request to go", || {
        (client.retained(REFRESH) == ["momentd/shop/refresh/state"]).then_some(())
    });
    assert_eq!(site.ok(&["samples", "delete", "--all"])["deleted"], json!([corrected]));
}
