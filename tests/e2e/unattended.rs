//! A daemon under systemd, on a machine whose clock and disk misbehave.

use std::fs;
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::support::broker::open_broker;
use crate::support::{Site, free_port, gap_reasons, time, wait_for};

const STILL: &str =
    "[cameras.gate]\npipeline = 'videotestsrc is-live=true pattern=checkers-8 ! video/x-raw,framerate=4/1'";

fn afflict(site: &Site, fault: &str) {
    fs::write(site.path("draft"), fault).unwrap();
    fs::rename(site.path("draft"), site.path("fault")).unwrap();
}

#[test]
fn systemd_hears_when_it_is_ready_and_its_watchdog_starves_while_the_disk_hangs() {
    let site = Site::new();
    let (_broker, client, _) = open_broker(&site, STILL);
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    let next = |patience| {
        socket.set_read_timeout(Some(Duration::from_secs(patience))).unwrap();
        let mut message = [0; 1024];
        socket.recv(&mut message).ok().map(|length| String::from_utf8_lossy(&message[..length]).into_owned())
    };
    let until = |words: &str| {
        let messages = std::iter::repeat_with(|| next(180).unwrap_or_else(|| panic!("no {words}")));
        String::from_iter(messages.take(1000).take_while(|message| !message.contains(words)))
    };
    let systemd = [("NOTIFY_SOCKET", site.path("notify")), ("WATCHDOG_USEC", "2000000".into())];
    let mut daemon = site.serve_with(&[site.preload("machine"), systemd].concat());
    let before = until("READY=1");
    assert!(before.contains("EXTEND_TIMEOUT_USEC=") && !before.contains("WATCHDOG"), "{before}");
    assert!(until("STATUS=1 of 1 cameras streaming").contains("WATCHDOG=1"));

    afflict(&site, "hung");
    until("STATUS=stuck writing footage");
    assert_eq!(next(2), None);
    afflict(&site, "");
    assert!(next(180).is_some_and(|message| message.contains("WATCHDOG=1")));
    assert_eq!(client.ask("a dog")["status"], "no_match");
    assert!(daemon.terminate());
    until("STOPPING=1");
}

#[test]
fn a_boot_in_1970_steps_of_the_clock_and_a_full_disk_lose_nothing_unsaid() {
    let (site, began) = (Site::new(), Timestamp::now());
    let (_broker, client, _) = open_broker(&site, STILL);
    afflict(&site, &format!("clock {}", 1000 - began.as_second()));
    let _daemon = site.serve_with(&site.preload("machine"));
    client.wait_for_camera("gate", "streaming");
    let start = || {
        let answer = client.ask(json!({"text": "a dog", "since": "10m"}).to_string());
        assert!(
            answer["coverage"].as_array().unwrap().len() == 1 && gap_reasons(&answer) == ["not_recorded"],
            "{answer}"
        );
        time(&answer["coverage"][0]["start"]).as_second()
    };
    let first = start() - 1000 + began.as_second();
    assert!((began.as_second()..=Timestamp::now().as_second()).contains(&first));
    for step in [3600, -3600, 0] {
        afflict(&site, &format!("clock {step}"));
        assert!((start() - first - step).abs() <= 1);
    }

    afflict(&site, "full");
    let status = client.wait_for_camera("gate", "error");
    assert!(status["cameras"]["gate"]["error"].to_string().contains("No space left"), "{status}");
    assert_eq!(client.ask("a dog")["status"], "no_match");
    afflict(&site, "");
    client.wait_for_camera("gate", "streaming");
    let answer = wait_for("the gap to close", || {
        Some(client.ask("a dog")).filter(|answer| answer["coverage"][1].is_object())
    });
    assert_eq!(gap_reasons(&answer), ["storage_error"]);
}

#[test]
fn a_client_that_leaks_http_connections_is_refused_until_they_close() {
    let (site, port) = (Site::new(), free_port());
    let (_broker, client, _) = open_broker(&site, &format!("[http]\nlisten = '127.0.0.1:{port}'\n{STILL}"));
    let _daemon = site.serve();
    client.wait_for_camera("gate", "streaming");
    let status = || {
        let request = ureq::get(format!("http://127.0.0.1:{port}/api/status"));
        let mut response = request.config().http_status_as_error(false).build().call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    };

    let leaked: Vec<_> = (0..256).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    let (code, body) = status();
    assert!(code == 503 && body.contains("too many connections"), "{code} {body}");
    assert_eq!(client.call("watches", json!({}))["status"], "ok");
    drop(leaked);
    wait_for("room for a connection", || (status().0 == 200).then_some(()));
}
