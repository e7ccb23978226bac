//! Takes what curation proposes, and what a person decides about it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::sampling::{cut, labels, replaced, storing_problem};
use super::verdict::Finding;
use super::{Claim, Cut, Label, LabelledBy, Opinion, Review, Said, Sample, Verdict};
use crate::api::{Code, Problem, range, time};
use crate::archive::coverage::Stretch;
use crate::daemon::Daemon;
use crate::digest::Digest;
use crate::name::Name;
use crate::search::answer::Moment;
use crate::search::request::Request;
use crate::sync::lock;
use crate::time::{Span, TICK, Time, Wall, nanos};
use crate::words::words;

const MOST_TEACHERS: usize = 4;
const LONGEST_TEACHER: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ends {
    start: String,
    end: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    sample_id: Option<Name>,
    camera: Option<Name>,
    zone: Option<Name>,
    text: Option<String>,
    start: Option<String>,
    end: Option<String>,
    unsure: Option<Vec<Ends>>,
    teachers: Vec<String>,
    agreement: f64,
}

words! {
    Choice { Keep = "keep", Change = "change", Delete = "delete" }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    review_id: Name,
    decision: Choice,
    text: Option<String>,
    start: Option<String>,
    end: Option<String>,
}

/// `known`, with the ends that are given in place of its own.
fn moved(
    known: Span<Wall>,
    start: &Option<String>,
    end: &Option<String>,
    now: Time<Wall>,
) -> Result<Span<Wall>, Problem> {
    let span = Span {
        start: time("start", start, now)?.unwrap_or(known.start),
        end: time("end", end, now)?.unwrap_or(known.end),
    };
    let is_sound = span.length() >= TICK / 10;
    is_sound.then_some(span).ok_or(Problem::new(Code::InvalidTime, "start must be before end"))
}

fn label(text: &str, span: Span<Wall>) -> Label {
    Label { text: text.into(), start: span.start.timestamp(), end: span.end.timestamp() }
}

fn review_id(of: &str) -> Name {
    Name::resembling(&format!("{:.24}", Digest::of(of.as_bytes())))
}

impl Daemon {
    /// A text must be one that a query could have.
    fn checked_text(&self, text: Option<String>) -> Result<Option<String>, Problem> {
        let check = |text: String| {
            let request = Request { text, verbatim: Some(true), ..Request::default() };
            self.device.models.engine.get().check(&request).map(|()| request.text.trim().into())
        };
        text.map(check).transpose()
    }

    pub fn propose(&self, proposal: Proposal, received: Time<Wall>) -> Result<Value, Problem> {
        let Proposal { sample_id, camera, zone, text, start, end, unsure, teachers, agreement } = proposal;
        let is_name = |teacher: &String| (1..=LONGEST_TEACHER).contains(&teacher.chars().count());
        if !(1..=MOST_TEACHERS).contains(&teachers.len()) || !teachers.iter().all(is_name) {
            let message = format!(
                "teachers must be 1 to {MOST_TEACHERS} names of at most {LONGEST_TEACHER} characters"
            );
            return Err(Problem::invalid(message));
        } else if !(0.0..=1.0).contains(&agreement) {
            return Err(Problem::invalid("agreement must be from 0 to 1"));
        }
        let (text, store, disputes) = (self.checked_text(text)?, self.samples(), sample_id.is_some());
        let opinion =
            |proposal| Opinion { created: received.timestamp(), teachers, agreement, disputes, proposal };
        let _no_erasing = lock(&self.erasing);
        let (id, stored) = match (sample_id, camera, text, &start, &end) {
            (Some(sample), _, text, ..) => {
                let entry = store.list()?.into_iter().find(|entry| entry.id == sample);
                let claim =
                    entry.ok_or(Problem::new(Code::NotFound, format!("there is no sample {sample}")))?.claim;
                let (id, span) = (review_id(sample.as_str()), moved(claim.span(), &start, &end, received)?);
                let differs = span != claim.span() || text.as_ref().is_some_and(|text| *text != claim.text);
                let better = differs.then(|| label(&text.unwrap_or(claim.text), span));
                let is_new = !store.knows(&id, "")?;
                is_new.then(|| store.dispute(&id, &sample, &opinion(better))).transpose()?;
                (id, is_new)
            }
            (None, Some(camera), Some(text), Some(start), Some(end)) => {
                let others = unsure.iter().flatten().map(|Ends { start, end }| range(start, end, received));
                let (span, others) = (range(start, end, received)?, others.collect::<Result<_, _>>()?);
                let finding = Finding { camera, zone, span, moment: None, others };
                let claim = finding.claim(&text, Verdict::Missed, LabelledBy::Model);
                let subject = claim.subject(None);
                let id = review_id(&subject);
                let is_new = !store.knows(&id, &subject)?;
                if is_new {
                    let cut = cut(&self.device, claim, &finding)?;
                    store.propose(&id, cut, &opinion(Some(label(&text, span)))).map_err(storing_problem)?;
                }
                (id, is_new)
            }
            _ => return Err(Problem::invalid("give sample_id, or else camera, text, start and end")),
        };
        let sample = store.reviews()?.into_iter().find(|review| review.id == id).map(|review| review.sample);
        Ok(json!({ "review_id": id, "sample_id": sample, "stored": stored }))
    }

    /// With its links.
    fn shown(&self, claim: &Claim, Label { text, start, end }: Label) -> Value {
        let span = Span { start: Time::from_timestamp(start), end: Time::from_timestamp(end) };
        let mut moment =
            Moment::new(Stretch::new(&claim.camera, claim.zone.as_ref(), span, None), 0.0, [false; 2]);
        self.link(&mut moment, 0);
        let mut shown = json!(moment);
        shown
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| key != "confidence" && key != "subjects"));
        shown["text"] = text.into();
        shown
    }

    pub fn reviews(&self, limit: usize) -> Result<Value, Problem> {
        let describe = |Review { id, sample, claim, opinion }: Review| {
            let original = opinion.disputes.then(|| {
                let mut shown = self.shown(&claim, label(&claim.text, claim.span()));
                (shown["verdict"], shown["labelled_by"]) = (json!(claim.verdict), json!(claim.labelled_by));
                shown
            });
            json!({
                "review_id": id,
                "sample_id": sample,
                "created": format!("{:.3}", opinion.created),
                "teachers": opinion.teachers,
                "agreement": opinion.agreement,
                "original": original,
                "proposal": opinion.proposal.map(|proposal| self.shown(&claim, proposal)),
            })
        };
        let all = self.samples().reviews()?;
        Ok(
            json!({ "waiting": all.len(), "reviews": Vec::from_iter(all.into_iter().take(limit).map(describe)) }),
        )
    }

    /// The sample as an operator's. It is cut anew only if it does not hold `span`, as its footage may be gone.
    fn relabelled(
        &self,
        review: &Review,
        text: &str,
        span: Span<Wall>,
        verdict: Verdict,
    ) -> Result<Cut, Problem> {
        let old = self
            .samples()
            .sample(&review.sample)?
            .ok_or(Problem::new(Code::NotFound, "its sample has been deleted"))?;
        let extent = old.extent();
        let placed = |[start, end]: &[f64; 2]| Span {
            start: extent.start + nanos(*start),
            end: extent.start + nanos(*end),
        };
        let others = old.unsure.iter().map(placed).collect();
        let finding =
            Finding { camera: old.camera.clone(), zone: old.zone.clone(), span, moment: None, others };
        let claim = finding.claim(text, verdict, LabelledBy::Operator);
        if span != review.claim.span() && span.within(extent) != Some(span) {
            return cut(&self.device, claim, &finding);
        }
        let [events, unsure] = labels(verdict, &finding, extent);
        let (id, text, labelled_by) = (Name::unique(), text.into(), LabelledBy::Operator);
        let sample = Sample { id, text, verdict, labelled_by, events, unsure, ..old };
        Ok(Cut { claim, judged: None, sample, pictures: self.samples().pictures(&review.sample)? })
    }

    pub fn review(&self, decision: Decision, received: Time<Wall>) -> Result<Value, Problem> {
        let Decision { review_id, decision, text, start, end } = decision;
        if (decision == Choice::Change) != [&text, &start, &end].iter().any(|field| field.is_some()) {
            return Err(Problem::invalid(
                "change needs text, start or end, and the other decisions take none",
            ));
        }
        let (text, store, _no_erasing) = (self.checked_text(text)?, self.samples(), lock(&self.erasing));
        let review = store.reviews()?.into_iter().find(|review| review.id == review_id);
        let review =
            review.ok_or(Problem::new(Code::NotFound, format!("no review {review_id} is waiting")))?;
        let (claim, span) = (&review.claim, moved(review.claim.span(), &start, &end, received)?);
        let verdict = match decision {
            Choice::Delete => {
                store.delete(&[review.sample])?;
                return Ok(json!({ "sample_id": null }));
            }
            Choice::Keep if claim.labelled_by == LabelledBy::Operator => None,
            Choice::Keep => Some(Verdict::Right),
            Choice::Change => Some(Verdict::Corrected),
        };
        let text = text.as_ref().unwrap_or(&claim.text);
        let Some(verdict) = verdict else {
            store.settle(&review.sample)?;
            return Ok(json!({ "sample_id": review.sample }));
        };
        let mut cut = self.relabelled(&review, text, span, verdict)?;
        let entries = store.list()?;
        // It is still the verdict on the moment that the old one was about.
        let old = entries.iter().find(|entry| entry.id == review.sample && entry.claim.text == *text);
        cut.judged = old.and_then(|old| old.judged);
        let mut gone = replaced(&entries, Said { claim: &cut.claim, judged: cut.judged }, &[]);
        gone.push(review.sample.clone());
        let id = cut.sample.id.clone();
        store.add(cut, &gone).map_err(storing_problem)?;
        Ok(json!({ "sample_id": id }))
    }
}
