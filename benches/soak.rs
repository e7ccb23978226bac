//! Runs a daemon through outages, and fails if its memory, threads or descriptors grow.
//!
//! `SOAK_MINUTES` sets the length; the default is 30.

#[allow(dead_code)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::broker::{Client, mosquitto};
use support::clips::{self, BALL, H264};
use support::rtsp::{Cable, Camera, Fault};
use support::{Site, free_port};

const CAMERAS: usize = 8;
const STEP: Duration = Duration::from_secs(10);
const STEPS_A_ROUND: u32 = 30;
const FIGURES: [(&str, f64); 4] =
    [("memory, MB", 20.0), ("threads", 8.0), ("descriptors", 8.0), ("mappings", 40.0)];

fn usage(pid: u32) -> [f64; 4] {
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    let count = |name: &str| fs::read_dir(format!("/proc/{pid}/{name}")).unwrap().count() as f64;
    let kilobytes: f64 =
        read("status").split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    [(kilobytes * 1024.0 / 1e6).round(), count("task"), count("fd"), read("maps").lines().count() as f64]
}

fn sum(status: &Value, prefix: &str, what: &str) -> u64 {
    (0..CAMERAS).map(|index| status["cameras"][format!("{prefix}{index}")][what].as_u64().unwrap()).sum()
}

fn main() {
    let minutes: u32 =
        std::env::var("SOAK_MINUTES").map_or(30, |text| text.parse().expect("SOAK_MINUTES is a number"));
    assert!(minutes >= 15, "it takes 15 minutes to see a trend");
    let (site, port, closed) = (Site::new(), free_port(), free_port());
    clips::write_story(&site.path("field.mp4"), &format!("{H264} ! mp4mux"), "10/1", &[200, 40, 200]);
    let camera = Camera::start(&site.path("field.mp4"), None);
    let cables = [(); 2].map(|()| Cable::to(&camera, Fault::NONE));
    let mut settings = format!(
        "mqtt.url = 'mqtt://127.0.0.1:{port}'\nhttp.listen = '127.0.0.1:{}'\nretention.index = '60s'\nwatches.ball.text = '{BALL}'\n",
        free_port()
    );
    for index in 0..CAMERAS {
        settings +=
            &format!("cameras.live{index}.source = 'rtsp://127.0.0.1:{}/stream'\n", cables[index % 2].port);
        settings += &format!("cameras.dead{index}.source = 'rtsp://127.0.0.1:{closed}/stream'\n");
    }
    site.configure(&settings);
    let connect = || Some((mosquitto(&site, port, "allow_anonymous true"), Client::connect(port, "5")));
    let (mut link, mut daemon, began) = (connect(), site.serve(), Instant::now());
    let (mut rounds, mut peak) = (Vec::new(), 0.0_f64);
    for round in 0..minutes / 5 {
        let mut samples = Vec::new();
        for step in 0..STEPS_A_ROUND {
            sleep((STEP * (round * STEPS_A_ROUND + step + 1)).saturating_sub(began.elapsed()));
            cables[0].set_quiet((4..7).contains(&step));
            link = match step {
                14..17 => None,
                _ => link.or_else(connect),
            };
            samples.push(usage(daemon.0.id()));
            peak = peak.max(samples[samples.len() - 1][0]);
            let Some((_, client)) = &link else { continue };
            client.wait_for_availability("online");
            if step == 22 {
                let flood = String::from_iter(
                    (0..10_000).map(|n| format!("{}\n", json!({"id": format!("flood{n}"), "text": BALL}))),
                );
                client.publish("momentd/shop/query", flood.as_bytes(), &["-l"]);
                continue;
            }
            let answer = client
                .call("query", json!({"text": format!("{BALL} {step}"), "cameras": ["live0", "live1"]}));
            assert_ne!(answer["status"], "error", "{answer}");
            if answer["moments"][0].is_object() {
                client.call("evidence", json!({"answer_id": answer["answer_id"], "kind": "clip"}));
            }
        }
        let medians = [0, 1, 2, 3].map(|figure| {
            samples.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
            samples[samples.len() / 2][figure]
        });
        println!(
            "to minute {}: {:?}",
            5 * (round + 1),
            Vec::from_iter(FIGURES.iter().map(|figure| figure.0).zip(medians))
        );
        rounds.push(medians);
    }

    let client = &link.as_ref().unwrap().1;
    let (status, events) =
        (client.wait_for_status(|_| true), client.call("events", json!({}))["last_seq"].clone());
    let [frames, unexamined] = ["frames", "unexamined"].map(|what| sum(&status, "live", what));
    let reconnects = ["live", "dead"].map(|kind| sum(&status, kind, "reconnects"));
    println!(
        "{frames} ticks, {unexamined} unexamined, {events} events, {reconnects:?} reconnects of live and dead cameras, peak {peak} MB"
    );
    let stopping = Instant::now();
    assert!(daemon.terminate());
    println!("it stopped in {:.1?}", stopping.elapsed());
    assert!(stopping.elapsed() < Duration::from_secs(5) && unexamined * 100 <= frames);
    // The first round fills the rings and the caches.
    for (index, (name, most)) in FIGURES.into_iter().enumerate() {
        let growth = rounds[rounds.len() - 1][index] - rounds[1][index];
        assert!(growth <= most, "{name} grew by {growth}");
    }
}
