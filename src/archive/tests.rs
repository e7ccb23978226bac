//! Random histories of a device, against a plain list of what was true at each tick.

mod site;

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::coverage::Stretch;
use super::status::CameraState;
use super::store::Reason;
use crate::api::Code;
use crate::name::Name;
use crate::search::Moment;
use crate::watches::Phase;
use site::{Harm, Site, Step, Trace, Truth, name, span};

fn step() -> impl Strategy<Value = Step> {
    let (camera, ago) = (|| 0..2_usize, || 0..120_i64);
    let state = prop::sample::select(
        &[
            CameraState::Streaming,
            CameraState::Streaming,
            CameraState::Error,
            CameraState::Stalled,
            CameraState::Paused,
        ][..],
    );
    let harm = prop::option::weighted(
        0.6,
        (prop::sample::select(&[Harm::Header, Harm::Tail, Harm::Deleted][..]), any::<usize>()),
    );
    prop_oneof![
        6 => (camera(), state, 1..30_i64).prop_map(|(camera, state, ticks)| Step::Run { camera, state, ticks }),
        2 => (1..50_i64, any::<bool>(), harm, prop::bool::weighted(0.2))
            .prop_map(|(off, reboots, harm, drops_camera)| Step::Restart { off, reboots, harm, drops_camera }),
        1 => (-40..40_i64).prop_map(Step::SetClock),
        1 => (camera(), ago(), 1..25_i64).prop_map(|(camera, ago, ticks)| Step::Import { camera, ago, ticks }),
        1 => ago().prop_map(Step::Redate),
        2 => (camera(), ago(), 1..40_i64).prop_map(|(camera, ago, ticks)| Step::Erase { camera, ago, ticks }),
        2 => (camera(), 0..40_i64, 1..50_i64).prop_map(|(camera, ago, ticks)| Step::Hold { camera, ago, ticks }),
        1 => Just(Step::Release),
        1 => camera().prop_map(Step::Judge),
        3 => Just(Step::Expire),
    ]
}

fn run(site: &mut Site, ticks: i64) {
    site.take(Step::Run { camera: 0, state: CameraState::Streaming, ticks });
    site.take(Step::Expire);
}

#[test]
fn an_unfinished_import_is_erased_or_expires_and_one_under_way_is_waited_for() {
    let mut site = Site::new();
    let spans = [Some(span(0, 10)), Some(span(20, 30)), None];
    let folders = Vec::from_iter((1000..).zip(spans).map(|(frame, span)| site.begin_import(frame, span)));
    let left =
        |site: &Site| [1000, 1001, 1002].map(|frame| site.frames_on_disk().contains(&Trace::Picture(frame)));
    let under_way = crate::files::claim(folders[0].path(), false).unwrap();
    assert_eq!(site.upkeep().erase(&[], span(5, 6)).unwrap_err().code, Code::Busy);
    site.upkeep().erase(&[], span(12, 18)).unwrap();
    assert_eq!(left(&site), [true, true, false]);
    drop(under_way);
    site.upkeep().erase(&[], span(5, 6)).unwrap();
    run(&mut site, 1);
    assert_eq!(left(&site), [false, true, false]);
    run(&mut site, 60);
    assert_eq!(left(&site), [false; 3]);
}

#[test]
fn events_go_with_their_footage_even_when_the_clock_has_been_set() {
    let mut site = Site::new();
    let mut starts = Vec::new();
    for id in ["erased", "held", "expired", "undelivered"].map(Name::resembling) {
        starts.push(site.now());
        run(&mut site, 4);
        let moment = Moment::new(
            Stretch::new(&name(0), None, span(site.now() - 4, site.now()), None),
            1.0,
            [false; 2],
        );
        site.events().add(&id, "", &id, Phase::End, moment, &site.archive().mapping());
    }
    site.events().note_delivered(3);
    site.take(Step::SetClock(1000));
    assert_eq!(site.upkeep().erase(&[], span(starts[0] + 1000, starts[0] + 1001)).unwrap().events, 1);
    site.take(Step::Hold { camera: 0, ago: 11, ticks: 2 });
    run(&mut site, 110);
    let left =
        Vec::from_iter(site.events().after(None, 9).into_iter().map(|event| event.event_id.to_string()));
    assert_eq!(left, ["held", "undelivered"]);
}

proptest! {
    #![proptest_config(crate::testing::seeded(96))]

    #[test]
    fn every_instant_is_searched_or_a_gap_with_its_true_reason(steps in prop::collection::vec(step(), 1..22), since in 1..400_i64) {
        let mut site = Site::new();
        steps.into_iter().for_each(|step| site.take(step));
        for (camera, told) in site.account(Some(since)) {
            prop_assert_eq!(told.len() as i64, since, "{} has other time than was asked for", camera);
            for (tick, reason) in told {
                let truths = site.truths(camera, tick);
                let is_there = truths.iter().any(|truth| matches!(truth, Truth::Seen));
                let is_true = match reason {
                    None => is_there || site.is_seam(camera, tick),
                    // A tick or two that are lost cannot be told from a hiccup of the camera.
                    Some(Reason::NoFrames) => !is_there && truths.contains(&Truth::Missing(Reason::Damaged)),
                    Some(reason) => !is_there && truths.contains(&Truth::Missing(reason)),
                };
                prop_assert!(is_true, "camera {} at {}: {:?}, but it was {:?}", camera, tick, reason, truths);
            }
        }
        let all = site.account(None);
        for (camera, tick) in site.seen() {
            prop_assert_eq!(all.get(&camera).and_then(|told| told.get(&tick)), Some(&None), "camera {} at {}", camera, tick);
        }
    }

    #[test]
    fn held_footage_survives_and_nothing_erased_or_expired_is_left(steps in prop::collection::vec(step(), 1..22)) {
        let mut site = Site::new();
        for step in steps {
            site.take(step.clone());
            if matches!(step, Step::Erase { .. } | Step::Expire) {
                let (on_disk, served) = (site.frames_on_disk(), site.pictures_served());
                let left = BTreeSet::from_iter(site.must_be_gone().intersection(&on_disk).copied());
                prop_assert!(left.is_empty(), "{:?} are left after {:?}", left, step);
                let lost = BTreeSet::from_iter(site.must_stay().difference(&served).copied());
                prop_assert!(lost.is_empty(), "{:?} are lost after {:?}", lost, step);
            }
        }
    }
}
