//! Recordings imported at their real times, and questions that name those times.

use std::fs;

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::clips::{self, BALL, BALL_TIME};
use crate::support::{Site, assert_error, assert_near, gap_reasons, offsets, unlinked};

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

/// Wraps a bare H.265 stream at 2 FPS, and some sound, as a Dahua recorder does whose clock starts at 09:15 on
/// 1 March 2020, and which skips a minute after 2 s.
fn dav(stream: &[u8]) -> Vec<u8> {
    let starts = (0..stream.len()).filter(|at| stream[*at..].starts_with(&[0, 0, 1, 0x40, 1]));
    let starts = Vec::from_iter(starts.chain([stream.len()]));
    let mut file = Vec::new();
    for (number, ends) in (0_u32..).zip(starts.windows(2)) {
        let time = number * 500 + if number < 4 { 0 } else { 60_000 };
        let clock = 20 << 26 | 3 << 22 | 1 << 17 | 9 << 12 | (15 + time / 60_000) << 6 | (time / 1000 % 60);
        for (kind, data) in [(0xfd, &stream[ends[0]..ends[1]]), (0xf0, &[0, 0, 1, 0x40, 1, 0xd5])] {
            let length = 36 + data.len() as u32;
            file.extend(b"DHAV");
            file.extend(
                [kind, number, length, clock, time & 0xffff | 4 << 16].map(u32::to_le_bytes).concat(),
            );
            file.extend([&[0x81, 0, 12, 2], data, b"dhav", &length.to_le_bytes()].concat());
        }
    }
    file
}

#[test]
fn a_recording_has_its_own_times_or_is_refused() {
    let site = Site::new();
    let encode = |encoding: &str, frames: &[usize]| {
        clips::write_story(&site.path("part"), encoding, "2/1", frames);
        fs::read(site.path("part")).unwrap()
    };
    let (short, h264) = ([8, 8, 8], "x264enc key-int-max=1 tune=zerolatency ! h264parse");
    let h265 = "x265enc key-int-max=1 option-string=log-level=none:vui-timing-info=0:repeat-headers=1 ! video/x-h265,stream-format=byte-stream";
    let bare = encode(h265, &short);
    // The ball comes after 64 s, and much of what is before that is cut out.
    let skipping = |muxer: &str, mark: &[u8]| {
        let whole = encode(&format!("{h264} ! {muxer}"), &[128, 8, 8]);
        let cut = |tenths| (whole.len() * tenths / 10..).find(|at| whole[*at..].starts_with(mark)).unwrap();
        [&whole[..cut(1)], &whole[cut(7)..]].concat()
    };
    let restarting = [skipping("mpegtsmux", &[0x47, 0x40, 0]), encode(&format!("{h264} ! mpegtsmux"), &[8])];
    // One a day, each with when its ball comes, beside the usual.
    let files = [
        ("09.15.00-09.17.00[M].dav", dav(&bare), 60.0),
        ("a_20200302_091500.ts", restarting.concat(), 60.0),
        ("a_20200303_091500.mp4", skipping("mpegpsmux", &[0, 0, 1, 0xba]), 60.0),
        ("a_20200304_091500.265", bare, 0.0),
        ("a_20200305_091500.mjpeg", encode("jpegenc", &short), 0.0),
    ];
    files.iter().for_each(|(name, bytes, _)| fs::write(site.path(name), bytes).unwrap());
    // Its timestamps start at 500 s, and it gives the last as its length, as FFmpeg does.
    let late = site.path("a_20200229_091500.mkv");
    clips::launch(&format!(
        "videotestsrc pattern=checkers-8 num-buffers=30 timestamp-offset=500000000000 ! jpegenc ! matroskamux \
         ! filesink location={}",
        late.display()
    ));
    let mut bytes = fs::read(&late).unwrap();
    let length = bytes.windows(3).position(|id| id == [0x44, 0x89, 0x88]).unwrap() + 3;
    bytes[length..length + 8].copy_from_slice(&501_000_f64.to_be_bytes());
    fs::write(&late, bytes).unwrap();

    let (_broker, client, _) = open_broker(&site, "");
    let import = |names: &[&str], more: &[&str]| {
        site.json(&[&["import", "--camera", "gate", "--time-zone", "-05:00"], names, more].concat()).1
    };
    let names = Vec::from_iter(files.iter().map(|file| file.0).chain(late.to_str()));
    let failed = import(&names, &[])["failed"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(failed.iter().map(|failure| &failure["file"])), names[3..5]);
    assert!(failed.iter().all(|failure| failure["message"].as_str().unwrap().contains("--frame-rate")));
    // A wrong rate is put right by importing again.
    assert_eq!(import(&names[3..4], &["--frame-rate", "8"])["status"], "ok");
    assert_eq!(import(&names[3..5], &["--frame-rate", "2"])["status"], "ok");

    let _daemon = site.serve();
    client.wait_for_availability("online");
    let ask = |day: i64| {
        let start = "2020-03-01T14:15:00Z".parse::<Timestamp>().unwrap() + (24 * day).hours();
        let answer = client.ask(json!({"text": BALL, "since": start, "until": start + 1.hour()}).to_string());
        assert!(
            answer["coverage"][0].is_object() && !gap_reasons(&answer).contains(&"unreadable"),
            "{answer}"
        );
        (start, answer)
    };
    ask(-1);
    for (day, (.., later)) in (0..).zip(&files) {
        let (start, answer) = ask(day);
        assert_near(since(start, &answer["moments"][0]), BALL_TIME.map(|time| time + later), 0.5);
        assert_eq!(gap_reasons(&answer).contains(&"no_frames"), *later > 0.0, "{answer}");
    }
    let answer = site.ok(&["ground", names[3], BALL, "--frame-rate", "2", "--save", "saved"]);
    assert_near(offsets(&answer["moments"][0]), BALL_TIME, 0.5);
}
