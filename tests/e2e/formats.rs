//! What a release has stored opens in every later one. `tests/data/device-1` is a `data_dir` that commit 4cf0e40
//! wrote, and it is never written again. The values expected here are those that 4cf0e40 gave.
//!
//! Each camera saw a field and a red ball. `till` and `door` have rings, and `gate` and `dock` have imports. `door` and
//! `dock` have a zone, and the ball's second visit to `door` was erased. `back` is paused. The adapter `amber-2`
//! replaced `amber-1`, and each knows the ball as "a code amber".

use std::process::Command;

use serde_json::{Value, json};

use crate::support::broker::{Client, open_broker};
use crate::support::clips::{BALL, BALL_TIME};
use crate::support::{Site, assert_error, assert_near, from_start, gap_reasons};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/device-1");
/// The signed order that installed `amber-1`.
const OLD_ORDER: &[u8] = include_bytes!("../data/device-1-order.json");
const SITE_WORD: &str = "a code amber";
const SETTINGS: &str = "
    [retention]
    index = '36500d'
    pictures = '36500d'
    [keys]
    fleet = { scope = 'fleet', public_key = 'RWQRiTdk80YruJAA11UBW+hecX/VQgS5lAC8smRO3VjELba6gIWX4FAu' }
    revoked = { scope = 'fleet', public_key = 'RWSChFrBddhnZPA4Nic1vyUgC/dz6C0EZBx6JFSk/o/0rtTOqnq9lml2' }
    [cameras]
    till = { source = 'missing.mp4' }
    back = { source = 'missing.mp4' }
    door = { source = 'missing.mp4', zones.middle = [0.1, 0.1, 0.9, 0.9] }
    dock = { source = 'missing.mp4', zones.middle = [0.1, 0.1, 0.9, 0.9] }";

fn columns(rows: &Value, keys: &[&str]) -> Value {
    let rows = rows.as_array().unwrap_or_else(|| panic!("{rows} is no list"));
    rows.iter().map(|row| Value::from_iter(keys.iter().map(|key| row[key].clone()))).collect()
}

/// Gives the answer, in which the ball's first visit must be the only moment.
#[track_caller]
fn find_the_ball(client: &Client, question: Value) -> Value {
    let answer = client.ask(question.to_string());
    assert_eq!(answer["moments"].as_array().unwrap().len(), 1, "{answer}");
    assert_near(from_start(&answer, &answer["moments"][0]), BALL_TIME, 0.6);
    answer
}

fn check_footage(client: &Client) {
    for camera in ["till", "gate", "door", "dock"] {
        let answer = find_the_ball(client, json!({ "text": BALL, "cameras": [camera] }));
        assert_eq!(gap_reasons(&answer).contains(&"erased"), camera == "door", "{answer}");
        let thumbnail = json!({ "answer_id": answer["answer_id"], "kind": "thumbnail" });
        let picture = client.call("evidence", thumbnail);
        assert_eq!(picture["content_type"], "image/jpeg", "{picture}");
    }
    for camera in ["door", "dock"] {
        let answer = find_the_ball(client, json!({ "text": BALL, "cameras": [camera], "zones": ["middle"] }));
        assert_eq!(answer["moments"][0]["zone"], "middle");
    }
    for (camera, start) in [("till", "2026-12-26T21:40:28.618Z"), ("gate", "2026-03-01T09:30:00.000Z")] {
        let answer = client.ask(json!({ "text": BALL, "cameras": [camera] }).to_string());
        assert_eq!(answer["coverage"][0]["start"], start);
    }
}

fn check_holds(client: &Client) {
    let holds = &client.call("holds", json!({}))["holds"];
    assert_eq!(
        columns(holds, &["name", "cameras", "start", "end", "note"]),
        json!([
            ["case", ["gate"], "2026-03-01T09:30:00.000Z", "2026-03-01T09:30:10.000Z", "case 114"],
            [
                "doorstep",
                ["door"],
                "2026-12-30T11:23:51.152Z",
                "2026-12-30T11:23:55.152Z",
                "Zoë's \"parcel\""
            ],
        ])
    );
    for hold in holds.as_array().unwrap() {
        assert!(hold["bytes"].as_u64() > Some(0), "{hold} keeps nothing");
        let range = json!({ "cameras": hold["cameras"], "start": hold["start"], "end": hold["end"] });
        assert_error(&client.call("erase", range), "held", hold["name"].as_str().unwrap());
    }
}

fn check_feedback(site: &Site, client: &Client) {
    let questions = client.call("questions", json!({}));
    let first = questions["questions"].as_array().unwrap().last().unwrap();
    assert!(first["text"] == BALL && first["answer_id"] == "01MAT4XZAZBJ9T5HG4TJA5", "{questions}");
    let again = client.call("feedback", json!({ "answer_id": first["answer_id"], "verdict": "right" }));
    assert!(again["status"] == "ok" && again["stored"] == false, "{again}");

    let samples = &site.ok(&["samples", "list"])["samples"];
    assert_eq!(
        columns(
            samples,
            &["id", "camera", "zone", "text", "verdict", "labelled_by", "pictures", "delivered"]
        ),
        json!([
            ["01MAT4Y06296DAVE7BRH7N", "till", null, BALL, "right", "operator", true, false],
            ["01MAT4Y08TGY3TJ7MHFZR4", "gate", null, "a toy", "missed", "model", true, false],
            ["01MB3B2WF6W4D41RPSZNW8", "door", "middle", BALL, "corrected", "operator", true, true],
        ])
    );
    let reviews = &client.call("reviews", json!({}))["reviews"];
    assert_eq!(columns(reviews, &["teachers", "agreement"]), json!([[["a", "b"], 0.8]]));
}

fn check_watches(client: &Client) {
    let watches = &client.call("watches", json!({}))["watches"];
    assert_eq!(
        columns(watches, &["name", "text", "cameras", "cooldown", "schedule"]),
        json!([
            ["ball", BALL, ["till"], "1s", null],
            ["night", "a dog", ["door"], "5m", ["mon-fri 22:00-06:00"]]
        ])
    );
    let events = &client.call("events", json!({}))["events"];
    assert_eq!(
        columns(events, &["seq", "watch", "event_id", "phase", "end"]),
        json!([
            [1, "ball", "01MAT4RQSAR6DN74QQDEQN", "start", "2026-12-26T21:40:33.368Z"],
            [2, "ball", "01MAT4RQSAR6DN74QQDEQN", "end", "2026-12-26T21:40:36.368Z"],
        ])
    );
}

fn check_bundles(site: &Site, client: &Client) {
    let state = site.ok(&["model", "list"]);
    let adapter = &state["site"];
    assert!(adapter["active"]["name"] == "amber-2" && adapter["previous"]["name"] == "amber-1", "{adapter}");
    assert!(adapter["phase"] == "active" && adapter["generation"] == 1_798_629_858, "{adapter}");
    assert_eq!(
        find_the_ball(client, json!({ "text": SITE_WORD, "cameras": ["gate"] }))["adapter"],
        "amber-2"
    );
    // Two keys were added by orders, and one of those in the settings was revoked.
    assert_eq!(
        columns(&state["keys"]["trusted"], &["name", "scope"]),
        json!([["fleet", "fleet"], ["trainer", "site"], ["workstation", "site"]])
    );
    assert_eq!(state["keys"]["generation"], 1_798_629_849);
}

fn check_everything(site: &Site, client: &Client) {
    client.wait_for_availability("online");
    client.wait_for_camera("back", "paused");
    check_feedback(site, client);
    check_holds(client);
    check_footage(client);
    check_watches(client);
    check_bundles(site, client);
}

#[test]
fn slow_all_that_a_format_1_device_stored_still_opens() {
    let site = Site::new().on_real_encoder();
    assert!(Command::new("cp").args(["-r", STORED]).arg(site.path("data")).status().unwrap().success());
    let (_broker, client, _) = open_broker(&site, SETTINGS);
    let mut daemon = site.serve();
    check_everything(&site, &client);
    assert!(daemon.terminate());
    for file in site.path("data").read_dir().unwrap().flatten() {
        let is_log = file.file_name().to_string_lossy().ends_with("-wal");
        assert!(!is_log || file.metadata().unwrap().len() == 0, "a backup would lack {file:?}");
    }

    // The first start may have migrated the folder.
    client.wait_for_availability("offline");
    let _daemon = site.serve();
    check_everything(&site, &client);

    client.publish("momentd/shop/model/set/site", OLD_ORDER, &["-r"]);
    client.wait_on("shop", "model/state", |state| {
        state["site"]["refused"]["error"].to_string().contains("replayed")
    });
    site.ok(&["model", "rollback"]);
    let question = json!({ "text": SITE_WORD, "cameras": ["gate"] });
    assert_eq!(find_the_ball(&client, question)["adapter"], "amber-1");
}

#[test]
fn slow_a_backup_of_a_format_1_device_restores_whole_on_another() {
    let (old, site) = (Site::new(), Site::new().on_real_encoder());
    assert!(Command::new("cp").args(["-r", STORED]).arg(old.path("data")).status().unwrap().success());
    old.ok(&["backup", "backup"]);
    let (_broker, client, _) = open_broker(&site, SETTINGS);
    site.ok(&["restore", old.path("backup").to_str().unwrap()]);
    let _daemon = site.serve();
    check_everything(&site, &client);
}
