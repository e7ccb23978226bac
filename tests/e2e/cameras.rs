//! Live cameras, and several at once.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::broker::open_broker;
use crate::support::clips::{self, BALL, BALL_TIME, LENGTH};
use crate::support::rtsp::{Cable, Camera, Fault};
use crate::support::{Site, assert_error, assert_near, from_start, gap_reasons, offsets, wait_for};

fn count(status: &Value, camera: &str, what: &str) -> u64 {
    status["cameras"][camera][what].as_u64().unwrap_or(0)
}

fn has_gap(answer: &Value, reason: &str) -> bool {
    gap_reasons(answer).contains(&reason)
}

#[test]
fn an_rtsp_camera_is_recorded_through_a_stall_and_its_password_stays_secret() {
    let site = Site::new();
    clips::write_mp4(&site.path("field.mp4"));
    let camera = Camera::start(&site.path("field.mp4"), Some(("me", "p@ss#%/(")));
    let cable = Cable::to(&camera, Fault::NONE);
    let cameras = format!(
        "[cameras.gate]\nsource = 'rtsp://me:p%40ss%23%25%2F(@127.0.0.1:{}/stream'\nstall_timeout = '3s'\nfirst_frame_timeout = '5s'\n\
         [cameras.locked]\nsource = 'rtsp://me:hunter2@127.0.0.1:{}/stream?token=hunter3'",
        cable.port, camera.port
    );
    let (_broker, client, _) = open_broker(&site, &cameras);
    let mut daemon = site.serve();
    let status = client.wait_for_status(|status| count(status, "gate", "frames") >= 20);
    let answer = client.ask(json!({"text": BALL, "cameras": ["gate"]}).to_string());
    assert_near(from_start(&answer, &answer["moments"][0]), BALL_TIME, 0.6);
    assert!(answer["moments"][0]["start_s"].is_null());
    assert_eq!(status["cameras"]["locked"]["state"], "error");

    // The stream ends and is played again, so it is under way once more when the cable goes quiet.
    client.wait_for_status(|status| {
        count(status, "gate", "reconnects") > 0 && status["cameras"]["gate"]["state"] == "streaming"
    });
    cable.set_quiet(true);
    client.wait_for_camera("gate", "stalled");
    cable.set_quiet(false);
    client.wait_for_camera("gate", "streaming");
    let answer = client.ask(BALL);
    assert!(
        has_gap(&answer, "stalled") && has_gap(&answer, "camera_down") && answer["complete"] == false,
        "{answer}"
    );

    assert!(daemon.terminate());
    let said = client.heard("momentd").into_iter().fold(site.log(), |said, message| said + &message.payload);
    assert!(["p@ss", "p%40ss", "hunter2", "hunter3"].iter().all(|secret| !said.contains(secret)), "{said}");
}

#[test]
fn cameras_that_are_late_or_misstate_the_time_share_batches_and_give_the_same_answer() {
    const SECOND: u32 = 90_000;
    let site = Site::new();
    clips::write_story(
        &site.path("field.mp4"),
        "x264enc key-int-max=10 tune=zerolatency ! mp4mux",
        "10/1",
        &[40, 40, 600],
    );
    fs::write(site.path("password"), "p@ss#%/(\r\n").unwrap();
    let (camera, warped) = (Camera::start(&site.path("field.mp4"), Some(("me", "p@ss#%/("))), |stamp| {
        Fault { stamp: Some(stamp), ..Fault::NONE }
    });
    let cables = [
        ("repeats", warped(|stamp| stamp / (SECOND / 2) * (SECOND / 2))),
        ("goes-back", warped(|stamp| stamp % (3 * SECOND))),
        ("jumps", warped(|stamp| stamp + stamp / (3 * SECOND) * 3600 * SECOND)),
        ("wraps", warped(|stamp| stamp.wrapping_sub(3 * SECOND))),
        ("drifts", warped(|stamp| stamp - stamp / 2000)),
        ("late", Fault { delay: Duration::from_secs(25), ..Fault::NONE }),
    ]
    .map(|(name, fault)| (name, Cable::to(&camera, fault)));
    let table = |(name, cable): &(&str, Cable)| {
        format!(
            "[cameras.{name}]\nsource = 'rtsp://127.0.0.1:{}/stream'\nusername = 'me'\npassword_file = 'password'\n",
            cable.port
        )
    };
    let (_broker, client, _) =
        open_broker(&site, &(cables.iter().map(table).collect::<String>() + "[inference]\nbatch = 4"));
    let _daemon = site.serve();
    let status = client.wait_for_camera("late", "streaming");
    assert!(cables.iter().all(|(name, _)| count(&status, name, "reconnects") == 0), "{status}");
    for (name, _) in &cables[..5] {
        let answer = client.ask(json!({"text": BALL, "cameras": [name]}).to_string());
        println!("{answer}");
        assert_near(from_start(&answer, &answer["moments"][0]), BALL_TIME, 1.1);
    }
}

#[test]
fn an_overloaded_encoder_is_shared_and_what_it_skips_is_reported() {
    let site = Site::new();
    let names: Vec<String> = (0..24).map(|n| format!("c{n}")).collect();
    let source = "pipeline = 'videotestsrc is-live=true pattern=checkers-8 \
                  ! video/x-raw,width=64,height=64,framerate=2/1'\ngate = false";
    let cameras: String = names.iter().map(|name| format!("[cameras.{name}]\n{source}\n")).collect();
    // 48 frames a second in fp32 need about 1.7 TFLOPS, which no single core has.
    let (_broker, client, _) =
        open_broker(&site, &format!("[inference]\nthreads = 1\nprecision = 'fp32'\n{cameras}"));
    let _daemon = site.serve();
    let status = client.wait_for_status(|status| {
        names.iter().all(|name| count(status, name, "unexamined") > 0 && count(status, name, "encoded") > 1)
    });
    let encoded: Vec<u64> = names.iter().map(|name| count(&status, name, "encoded")).collect();
    assert!(encoded.iter().max().unwrap() - encoded.iter().min().unwrap() <= 2, "{encoded:?}");
    assert!(status["cameras"]["c0"]["fps"].as_f64().unwrap() < 2.0, "{status}");
    let answer = client.ask(json!({"text": BALL, "cameras": ["c0"]}).to_string());
    assert!(has_gap(&answer, "overload") && answer["complete"] == false, "{answer}");
}

#[test]
fn broken_cameras_leave_the_others_alone_and_old_footage_expires() {
    let site = Site::new();
    fs::write(site.path("notes.mp4"), "These are notes, not a video.\n".repeat(50)).unwrap();
    let cameras = "[cameras.notes]\nsource = 'notes.mp4'\n[cameras.typo]\npipeline = 'videotestsauce'\n\
                   [cameras.bars]\npipeline = 'videotestsrc pattern=checkers-8'\nretention.index = '3s'";
    let (_broker, client, _) = open_broker(&site, cameras);
    let _daemon = site.serve();
    for (camera, words) in [("notes", "is not a video"), ("typo", "no element \"videotestsauce\"")] {
        let status = client.wait_for_camera(camera, "error");
        assert!(status["cameras"][camera]["error"].as_str().unwrap().contains(words), "{status}");
    }
    let pictures = site.path("data/rings/bars/000000000000.pictures");
    wait_for("a JPEG", || fs::read(&pictures).ok().filter(|bytes| bytes.starts_with(&[0xff, 0xd8])));
    wait_for("the first segment to expire", || (!pictures.exists()).then_some(()));
    let answer = client.ask(json!({"text": "a yellow bus", "cameras": ["bars"]}).to_string());
    assert!(answer["status"] == "no_match" && answer["complete"] == true, "{answer}");
    let answer = client.ask(json!({"text": BALL, "cameras": ["typo"]}).to_string());
    assert!(answer["status"] == "no_footage" && has_gap(&answer, "camera_down"), "{answer}");
}

#[test]
fn a_file_is_indexed_once_across_restarts_and_again_when_it_changes() {
    let site = Site::new();
    clips::write_mp4(&site.path("field.mp4"));
    let (_broker, client, _) = open_broker(&site, "[cameras.field]\nsource = 'field.mp4'\ngate = false");
    let run_until = |ready: &dyn Fn()| {
        let mut daemon = site.serve();
        client.wait_for_availability("online");
        ready();
        let answer = client.ask(BALL);
        assert!(daemon.terminate());
        client.wait_for_availability("offline");
        answer
    };
    let finished = || {
        site.wait_for_log("finished");
        client.wait_for_camera("field", "finished");
    };
    let pictures = site.path("data/rings/field/000000000000.pictures");
    let early = run_until(&|| {
        wait_for("a frame", || fs::metadata(&pictures).is_ok_and(|file| file.len() > 0).then_some(()))
    });
    assert!(early["complete"] == true || has_gap(&early, "indexing"), "{early}");

    let resumed = run_until(&finished);
    assert_near(offsets(&resumed["coverage"][0]), [0.0, LENGTH], 0.01);
    assert_near(offsets(&resumed["moments"][0]), BALL_TIME, 0.5);
    let files = || fs::read_dir(site.path("data/rings/field")).unwrap().count();
    let before = files();
    assert_near(offsets(&run_until(&finished)["moments"][0]), offsets(&resumed["moments"][0]), 0.001);
    assert_eq!(files(), before);

    clips::launch(&format!(
        "videotestsrc num-buffers=30 ! jpegenc ! qtmux ! filesink location={}",
        site.path("field.mp4").display()
    ));
    let replaced = run_until(&finished);
    assert_near(offsets(&replaced["coverage"][0]), [0.0, 1.0], 0.01);
    assert_eq!(replaced["status"], "no_match");
}

#[test]
fn a_zone_finds_what_is_too_small_in_the_whole_picture() {
    // The field takes a corner of a black 1080p picture.
    let wide =
        "videoscale ! video/x-raw,width=96,height=54 ! videobox right=-1824 bottom=-1026 ! jpegenc ! qtmux";
    let zones = "zones = { field = [0, 0, 0.05, 0.05], rest = [0.5, 0.5, 1, 1] }";
    // One camera at a time, since a live one sheds frames while another keeps a slow machine's encoder busy.
    for realtime in [false, true] {
        let site = Site::new();
        clips::write(&site.path("wide.mov"), wide);
        let camera = format!("[cameras.wide]\nsource = 'wide.mov'\nrealtime = {realtime}\n{zones}");
        let (_broker, client, _) = open_broker(&site, &camera);
        let _daemon = site.serve();
        let status = client.wait_for_status(|status| status["cameras"]["wide"]["state"] == "finished");
        let encoded = ["field", "rest"].map(|zone| &status["cameras"]["wide"]["zones"][zone]["encoded"]);
        assert!(realtime || encoded == [3, 1], "{status}");
        let answer = client.ask(BALL);
        assert!(
            answer["moments"].as_array().unwrap().len() == 1 && answer["moments"][0]["zone"] == "field",
            "{answer}"
        );
        assert_near(offsets(&answer["moments"][0]), BALL_TIME, 0.6);
        let (_, elsewhere) = site.json(&["ask", BALL, "--zone", "rest"]);
        assert!(
            elsewhere["status"] == "no_match" && elsewhere["coverage"][0]["zone"] == "rest",
            "{elsewhere}"
        );
        assert_error(&site.json(&["ask", BALL, "--zone", "till"]).1, "unknown_zone", "has: field, rest");
    }
}
