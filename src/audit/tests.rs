use std::fs;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::api::{Call, Operation};
use crate::name::Name;

fn open() -> (tempfile::TempDir, Audit) {
    let (folder, mut config) = (tempfile::tempdir().unwrap(), Config::default());
    config.data_dir = folder.path().into();
    (folder, Audit::new(&config))
}

fn list(audit: &Audit, request: ListAudit) -> Vec<Entry> {
    let call = Call::new(Name::unique(), crate::time::now(), Caller::mqtt());
    request.serve(audit, &call).unwrap().entries
}

fn outcomes(audit: &Audit) -> Vec<String> {
    let entries = list(audit, ListAudit::default());
    entries.iter().rev().map(|entry| format!("{} {}", entry.action, entry.outcome)).collect()
}

#[test]
fn an_entry_is_there_before_its_work_and_is_completed_after_it() {
    let (_folder, audit) = open();
    let during = audit.record(&Caller::mqtt(), Kind::Footage, "erase", json!({}), || Ok(outcomes(&audit)));
    assert_eq!(during.unwrap(), ["erase unfinished"]);
    let held = || -> Result<()> { Err(Problem::new(Code::Held, "it is held").into()) };
    audit.record(&Caller::mqtt(), Kind::Footage, "erase", json!({}), held).unwrap_err();
    assert_eq!(outcomes(&audit), ["erase done", "erase failed"]);
    assert_eq!(list(&audit, ListAudit::default())[0].error, Some(Problem::new(Code::Held, "it is held")));
}

#[test]
fn with_a_damaged_file_nothing_is_erased_and_other_changes_wait_for_a_new_one() {
    let (folder, audit) = open();
    fs::write(folder.path().join(FILE), [7; 4096]).unwrap();
    let erase = || -> Result<()> { panic!("it was not logged") };
    let refusal = audit.record(&Caller::mqtt(), Kind::Footage, "erase", json!({}), erase).unwrap_err();
    assert!(refusal.to_string().contains(FILE), "{refusal}");
    audit.record(&Caller::mqtt(), Kind::Change, "hold/a/set", json!({}), || Ok(())).unwrap();
    assert!(audit.fault().is_some());

    fs::remove_file(folder.path().join(FILE)).unwrap();
    assert_eq!(outcomes(&audit), ["erase failed", "hold/a/set done"]);
    assert_eq!(audit.fault(), None);
}

#[test]
fn a_flood_of_refusals_pushes_out_only_refusals() {
    let (_folder, audit) = open();
    audit.record(&Caller::mqtt(), Kind::Footage, "export", json!({}), || Ok(())).unwrap();
    let refusal = Draft::new(&Caller::mqtt(), Kind::Refusal, "erase", json!({}));
    audit.write(&vec![refusal; 2100]).unwrap();
    let count = |tables: &rusqlite::Connection| {
        Ok(tables.query_row("SELECT count(*), max(seq) FROM entries", [], |row| row.try_into())?)
    };
    assert_eq!(audit.file.read::<(u32, u32)>(count).unwrap(), (2001, 2101));
    assert_eq!(list(&audit, ListAudit { action: Some("export".into()), ..Default::default() }).len(), 1);
}

#[test]
fn entries_are_found_by_caller_action_time_and_place_in_the_list() {
    let (_folder, audit) = open();
    for (who, action) in [("Ann", "hold/a/set"), ("bob", "holdall"), ("bob", "hold/b/set")] {
        audit.record(&Caller::admin(who, "http"), Kind::Change, action, json!({}), || Ok(())).unwrap();
    }
    for (request, found) in [
        (json!({ "who": " ann" }), vec![1]),
        (json!({ "who": "", "action": "Hold" }), vec![3, 1]),
        (json!({ "action": "hold/b" }), vec![3]),
        (json!({ "action": "%" }), vec![]),
        (json!({ "before_seq": 3, "limit": 1 }), vec![2]),
        (json!({ "since": "1h" }), vec![3, 2, 1]),
        (json!({ "until": "1h" }), vec![]),
    ] {
        let entries = list(&audit, serde_json::from_value(request.clone()).unwrap());
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.seq)), found, "{request}");
    }
}

#[test]
fn details_are_the_listed_fields_with_true_times_and_no_secrets() {
    let request = json!({
        "start": "15m", "zone": null, "unlisted": 1, "cameras": vec!["gate"; 500],
        "camera": { "source": "rtsp://me:hunter2@10.0.0.7:554/live?key=hunter2", "password": "hunter2" },
        "note": "see https://tickets.example/7 for more",
    });
    let received = Time::from_timestamp("2026-03-01T09:30:00Z".parse().unwrap());
    let details =
        details::cleaned(telling(&request, &["start", "zone", "cameras", "camera", "note"], received));
    let expected = json!({
        "start": "2026-03-01T09:15:00.000Z", "cameras": "(500 of them)", "camera": { "source": "rtsp://10.0.0.7:554/…" },
        "note": "see https://tickets.example/… for more",
    });
    assert_eq!(Value::from(details), expected);
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn no_part_of_a_password_is_kept_however_it_is_written(password in "Q[Q@/:?#% ]{0,8}Q") {
        for text in [
            format!("rtsp://me:{password}@cam/1"),
            format!("cannot open HTTP://me:{password}@cam: it refused"),
            format!("http://cam/video?token={}", password.replace(' ', "+")),
            format!("me:{}@cam", password.replace([' ', '/'], "+")),
        ] {
            prop_assert!(!details::plain(&text).contains('Q'), "{text}");
        }
    }
}
