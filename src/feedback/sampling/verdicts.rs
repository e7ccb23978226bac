//! Stores, lists and withdraws operators' verdicts.

use serde_json::{Value, json};

use super::{cut, recall, storing_problem};
use crate::api::Problem;
use crate::daemon::Daemon;
use crate::feedback::verdict::Feedback;
use crate::feedback::{Claim, Entry, LabelledBy, Said};
use crate::name::Name;
use crate::sync::lock;
use crate::time::{Span, Wall};

/// The samples that `said` takes the place of. `others` are the rest of its answer's moments.
pub fn replaced(entries: &[Entry], said: Said, others: &[Span<Wall>]) -> Vec<Name> {
    let goes = |entry: &&Entry| said.replaces(Said { claim: &entry.claim, judged: entry.judged }, others);
    entries.iter().filter(goes).map(|entry| entry.id.clone()).collect()
}

fn is_verdict(entry: &Entry) -> bool {
    entry.claim.labelled_by == LabelledBy::Operator
}

pub fn store(daemon: &Daemon, feedback: &Feedback) -> Result<Value, Problem> {
    let (device, given) = (&daemon.device, recall(daemon, &feedback.answer_id, &feedback.event_id)?);
    let _no_erasing = lock(&daemon.erasing);
    let mapping = device.clock_log.mapping();
    let finding = feedback.finding(&given, mapping.now())?;
    let claim = finding.claim(&given.text, feedback.verdict, LabelledBy::Operator);
    let (entries, repeated) =
        (device.samples.list()?, device.samples.repeated(&claim.subject(finding.moment), &claim)?);
    let mut gone = replaced(&entries, Said { claim: &claim, judged: finding.moment }, &finding.others);
    let named = feedback.replaces.as_ref().filter(|id| entries.iter().any(|entry| entry.id == **id));
    gone.extend(named.filter(|id| !gone.contains(id)).cloned());
    gone.retain(|id| Some(id) != repeated.as_ref());
    let reply = |id: &Name, stored: bool| json!({ "sample_id": id, "stored": stored, "replaced": gone });
    if let Some(id) = repeated {
        device.samples.delete(&gone)?;
        return Ok(reply(&id, false));
    }
    given.check_clock(&mapping)?;
    let cut = cut(device, claim, &finding)?;
    let reply = reply(&cut.sample.id, true);
    device.samples.add(cut, &gone).map_err(storing_problem)?;
    Ok(reply)
}

pub fn list(daemon: &Daemon, limit: usize) -> Result<Value, Problem> {
    let written = |time: jiff::Timestamp| format!("{time:.3}");
    let describe = |Entry { id, created, claim, judged, .. }: Entry| {
        let Claim { text, verdict, camera, zone, start, end, .. } = claim;
        let judged = judged.map(
            |span| json!({ "start": written(span.start.timestamp()), "end": written(span.end.timestamp()) }),
        );
        json!({
            "sample_id": id,
            "created": written(created),
            "text": text,
            "verdict": verdict,
            "camera": camera,
            "zone": zone,
            "start": written(start),
            "end": written(end),
            "judged": judged,
        })
    };
    let newest_first = daemon.samples().list()?.into_iter().rev().filter(is_verdict);
    Ok(json!({ "verdicts": Vec::from_iter(newest_first.take(limit).map(describe)) }))
}

/// The workstation drops it too, as the next request no longer lists it.
pub fn withdraw(daemon: &Daemon, id: Name) -> Result<Value, Problem> {
    let _no_erasing = lock(&daemon.erasing);
    let withdrawn = daemon.samples().list()?.iter().any(|entry| entry.id == id && is_verdict(entry));
    if withdrawn {
        daemon.samples().delete(&[id])?;
    }
    Ok(json!({ "withdrawn": withdrawn }))
}
