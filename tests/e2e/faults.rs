//! An update that meets kill -9 or a full disk, at each of its writes in turn.

use std::fs;

use serde_json::{Value, json};

use crate::support::broker::{Client, open_broker};
use crate::support::bundles::{Bundle, PINNED, stock};
use crate::support::{Process, Site, wait_for};

struct Bench {
    site: Site,
    client: Client,
    _broker: Process,
}

impl Bench {
    fn new() -> Self {
        let site = Site::with_keys();
        let (_broker, client, _) = open_broker(&site, PINNED);
        Self { site, client, _broker }
    }

    fn serve(&self) -> Process {
        self.site.serve_with(&self.site.preload("faults"))
    }

    /// Orders a new bundle, which will meet `fault`, and gives its name. `step` is its generation.
    fn order(&self, fault: &str, step: u64) -> String {
        let name = format!("step-{step}");
        let (bundle, zip) = (Bundle::named(&self.site, &name).identity(), self.site.pack(&name));
        let order =
            json!({ "generation": step, "bundle": bundle, "archive": stock(&self.client, &zip, &zip) });
        fs::write(self.site.path("fault"), fault).unwrap();
        self.client.publish("momentd/shop/model/set/base", &self.site.order("fleet.key", order), &["-r"]);
        name
    }

    fn wait_for_phase(&self, step: u64, phases: &[&str]) -> Value {
        let reached =
            |base: &Value| base["generation"] == step && phases.iter().any(|phase| base["phase"] == *phase);
        self.client.wait_on("shop", "model/state", |state| reached(&state["base"]))["base"].clone()
    }

    fn answering_model(&self) -> Value {
        self.client.wait_for_availability("online");
        let answer = self.client.ask("a ball");
        assert_eq!(answer["status"], "no_footage", "{answer}");
        answer["model"].clone()
    }
}

#[test]
fn after_kill_9_at_any_step_a_device_has_one_whole_model_and_finishes_the_update() {
    let bench = Bench::new();
    let (mut daemon, mut old) = (bench.serve(), bench.answering_model());
    for step in 1.. {
        let new = bench.order(&format!("kill {step}"), step);
        let is_done = || {
            bench
                .client
                .heard("momentd/shop/status")
                .pop()
                .is_some_and(|status| status.payload.contains(&format!("\"{new}\"")))
        };
        if !wait_for("an end", || daemon.0.try_wait().unwrap().map(|_| true).or(is_done().then_some(false))) {
            return assert!(step > 12, "only {step} steps were found");
        }
        let active = bench.site.ok(&["model", "list"])["base"]["active"]["name"].clone();
        assert!(active == old || active == new, "step {step} left {active}");
        fs::remove_file(bench.site.path("fault")).unwrap();
        bench.client.wait_for_availability("offline");
        daemon = bench.serve();
        bench.wait_for_phase(step, &["active"]);
        old = bench.answering_model();
        assert_eq!(old, new);
    }
}

#[test]
fn on_a_full_disk_at_any_step_the_model_stays_and_the_order_is_tried_again() {
    let bench = Bench::new();
    let (mut daemon, old) = (bench.serve(), bench.answering_model());
    for step in 1.. {
        let new = bench.order(&format!("full {step}"), step);
        let base = bench.wait_for_phase(step, &["retrying", "active", "failed"]);
        if base["phase"] == "active" {
            assert!(step > 12 && bench.answering_model() == new, "only {step} steps were found");
            break;
        }
        // The system's words, or SQLite's for a write or a sync of the ledger.
        let causes =
            ["No space left", "ledger.sqlite: database or disk is full", "ledger.sqlite: disk I/O error"];
        let error = base["error"].to_string();
        assert!(base["phase"] == "retrying" && causes.iter().any(|cause| error.contains(cause)), "{base}");
        assert_eq!(bench.answering_model(), old, "at step {step}");
    }
    let new = bench.order("full 0", 1_000_000);
    bench.wait_for_phase(1_000_000, &["retrying"]);
    fs::remove_file(bench.site.path("fault")).unwrap();
    bench.wait_for_phase(1_000_000, &["active"]);
    assert!(daemon.terminate() && bench.site.ok(&["model", "list"])["base"]["active"]["name"] == new);
}
