//! `momentd fleet`, with real daemons and simulated devices.

use std::fs;

use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::bundles::{Bundle, PINNED};
use crate::support::devices::Simulated;
use crate::support::{Site, TINY_BASE_NAME, assert_error, wait_for};

const ORDERS: &str = "momentd/+/model/set/+";

fn fleet(manager: &Site, arguments: &str) -> (i32, Value) {
    manager.json(&Vec::from_iter(
        ["fleet"].into_iter().chain(arguments.split(' ')).chain(["--key", "fleet.key"]),
    ))
}

fn count(list: &Value) -> usize {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).len()
}

/// How many devices report this base.
fn running(manager: &Site, name: &str) -> usize {
    let status = manager.ok(&["fleet", "status"]);
    status["devices"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|device| device["state"]["base"]["active"]["name"] == name)
        .count()
}

fn device(manager: &Site, name: &str, port: u16) -> Site {
    let site = Site::new();
    fs::copy(manager.path("fleet.key.pub"), site.path("fleet.key.pub")).unwrap();
    site.configure_as(name, &format!("mqtt.url = 'mqtt://127.0.0.1:{port}'\n{PINNED}"));
    site
}

#[test]
fn a_bad_bundle_stops_at_the_canary_and_a_good_one_reaches_203_devices() {
    let manager = Site::with_keys();
    let (_broker, client, port) = open_broker(&manager, "");
    let sites = ["a", "b", "c"].map(|name| device(&manager, name, port));
    let mut daemons = sites.each_ref().map(Site::serve);
    let simulated = Simulated::start(
        (0..200).map(|number| format!("sim-{number:03}")),
        port,
        &manager.path("fleet.key.pub"),
    );
    wait_for("every device", || (running(&manager, TINY_BASE_NAME) == 203).then_some(()));
    assert!(daemons[2].terminate());
    Bundle::named(&manager, "good");
    Bundle::named(&manager, "bad").with_weights("head.onnx", f32::NAN);

    let (code, plan) = fleet(&manager, "rollout good --dry-run");
    assert_eq!(
        Vec::from_iter(plan["waves"].as_array().unwrap().iter().map(count)),
        [1, 4, 16, 50, 50, 50, 31]
    );
    assert!(code == 0 && plan["waiting"] == json!(["c"]) && client.heard("momentd/a/model/set").is_empty());

    let (code, halted) = fleet(&manager, "rollout bad --soak 0s");
    assert!(
        code == 2 && halted["status"] == "halted" && halted["errors"]["a"].to_string().contains("NaN"),
        "{halted}"
    );
    assert_eq!(
        (count(&halted["untouched"]), simulated.taken().len(), running(&manager, TINY_BASE_NAME)),
        (202, 0, 203)
    );
    assert!(client.retained(ORDERS).is_empty() && client.retained("momentd/all/#").is_empty());

    let (code, done) = fleet(&manager, "rollout good --soak 0s");
    assert!(code == 0 && done["waves"] == plan["waves"] && count(&done["done"]) == 202, "{done}");
    assert_eq!((&done["waiting"], simulated.taken().len()), (&json!(["c"]), 200));
    daemons[2] = sites[2].serve();
    client.wait_on("c", "status", |status| status["model"] == "good");
    assert_eq!(running(&manager, "good"), 203);

    // As after a refresh, the devices have the bundle from orders of different generations.
    assert_eq!(fleet(&manager, "rollout good --devices b --soak 0s").0, 0);
    sites[0].ok(&["model", "rollback"]);
    client.wait_on("a", "model/state", |state| state["base"]["undone"]["name"] == "good");
    for _ in 0..2 {
        let (code, back) = fleet(&manager, "rollback");
        assert_eq!((code, count(&back["done"]), running(&manager, TINY_BASE_NAME)), (0, 203, 203), "{back}");
        // Even a broker that has lost the order does not make a repeat bring the bundle back.
        client.publish("momentd/b/model/set/base", b"", &["-r"]);
    }
    assert!(simulated.taken().len() == 400 && client.retained("momentd/all/#").is_empty());
}

#[test]
fn a_device_that_drops_or_stays_silent_halts_a_rollout_which_then_resumes_without_it() {
    let manager = Site::with_keys();
    let (_broker, client, port) = open_broker(&manager, "");
    let simulated =
        Simulated::start(["a", "frail", "z"].map(Into::into), port, &manager.path("fleet.key.pub"));
    client.publish("momentd/mute/availability", b"online", &["-r"]);
    wait_for("every device", || (running(&manager, TINY_BASE_NAME) == 3).then_some(()));
    Bundle::named(&manager, "good");
    assert_error(&fleet(&manager, "rollout good --resume").1, "failed", "no rollout of good");
    assert_error(
        &fleet(&manager, "rollout good --devices away").1,
        "failed",
        "none of the devices is online",
    );
    assert_error(
        &fleet(&manager, "rollout good --url http://127.0.0.1/good.zip").1,
        "failed",
        "signed zip file",
    );

    let (_, dropped) = fleet(&manager, "rollout good --devices frail,mute,a,z,away --soak 1h");
    assert!(
        dropped["errors"]["frail"].to_string().contains("went offline") && simulated.taken() == ["frail"],
        "{dropped}"
    );
    let (_, silent) = fleet(&manager, "rollout good --resume --timeout 1s");
    assert!(silent["errors"]["mute"].to_string().contains("has not taken the order"), "{silent}");
    let (code, resumed) = fleet(&manager, "rollout good --resume --soak 0s");
    assert_eq!(
        (code, &resumed["generation"], &resumed["waves"]),
        (0, &dropped["generation"], &json!([["a"], ["z"]]))
    );
    assert_eq!(client.retained(ORDERS).len(), 3);

    let (_, back) = fleet(&manager, "rollback");
    assert_eq!(
        [&back["done"], &back["waiting"], &back["untouched"]],
        [&json!(["a", "z"]), &json!(["frail"]), &json!(["away"])]
    );
    assert!(client.retained("momentd/away/#").is_empty());
    let (code, again) = fleet(&manager, "rollback --devices a,frail");
    assert_eq!((code, &again["done"], &again["waiting"]), (0, &json!(["a"]), &json!(["frail"])));
    assert_eq!(running(&manager, "good"), 1);
    assert_error(&fleet(&manager, "rollout good --resume").1, "failed", "later orders");
}

#[test]
fn a_key_is_replaced_while_its_device_is_offline() {
    let site = Site::with_keys();
    let (_broker, client, _) = open_broker(&site, PINNED);
    let mut daemon = site.serve();
    client.wait_on("shop", "model/state", |_| true);
    let old = site.ok(&["fleet", "keys", "list"])["devices"][0]["keys"][0]["id"].as_str().unwrap().to_owned();
    let (code, last) = fleet(&site, &format!("keys revoke {old}"));
    assert!(code == 2 && last["errors"]["shop"].to_string().contains("no fleet key"), "{last}");
    assert_error(&fleet(&site, "keys add w other.key.pub --scope site").1, "failed", "--devices");
    assert_error(
        &fleet(&site, "keys add w other.key --scope fleet").1,
        "failed",
        "not a minisign public key",
    );

    assert!(daemon.terminate());
    assert_eq!(fleet(&site, "keys add new other.key.pub --scope Fleet").1["waiting"], json!(["shop"]));
    let (_, early) = site.json(&["fleet", "keys", "revoke", &old, "--key", "other.key"]);
    assert!(early["errors"]["shop"].to_string().contains("does not trust"), "{early}");
    assert_eq!(fleet(&site, &format!("keys revoke {}", old.to_lowercase())).0, 0);
    let _daemon = site.serve();
    let state = client.wait_on("shop", "model/state", |state| state["keys"]["trusted"][0]["name"] == "new");
    assert_eq!(count(&state["keys"]["trusted"]), 1);

    Bundle::named(&site, "good");
    assert!(fleet(&site, "rollout good").1["errors"]["shop"].to_string().contains("revoked"));
    site.ok(&["fleet", "rollout", "good", "--key", "other.key", "--soak", "0s"]);
}
