//! Recordings imported at their real times, and questions that name those times.

use std::fs;

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::clips::{self, BALL};
use crate::support::{Site, assert_error, assert_near, unlinked};

/// A zone with no summer time, so that the test's own arithmetic holds on every day of the year.
const ZONE: &str = "Asia/Kolkata";

/// A stretch in seconds from `origin`.
fn since(origin: Timestamp, stretch: &Value) -> [f64; 2] {
    let time =
        |key| stretch[key].as_str().unwrap_or_else(|| panic!("{stretch}")).parse::<Timestamp>().unwrap();
    ["start", "end"].map(|key| time(key).duration_since(origin).as_secs_f64())
}

#[test]
fn recordings_are_found_at_their_real_times_by_a_running_daemon() {
    let site = Site::new();
    let (_broker, client, port) = open_broker(&site, "");
    site.configure(&format!("time_zone = '{ZONE}'\n[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'"));
    let day = Timestamp::now().in_tz(ZONE).unwrap().date() - 40.days();
    let three_pm: Timestamp = format!("{day}T15:00:00+05:30").parse().unwrap();
    // The ball is there for the last 4 s of one file and the first 3 s of the next.
    let names = ["150000", "150010"].map(|time| format!("ch1_{}_{time}.mov", day.strftime("%Y%m%d")));
    clips::write_story(&site.path(&names[0]), "jpegenc ! qtmux", "10/1", &[60, 40]);
    clips::write_story(&site.path(&names[1]), "jpegenc ! qtmux", "10/1", &[0, 30, 70]);
    fs::write(site.path("ch1_20200101_000000.mov"), "not a video\n".repeat(99)).unwrap();
    let mut daemon = site.serve();
    client.wait_for_availability("online");

    let (code, done) =
        site.json(&["import", &names[0], "ch1_20200101_000000.mov", &names[1], "--camera", "yard"]);
    assert!(code == 2 && done["failed"][0]["message"].as_str().unwrap().contains("not a video"), "{done}");
    assert_near(since(three_pm, &done["imported"][1]), [10.0, 20.0], 0.01);

    let answer = client.ask(format!("When did the RED ball appear on {day} between 2 and 4pm?"));
    assert!(
        answer["searched"]["text"] == "a RED ball" && answer["searched"]["time_zone"] == ZONE,
        "{answer}"
    );
    assert_eq!(answer["searched"]["since"], format!("{day}T08:30:00.000Z"));
    assert_eq!(answer["moments"].as_array().unwrap().len(), 1, "{answer}");
    assert_near(since(three_pm, &answer["moments"][0]), [5.75, 12.75], 0.5);
    assert_near(since(three_pm, &answer["coverage"][0]), [0.0, 20.0], 0.01);
    assert_near(since(three_pm, &answer["gaps"][0]), [-3600.0, 0.0], 0.01);
    assert_near(since(three_pm, &answer["gaps"][1]), [20.0, 3600.0], 0.01);
    assert_eq!(client.ask("a red ball in the last hour")["status"], "no_footage");
    for text in ["Wann war ein roter Ball hier?", "une balle rouge", "红色的球"] {
        assert_near(since(three_pm, &client.ask(text)["moments"][0]), [5.75, 12.75], 0.5);
    }
    let printed = String::from_utf8(site.run(&["ask", &format!("{BALL} on {day}")]).stdout).unwrap();
    assert!(printed.starts_with(&format!("Looked for \"{BALL}\" from {day} 00:00:00 IST")), "{printed}");

    // A wrong start is put right by importing again, and that outlasts the daemon.
    assert_eq!(
        site.json(&["import", &names[1], "--camera", "yard", "--start", &format!("{day} 15:01")]).0,
        0
    );
    let moved = client.ask(json!({"text": BALL, "cameras": ["yard"]}).to_string());
    assert_near(since(three_pm, &moved["coverage"][1]), [60.0, 70.0], 0.01);
    assert!(daemon.terminate());
    client.wait_for_availability("offline");
    let _daemon = site.serve();
    client.wait_for_availability("online");
    assert_eq!(unlinked(&client.ask(BALL)), unlinked(&moved));

    for (start, words) in [("2999-01-01 00:00", "in the future"), ("soon", "is not a time")] {
        assert_error(
            &site.json(&["import", &names[0], "--camera", "yard", "--start", start]).1,
            "failed",
            words,
        );
    }
}
