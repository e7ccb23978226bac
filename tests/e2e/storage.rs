//! A full disk, a spent budget and damaged files: each stops only itself, and is reported with its next step.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::broker::{Client, open_broker};
use crate::support::clips::{self, BALL};
use crate::support::{Process, Site, assert_error, free_port, gap_reasons, time, wait_for};

const STILL: &str =
    "[cameras.gate]\npipeline = 'videotestsrc is-live=true pattern=checkers-8 ! video/x-raw,framerate=4/1'";
const IMPORT: [&str; 6] = ["import", "field.mp4", "--camera", "yard", "--start", "2026-01-01T10:00:00Z"];

fn imported() -> Value {
    json!({ "cameras": ["yard"], "start": "2026-01-01T10:00:00Z", "end": "2026-01-01T10:01:00Z" })
}

fn wait_for_problem(client: &Client, part: &str, name: Option<&str>) -> Value {
    let find = |status: &Value| {
        let mut problems = status["problems"].as_array()?.iter();
        problems.find(|problem| problem["part"] == part && problem["name"] == json!(name)).cloned()
    };
    let problem = find(&client.wait_for_status(|status| find(status).is_some())).unwrap();
    assert!(problem["next_step"].as_str().is_some_and(|step| step.len() > 20), "{problem}");
    problem
}

/// A small disk at a site's `data`, in a mount namespace of its own, which needs no privilege.
struct SmallDisk<'a>(&'a Site, Process);

impl<'a> SmallDisk<'a> {
    fn mount(site: &'a Site) -> Self {
        let mut command = Command::new("unshare");
        command.args([
            "-rm",
            "sh",
            "-c",
            "mkdir data && mount -t tmpfs -o size=16m tmpfs data && echo && exec cat",
        ]);
        let mut holder =
            command.current_dir(site.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert!(
            BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some(),
            "cannot mount a tmpfs"
        );
        Self(site, Process(holder))
    }

    fn momentd(&self, arguments: &[&str]) -> Process {
        let (mut command, inner) = (Command::new("nsenter"), self.0.command(arguments));
        command.args(["-U", "-m", "-w", "--preserve-credentials", "-t", &self.1.0.id().to_string()]);
        command.arg(inner.get_program()).args(inner.get_args());
        command.envs(inner.get_envs().map(|(name, value)| (name, value.unwrap())));
        Process(command.stderr(File::create(self.0.path("log")).unwrap()).spawn().unwrap())
    }

    fn filler(&self) -> PathBuf {
        format!("/proc/{}/cwd/data/filler", self.1.0.id()).into()
    }

    fn fill(&self) {
        let mut file = File::options().append(true).create(true).open(self.filler()).unwrap();
        while file.write_all(&[1; 4096]).is_ok() {}
    }
}

#[test]
fn on_a_full_disk_it_starts_answers_releases_and_erases_and_says_so() {
    let site = Site::new();
    clips::write_mp4(&site.path("field.mp4"));
    let ((_broker, client, _), disk) = (open_broker(&site, STILL), SmallDisk::mount(&site));
    assert!(disk.momentd(&IMPORT).0.wait().unwrap().success());
    let mut daemon = disk.momentd(&["serve"]);
    client.wait_for_camera("gate", "streaming");
    client.call("watch/ball/set", json!({ "text": BALL }));
    assert_eq!(client.call("hold/case/set", imported())["status"], "ok");
    assert!(!disk.momentd(&[&IMPORT[..], &["--frame-rate", "5"]].concat()).0.wait().unwrap().success());
    assert!(site.log().contains("the hold case keeps"));
    assert!(daemon.terminate());
    client.wait_for_availability("offline");

    disk.fill();
    let _daemon = disk.momentd(&["serve"]);
    client.wait_for_availability("online");
    assert!(wait_for_problem(&client, "disk", None)["message"].to_string().contains("is full"));
    let question = json!({ "text": BALL, "cameras": ["yard"] }).to_string();
    assert_eq!(client.ask(&question)["status"], "ok");
    assert_eq!(client.call("watches", json!({}))["watches"][0]["name"], "ball");
    // Its own oldest pictures make way, and no index does.
    wait_for_problem(&client, "retention", Some("gate"));
    disk.fill();
    site.ok(&["hold", "release", "case"]);
    disk.fill();
    assert_eq!(client.call("erase", imported())["status"], "ok");
    assert_eq!(gap_reasons(&client.ask(&question)), ["erased"]);
    let logged = client.call("audit", json!({}))["entries"].clone();
    for (index, action) in ["erase", "hold/case/set"].into_iter().enumerate() {
        assert!(logged[index]["action"] == action && logged[index]["outcome"] == "done", "{logged}");
    }

    fs::remove_file(disk.filler()).unwrap();
    client.wait_for_status(|status| status["problems"] == json!([]));
}

#[test]
fn damaged_files_and_a_spent_budget_stop_only_themselves() {
    let (site, port) = (Site::new(), free_port());
    clips::write_mp4(&site.path("field.mp4"));
    let settings = format!(
        "[http]\nlisten = '127.0.0.1:{port}'\n[retention]\nmax_bytes = '20MB'\n[watches.ball]\ntext = '{BALL}'\n{STILL}"
    );
    let (_broker, client, _) = open_broker(&site, &settings);
    site.ok(&IMPORT);
    let shelf = fs::read_dir(site.path("data/imports/yard")).unwrap().flatten().map(|entry| entry.path());
    let pictures =
        shelf.map(|path| path.join("whole/000000000000.pictures")).find(|path| path.exists()).unwrap();
    let file = File::options().write(true).open(&pictures).unwrap();
    file.write_all_at(&vec![1; 21_000_000], file.metadata().unwrap().len()).unwrap();
    assert_error(
        &site.json(&["import", "field.mp4", "--camera", "dock", "--start", "1h"]).1,
        "failed",
        "does not fit",
    );
    assert_eq!(fs::read_dir(site.path("data/imports/dock")).unwrap().count(), 0);

    let files = ["feedback.sqlite", "watches.sqlite", "holds.sqlite"];
    files.iter().for_each(|file| fs::write(site.path("data").join(file), [7; 4096]).unwrap());
    let _daemon = site.serve();
    client.wait_for_camera("gate", "streaming");
    assert_eq!(client.ask(BALL)["status"], "ok");
    let health = || {
        let request =
            ureq::get(format!("http://127.0.0.1:{port}/healthz")).config().http_status_as_error(false);
        let mut response = request.build().call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    };
    let ((code, body), report) = (health(), site.json(&["doctor"]).1.to_string());
    for file in files {
        wait_for_problem(&client, "database", Some(file));
        assert!(code == 503 && body.contains(file) && report.contains(file), "{file}: {body} {report}");
    }
    assert_error(&client.call("watch/other/set", json!({ "text": BALL })), "failed", "watches.sqlite");
    assert_error(&client.call("erase", imported()), "failed", "holds.sqlite");
    assert!(pictures.exists(), "something that may be held has expired");

    files.iter().for_each(|file| fs::remove_file(site.path("data").join(file)).unwrap());
    wait_for_problem(&client, "retention", Some("yard"));
    let status = client.wait_for_status(|status| status["problems"].as_array().unwrap().len() == 1);
    let kept = &status["stored"]["yard"];
    assert!(
        kept["cut_by_budget"] == true && kept["pictures_days"] == 0.0 && kept["wanted_pictures_days"] == 3.0,
        "{kept}"
    );
    assert!(health().1.contains("max_bytes"));
    client.wait_on("shop", "watch/ball/state", |watch| watch["state"] == "armed");
}

#[test]
fn if_the_pauses_cannot_be_read_no_camera_records_until_it_is_resumed() {
    let site = Site::new();
    let (_broker, client, _) = open_broker(&site, STILL);
    fs::create_dir_all(site.path("data")).unwrap();
    fs::write(site.path("data/pauses.sqlite"), [7; 4096]).unwrap();
    let _daemon = site.serve();
    client.wait_for_camera("gate", "paused");
    wait_for_problem(&client, "database", Some("pauses.sqlite"));
    assert_error(
        &client.call("camera/gate/set", json!({ "paused": false })),
        "failed",
        "a restart would undo",
    );
    client.wait_for_camera("gate", "streaming");
}

/// A still scene, padded to half a megabyte of video a second.
fn padded_camera(name: &str) -> String {
    format!(
        "[cameras.{name}]\nvideo = 'all'\npipeline = 'videotestsrc is-live=true pattern=checkers-8 \
         ! video/x-raw,format=I420,framerate=4/1 ! x264enc bitrate=4000 key-int-max=2 tune=zerolatency threads=1 \
         option-string=nal-hrd=cbr'\n"
    )
}

/// What the clip of a camera's first second is made of.
fn first_second(client: &Client, camera: &str) -> Value {
    let timeline = client.call("timeline", json!({ "cameras": [camera] }));
    let start = time(&timeline["views"][0]["coverage"][0]["start"]);
    let end = start + std::time::Duration::from_secs(1);
    client.call("evidence", json!({ "camera": camera, "start": start, "end": end }))["clip"]["source"].clone()
}

#[test]
fn video_makes_way_first_and_by_age_unless_it_is_held() {
    let site = Site::new();
    let settings = format!(
        "{}retention.max_bytes = '4MB'\n{}retention.video = '2s'\n{}retention.video = '2s'",
        padded_camera("tight"),
        padded_camera("brief"),
        padded_camera("held")
    );
    let (_broker, client, _) = open_broker(&site, &settings);
    let _daemon = site.serve();
    client.wait_for_camera("held", "streaming");
    let until = jiff::Timestamp::now() + std::time::Duration::from_secs(2);
    let hold = client.call("hold/case/set", json!({ "cameras": ["held"], "start": "1h", "end": until }));
    assert_eq!(hold["status"], "ok", "{hold}");
    let has_chunk = |camera: &str, number: u32| {
        site.path(&format!("data/rings/{camera}/video/{number:012}.video")).exists()
    };
    wait_for("video", || has_chunk("tight", 2).then_some(()));
    wait_for("expiry", || (!has_chunk("tight", 0) && !has_chunk("brief", 1)).then_some(()));
    assert_eq!(
        ["tight", "brief", "held"].map(|camera| first_second(&client, camera)),
        ["pictures", "pictures", "video"]
    );
    assert!(client.call("holds", json!({}))["holds"][0]["bytes"].as_u64() > Some(500_000));
    let status =
        client.wait_for_status(|status| status["stored"]["tight"]["video_days"].as_f64() > Some(0.0));
    assert_eq!(status["problems"], json!([]));
    site.ok(&["hold", "release", "case"]);
    wait_for("its expiry", || (!has_chunk("held", 0)).then_some(()));
}

#[test]
fn a_full_disk_stops_video_says_so_and_it_carries_on_when_there_is_room() {
    let site = Site::new();
    let ((_broker, client, _), disk) = (open_broker(&site, &padded_camera("gate")), SmallDisk::mount(&site));
    let _daemon = disk.momentd(&["serve"]);
    client.wait_for_camera("gate", "streaming");
    client.call(
        "hold/case/set",
        json!({ "start": "1h", "end": jiff::Timestamp::now() + std::time::Duration::from_secs(1) }),
    );
    wait_for("video", || (first_second(&client, "gate") == "video").then_some(()));
    disk.fill();
    client.wait_for_status(|status| {
        status["cameras"]["gate"]["video_error"].is_string() && status["problems"] != json!([])
    });
    fs::remove_file(disk.filler()).unwrap();
    client.wait_for_status(|status| status["problems"] == json!([]));
    let latest = || client.call("evidence", json!({ "camera": "gate", "start": "3s", "end": "2s" }));
    wait_for("new video", || (latest()["clip"]["source"] == "video").then_some(()));
    assert_eq!(first_second(&client, "gate"), "video");
}
