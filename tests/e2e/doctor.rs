//! `momentd doctor`

use std::fs;

use serde_json::Value;

use crate::support::broker::mosquitto;
use crate::support::rtsp::Camera;
use crate::support::{Site, clips, free_port};

/// The checks with this status, but for those that depend on the machine. Each as its name, its detail and its fix.
fn having(report: &Value, status: &str) -> Vec<String> {
    let checks = report["checks"].as_array().unwrap().iter();
    let own = checks.filter(|check| {
        check["status"] == status && !["clock", "disk"].iter().any(|name| check["name"] == *name)
    });
    own.map(|check| {
        ["name", "detail", "fix"].map(|field| check[field].as_str().unwrap_or_default()).join(": ")
    })
    .collect()
}

#[test]
fn slow_each_fault_is_named_with_its_fix_and_a_sound_device_passes() {
    let (site, port) = (Site::new().on_real_encoder(), free_port());
    clips::write_mp4(&site.path("field.mp4"));
    let camera = Camera::start(&site.path("field.mp4"), Some(("me", "right")));
    let settings = |more: &str, password: &str| {
        let source = format!("rtsp://me:{password}@127.0.0.1:{}/stream", camera.port);
        site.configure(&format!(
            "mqtt.url = 'mqtt://127.0.0.1:{port}'\ncameras.gate.source = '{source}'\n{more}"
        ));
    };
    // It takes every message, and delivers none.
    fs::write(site.path("acl"), "topic write #\n").unwrap();
    let broker =
        mosquitto(&site, port, &format!("allow_anonymous true\nacl_file {}", site.path("acl").display()));
    settings(
        "assets_dir = 'empty'\npictures_dir = 'unmounted'\ncameras.file.source = 'missing.mp4'",
        "hunter2",
    );
    let (code, report) = site.json(&["doctor"]);
    let expected = [
        ("runtime", "momentd setup"),
        ("weights", "momentd setup"),
        ("pictures disk", "mount the disk"),
        ("broker", "ACL"),
        ("camera file", "correct its path"),
        ("camera gate", "username and password"),
    ];
    let failed = having(&report, "fail");
    assert!(
        code == 2 && failed.len() == expected.len() && !report.to_string().contains("hunter2"),
        "{report}"
    );
    for (line, (name, fix)) in failed.iter().zip(expected) {
        assert!(line.starts_with(name) && line.contains(fix), "{line}");
    }

    drop(broker);
    let _broker = mosquitto(&site, port, "allow_anonymous true");
    settings("", "right");
    let report = site.ok(&["doctor"]);
    assert!(having(&report, "warn").is_empty() && report.to_string().contains("gives frames"), "{report}");
    let _daemon = site.serve();
    ["connected to the broker", "streaming"].into_iter().for_each(|words| site.wait_for_log(words));
    let passed = having(&site.json(&["doctor"]).1, "ok").concat();
    assert!(
        ["daemon: is running", "get through", "runs on cpu"].iter().all(|words| passed.contains(words)),
        "{passed}"
    );
}

#[test]
fn a_library_that_prints_or_aborts_leaves_one_document_that_names_it() {
    let site = Site::new();
    let [(_, library), _] = site.preload("noisy");
    site.configure(&format!(
        "assets_dir = 'empty'\nmqtt.listen = '127.0.0.1:0'\ninference.runtime = {library:?}"
    ));
    for (variable, words) in [("CALM", "does not export"), ("ABORT", "crashes as it loads")] {
        let output = site.command(&["doctor", "--json"]).env(variable, "1").output().unwrap();
        let failed = having(&serde_json::from_slice(&output.stdout).unwrap(), "fail").remove(0);
        assert!(failed.starts_with("runtime") && failed.contains(words), "{failed}");
        assert_eq!(failed.contains("Assertion"), variable == "ABORT");
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("BLOCKING MODE"), variable == "CALM");
    }
}
