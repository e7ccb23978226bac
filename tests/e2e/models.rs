//! Bundles on one device: what it refuses, how it swaps, and how it goes back.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::broker::{Client, open_broker};
use crate::support::bundles::{Bundle, PINNED, sha256, stock};
use crate::support::clips::{self, BALL, BALL_TIME};
use crate::support::{Process, Site, assert_error, assert_near, free_port, offsets, wait_for};

const CAMERA: &str = "[cameras.till]\nsource = 'a.mp4'\n";
const ORDERS: &str = "momentd/shop/model/set/base";

#[track_caller]
fn assert_finds_the_ball(client: &Client, model: &str) {
    let answer = client.ask(BALL);
    assert!(answer["model"] == model && answer["complete"] == true, "{answer}");
    assert_near(offsets(&answer["moments"][0]), BALL_TIME, 0.5);
}

fn says(error: &Value, words: &str) -> bool {
    error.as_str().is_some_and(|error| error.contains(words))
}

#[test]
fn slow_a_bad_bundle_or_order_is_refused_with_the_reason_and_the_model_stays() {
    let site = Site::with_keys().on_real_encoder();
    clips::write_mp4(&site.path("a.mp4"));
    site.ok(&["fleet", "keys", "generate", "site.key"]);
    let site_key = "[keys.site]\npublic_key_file = 'site.key.pub'\nscope = 'site'\n";
    let (_broker, client, _) = open_broker(&site, &[CAMERA, PINNED, site_key].concat());
    let _daemon = site.serve();
    client.wait_for_camera("till", "finished");

    let (fleet, named) = (site.path("fleet.key"), |name| Bundle::named(&site, name));
    named("unsigned");
    named("stranger").signed(&site.path("other.key"));
    named("overreach").signed(&site.path("site.key"));
    named("changed")
        .signed(&fleet)
        .with_manifest(|manifest| manifest["thresholds"]["min_confidence"] = 0.into());
    named("escaping")
        .with_manifest(|manifest| manifest["files"]["../momentd.toml"] = sha256(b"").into())
        .signed(&fleet);
    named("newer").with_manifest(|manifest| manifest["format"] = 2.into()).signed(&fleet);
    named("nan").with_weights("head.onnx", f32::NAN).signed(&fleet);
    named("drifted").expecting(json!([[0.0, 0.1, 0.9]]), json!([[0.0, 0.1, 0.9]])).signed(&fleet);
    named("constant").with_weights("judge.onnx", 0.0).expecting(json!([]), json!([])).signed(&fleet);
    File::options()
        .write(true)
        .open(named("huge").signed(&fleet).0.join("head.onnx"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    let (good, zip) = (named("good"), site.pack("good"));
    fs::write(site.path("cut.zip"), &zip[..zip.len() - 1000]).unwrap();
    for (bundle, words) in [
        ("unsigned", "not signed"),
        ("stranger", "does not trust"),
        ("overreach", "scope site"),
        ("changed", "changed after it was signed"),
        ("escaping", "not a plain file name"),
        ("newer", "format 2"),
        ("nan", "NaN"),
        ("drifted", "does not reproduce"),
        ("constant", "constant"),
        ("huge", "too large"),
        ("cut.zip", "truncated"),
    ] {
        assert_error(&site.json(&["model", "install", bundle]).1, "failed", words);
    }

    let order = |key, generation: u64, archive: &Value| {
        site.order(key, json!({ "generation": generation, "bundle": good.identity(), "archive": archive }))
    };
    let fails = |payload: &[u8], words: &str| {
        client.publish(ORDERS, payload, &["-r"]);
        let failed = |base: &Value| base["phase"] == "failed" && says(&base["error"], words);
        client.wait_on("shop", "model/state", |state| {
            failed(&state["base"]) || says(&state["base"]["refused"]["error"], words)
        });
    };
    let cut = stock(&client, &zip[..200_000], &zip);
    fails(br#"{"order": "{}"}"#, "not signed");
    fails(&order("other.key", 5, &cut), "does not trust");
    fails(&order("site.key", 5, &cut), "scope site");
    fails(&order("fleet.key", 5, &cut), "truncated");
    fails(
        &order("fleet.key", 6, &json!({ "sha256": sha256(b""), "bytes": 65 << 20, "store": "all" })),
        "too large",
    );
    assert_finds_the_ball(&client, "default-1");

    let taken = order("fleet.key", 7, &stock(&client, &zip, &zip));
    client.publish(ORDERS, &taken, &["-r"]);
    client.wait_for_status(|status| status["model"] == "good");
    client.publish(ORDERS, &site.order("fleet.key", json!({ "generation": 8, "bundle": null })), &["-r"]);
    client.wait_for_status(|status| status["model"] == "default-1");
    fails(&taken, "replayed");
    assert_finds_the_ball(&client, "default-1");
}

#[test]
fn a_swap_loses_no_query_or_frame_and_a_damaged_bundle_is_left_until_a_newer_order() {
    let site = Site::with_keys();
    clips::write_mp4(&site.path("a.mp4"));
    let (_broker, client, _) = open_broker(&site, &format!("{PINNED}{CAMERA}realtime = true\n"));
    let (one, two) =
        (Bundle::named(&site, "one").signed(&site.path("fleet.key")), Bundle::named(&site, "two"));
    assert_eq!(site.ok(&["model", "install", "one"])["base"]["active"], one.identity());
    let mut daemon = site.serve();
    client.wait_for_camera("till", "streaming");
    let mut rollout = Process(
        site.command(&["fleet", "rollout", "two", "--key", "fleet.key", "--soak", "0s"]).spawn().unwrap(),
    );
    let mut models = Vec::new();
    wait_for("the swap", || {
        let answer = client.ask(BALL);
        assert_ne!(answer["status"], "error", "{answer}");
        models.push(answer["model"].clone());
        (answer["model"] == "two").then_some(())
    });
    assert!(models[0] == "one" && rollout.0.wait().unwrap().success());
    client.wait_for_camera("till", "finished");
    assert_finds_the_ball(&client, "two");
    assert_eq!(site.ok(&["model", "rollback"])["base"]["previous"], two.identity());
    assert_finds_the_ball(&client, "one");
    site.ok(&["model", "rollback"]);

    assert!(daemon.terminate());
    fs::write(site.path(&format!("data/models/{}.zip", two.identity()["id"].as_str().unwrap())), "damaged")
        .unwrap();
    let _daemon = site.serve();
    let state = client.wait_on("shop", "model/state", |state| state["base"]["phase"] == "rolled_back");
    assert!(
        says(&state["base"]["error"], "cannot be loaded") && state["base"]["active"] == one.identity(),
        "{state}"
    );
    // Orders are followed in turn, so by the end of a later one the retained one has been seen.
    site.ok(&["fleet", "keys", "add", "other", "other.key.pub", "--scope", "fleet", "--key", "fleet.key"]);
    assert_eq!(client.ask(BALL)["model"], "one");
    site.ok(&["fleet", "rollout", "two", "--key", "other.key", "--soak", "0s"]);
    assert_eq!(client.ask(BALL)["model"], "two");
}

#[test]
fn a_new_encoder_comes_by_https_and_encodes_footage_and_samples_again() {
    let site = Site::with_keys();
    clips::write_mp4(&site.path("a.mp4"));
    let blind = "[cameras.blind]\nsource = 'a.mp4'\nretention.pictures = '0s'\n";
    let (_broker, client, _) = open_broker(&site, &[PINNED, CAMERA, blind].concat());
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        Process(
            command
                .current_dir(site.path(""))
                .args(arguments.split(' '))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout web.key -out web.pem -subj /CN=web \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(openssl(certify).0.wait().unwrap().success());
    let port = free_port();
    let _web = openssl(&format!("s_server -WWW -accept 127.0.0.1:{port} -cert web.pem -key web.key"));
    wait_for("the web server", || TcpStream::connect(("127.0.0.1", port)).ok());
    let _daemon = site.serve_with(&[("SSL_CERT_FILE", site.path("web.pem"))]);
    client.wait_for_camera("till", "finished");
    client.wait_for_camera("blind", "finished");
    let ask = || client.ask(json!({ "text": BALL, "cameras": ["till"] }).to_string());
    let sample = site.ok(&["feedback", ask()["answer_id"].as_str().unwrap(), "right"])["sample_id"].clone();

    Bundle::named(&site, "eyes").with_manifest(|manifest| manifest["encoder"]["image"]["std"] = 0.52.into());
    site.pack("eyes");
    let url = format!("https://127.0.0.1:{port}/eyes.zip");
    let rollout = ["fleet", "rollout", "eyes.zip", "--key", "fleet.key", "--soak", "0s", "--url", &url];
    let (code, refused) = site.json(&rollout);
    assert!(code == 2 && says(&refused["errors"]["shop"], "12 s of footage and 0 samples"), "{refused}");
    site.ok(&[&rollout[..], &["--force"]].concat());
    assert!(client.retained("momentd/+/bundle/#").is_empty());

    let answer = wait_for("the footage", || Some(ask()).filter(|answer| answer["complete"] == true));
    assert_near(offsets(&answer["moments"][0]), BALL_TIME, 0.5);
    let samples = site.ok(&["samples", "list"])["samples"].clone();
    assert!(
        answer["model"] == "eyes" && samples[0]["id"] != sample && samples[0]["pictures"] == true,
        "{samples}"
    );
    let gap = client.ask(BALL)["gaps"][0].clone();
    assert_eq!([&gap["camera"], &gap["reason"]], ["blind", "other_encoder"]);
    site.ok(&["model", "rollback"]);
    wait_for("all the footage", || (client.ask(BALL)["complete"] == true).then_some(()));
}
