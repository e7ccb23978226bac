//! Timelines, and the bundle that makes them. `models/tests` holds the local captioner to transformers.

use std::fs;
use std::process::Stdio;
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::bundles::{Bundle, PINNED};
use crate::support::captions::CaptionServer;
use crate::support::clips::{self, BALL, H264};
use crate::support::{Process, Site, assert_error, assert_near, gap_reasons, offsets};

const CAMERA: &str = "[cameras.till]\nsource = 'a.mp4'\n";
const VISITS: [[f64; 2]; 2] = [[5.75, 9.75], [17.75, 23.75]];

fn film(site: &Site, name: &str, frames: &[usize]) {
    clips::write_story(&site.path(name), &format!("{H264} ! mp4mux"), "2/1", frames);
}

fn with_visits(site: Site) -> Site {
    film(&site, "a.mp4", &[12, 8, 16, 12, 12]);
    site
}

#[track_caller]
fn assert_visits(description: &Value, captions: Value) {
    let events = description["events"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(events.iter().map(|event| event["caption"].clone())),
        captions,
        "{description}"
    );
    events.iter().zip(VISITS).for_each(|(event, visit)| assert_near(offsets(event), visit, 0.25));
}

#[test]
fn a_file_gets_its_intervals_whatever_becomes_of_the_captions() {
    let (site, server) = (with_visits(Site::new()), CaptionServer::start());
    film(&site, "still.mp4", &[40]);
    let (code, still) = site.json(&["describe", "still.mp4"]);
    assert!(code == 1 && still["status"] == "no_match" && still["complete"] == true, "{still}");

    Bundle::captioner(&site, "absent")
        .with_manifest(|manifest| manifest["captioner"]["weights"]["sha256"] = "0".repeat(64).into());
    let bare = site.ok(&["describe", "a.mp4", "--bundle", "absent"]);
    assert_visits(&bare, json!([null, null]));
    assert_eq!(bare["caption_error"]["code"], "no_captioner");
    assert!(bare["caption_error"]["message"].as_str().unwrap().contains("momentd setup --captioner"));

    let latest = site.ok(&["describe", "a.mp4", "--no-captions", "--limit", "1"]);
    assert!(latest["truncated"] == true && latest["caption_error"].is_null(), "{latest}");
    assert_near(offsets(&latest["events"][0]), VISITS[1], 0.5);

    fs::write(site.path("key"), "\u{feff}hunter2\r\n").unwrap();
    site.configure(&format!("{}api_key_file = 'key'", server.settings()));
    let describe = |order, serve: &(dyn Fn() + Sync)| {
        thread::scope(|scope| {
            scope.spawn(serve);
            site.ok(&["describe", "a.mp4", "--order", order])
        })
    };
    let refused = describe("times-first", &|| {
        let asked = server.next();
        assert!(
            asked.head.starts_with("POST /v1/chat/completions ") && asked.head.contains("Bearer hunter2\r")
        );
        assert_eq!(asked.body["model"], "mock");
        asked.reply(401, json!({ "error": { "message": "hunter2 is not a key" } }));
    });
    assert_visits(&refused, json!([null, null]));
    let message = refused["caption_error"]["message"].as_str().unwrap();
    assert!(message.contains("401") && message.ends_with("*** is not a key"), "{message}");

    site.configure(&server.settings());
    let reasoned = thread::scope(|scope| {
        scope.spawn(|| {
            let cut = json!({ "message": { "content": "<think>So" }, "finish_reason": "length" });
            server.next().reply(200, json!({ "choices": [cut] }));
            let unthinking = server.next();
            assert_eq!(unthinking.body["chat_template_kwargs"]["enable_thinking"], false);
            unthinking.reply(400, json!({ "error": "unknown field" }));
            let plain = server.next();
            assert!(
                plain.body["chat_template_kwargs"].is_null()
                    && plain.body["max_tokens"].as_u64() > Some(1000)
            );
            plain.caption("<think>So it is round.</think>\n\nA ball.");
        });
        site.ok(&["describe", "a.mp4", "--limit", "1"])
    });
    assert_eq!(reasoned["events"][0]["caption"], "A ball.", "{reasoned}");

    let mut command = site.command(&["describe", "a.mp4", "--json"]);
    let mut interrupted = Process(command.stdout(Stdio::piped()).spawn().unwrap());
    let _waiting = server.next();
    interrupted.signal(Signal::INT);
    let so_far: Value = serde_json::from_reader(interrupted.0.stdout.take().unwrap()).unwrap();
    assert_visits(&so_far, json!([null, null]));
    assert!(
        so_far["caption_error"]["code"] == "cancelled" && interrupted.0.wait().unwrap().code() == Some(2)
    );
}

#[test]
fn a_daemon_reports_progress_answers_meanwhile_and_can_be_cancelled() {
    let (site, server) = (with_visits(Site::new()), CaptionServer::start());
    let (_broker, client, _) = open_broker(&site, &(server.settings() + CAMERA));
    let _daemon = site.serve();
    client.wait_for_camera("till", "finished");
    let start = |request: Value| client.publish("momentd/shop/describe", request.to_string().as_bytes(), &[]);

    start(json!({ "id": "slow" }));
    let _waiting = server.next();
    client.wait_on("shop", "progress/slow", |step| step["phase"] == "captioning" && step["total"] == 2);
    assert_eq!(client.ask(BALL)["status"], "ok");
    assert_visits(&client.call("describe", json!({ "captions": false })), json!([null, null]));
    assert_visits(&client.call("jobs", json!({}))["jobs"][0], json!([null, null]));
    assert_eq!(client.call("cancel", json!({ "job": "other" }))["cancelled"], false);
    assert_eq!(client.call("cancel", json!({ "job": "slow" }))["cancelled"], true);
    let cancelled = client.wait_on("shop", "answer/slow", |_| true);
    assert_visits(&cancelled, json!([null, null]));
    assert_eq!(cancelled["caption_error"]["code"], "cancelled");

    let mut command = site.command(&["describe", "--json"]);
    let mut interrupted = Process(command.stdout(Stdio::piped()).spawn().unwrap());
    let _waiting = server.next();
    interrupted.signal(Signal::INT);
    let so_far: Value = serde_json::from_reader(interrupted.0.stdout.take().unwrap()).unwrap();
    assert_visits(&so_far, json!([null, null]));
    assert_eq!(so_far["caption_error"]["code"], "cancelled");
    let (code, late) = site.json(&["describe", "--timeout", "2s"]);
    assert!(code == 2 && late.to_string().contains("it was cancelled"), "{late}");

    // The two visits may share a picture, and so a request.
    thread::spawn(move || {
        loop {
            server.next().caption("A red\nball.");
        }
    });
    for order in ["times-first", "captions-first"] {
        let description = site.ok(&["describe", "--camera", "till", "--order", order]);
        assert_visits(&description, json!(["A red ball.", "A red ball."]));
        assert!(description["captioner"] == "mock" && description["events"][0]["clip_url"].is_string());
    }

    let visit = |side: &str, inwards: i64| {
        let time: jiff::Timestamp = cancelled["events"][1][side].as_str().unwrap().parse().unwrap();
        format!("{:.3}", time + jiff::SignedDuration::from_secs(inwards))
    };
    let (since, until) = (visit("start", 1), visit("end", -1));
    let inside = client.call("describe", json!({ "since": since, "until": until, "captions": false }));
    let [event] = &inside["events"].as_array().unwrap()[..] else { panic!("{inside}") };
    assert!(event["start"] == since && event["end"] == until, "{inside}");
    assert!(event["open_start"] == true && event["open_end"] == true, "{inside}");
    let before =
        client.call("describe", json!({ "until": visit("start", 0), "limit": 1, "captions": false }));
    assert_eq!(before["truncated"], false, "{before}");
    assert_near(offsets(&before["events"][0]), VISITS[0], 0.25);

    let first = &cancelled["events"][0];
    client.call("erase", json!({ "start": first["start"], "end": first["end"] }));
    let rest = client.call("describe", json!({ "captions": false }));
    assert!(rest["complete"] == false && gap_reasons(&rest) == ["erased"], "{rest}");
    assert_eq!(rest["events"].as_array().unwrap().len(), 1, "{rest}");
    for (request, code, words) in [
        (json!({ "cameras": ["yard"] }), "unknown_camera", "till"),
        (json!({ "order": "sideways" }), "invalid_request", "captions-first"),
        (json!({ "limit": 501 }), "invalid_request", "limit"),
        (json!({ "since": "soon" }), "invalid_time", "since"),
    ] {
        assert_error(&client.call("describe", request), code, words);
    }
}

#[test]
fn slow_a_captioner_bundle_is_checked_rolled_out_and_rolled_back() {
    let site = with_visits(Site::with_keys());
    site.ok(&["fleet", "keys", "generate", "site.key"]);
    let site_key = "[keys.site]\npublic_key_file = 'site.key.pub'\nscope = 'site'\n";
    let (_broker, client, _) = open_broker(&site, &[CAMERA, PINNED, site_key].concat());
    let mut daemon = site.serve();
    client.wait_for_camera("till", "finished");
    let model = || client.call("describe", json!({ "captions": false }))["model"].clone();

    let (fleet, named) = (site.path("fleet.key"), |name| Bundle::captioner(&site, name));
    named("overreach").signed(&site.path("site.key"));
    named("nan").with_weights("events.onnx", f32::NAN).signed(&fleet);
    named("drifted")
        .with_manifest(|manifest| manifest["captioner"]["image"]["std"] = 5.into())
        .signed(&fleet);
    for (bundle, words) in [("overreach", "scope site"), ("nan", "NaN"), ("drifted", "does not reproduce")] {
        assert_error(&site.json(&["model", "install", bundle]).1, "failed", words);
    }
    assert_eq!(model(), "captioner-1");

    let good = named("good");
    site.ok(&["fleet", "rollout", "good", "--key", "fleet.key", "--soak", "0s"]);
    assert_eq!(model(), "good");
    assert!(daemon.terminate());
    let state = site.ok(&["model", "list"]);
    assert!(state["captioner"]["active"] == good.identity() && state["base"]["active"]["built_in"] == true);
    site.ok(&["model", "rollback"]);
    assert_eq!(site.ok(&["describe", "a.mp4", "--no-captions"])["model"], "captioner-1");
}
