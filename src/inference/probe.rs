//! The device's own test of a model. A broken model matches its own references, so these come from momentd.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::{Head, Package, Text, Vision, check_embedding};
use crate::grounding::{Wanted, frames_of, quantise};
use crate::time::TICK;

/// Any one will do, as a site may have taught its own meaning for another.
const THERE: [&str; 3] = ["a red ball", "a red circle on the grass", "something round and red"];
const NOT_THERE: [&str; 3] = ["a yellow bus", "a dog", "a person at a desk"];
const TICKS: i64 = 40;
const VISITS: [Range<i64>; 2] = [5..13, 22..36];
const LEAST_CONTRAST: f64 = 0.05;
/// Two providers' embeddings of one picture are at least this alike.
const SAME_SPACE: f32 = 0.96;

/// A field, and the same field with a ball.
fn scene(vision: &Vision) -> Result<Vec<Vec<f32>>> {
    let package = Package::built_in();
    let pictures = package.file("reference-pictures.rgb")?;
    let encode =
        |rgb: &[u8]| vision.encode(&Vec::from_iter(rgb.chunks(3).flat_map(|p| [p[0], p[1], p[2], 255])));
    pictures.chunks(pictures.len() / 2).map(encode).collect()
}

/// `running` is the encoder whose footage is stored.
pub fn probe(vision: &Vision, text: &Text, head: &Head, running: &Vision) -> Result<()> {
    let scene_now = scene(vision)?;
    if vision.space == running.space && !std::ptr::eq(vision, running) {
        for (new, old) in scene_now.iter().zip(scene(running)?) {
            ensure!(
                check_embedding(new, &old, SAME_SPACE).is_ok(),
                "it names the encoder of the stored footage, but gives other embeddings"
            );
        }
    }
    let rows: Vec<_> = scene_now.iter().map(|embedding| quantise(embedding)).collect();
    let ask = |words: &str, visit: &Range<i64>| {
        let frames = frames_of((0..TICKS).map(|tick| &rows[usize::from(visit.contains(&tick))]));
        let query = head.adapt(text.encode(words)?)?;
        let found = head.search(&[frames], &query, Wanted { limit: 1, min_confidence: 0.0 }, true)?;
        anyhow::Ok(found.candidates.into_iter().next())
    };
    let confidence_if_found = |words: &str, visit: &Range<i64>| {
        let near = |nanos: i64, tick: i64| (nanos - tick * TICK).abs() <= 3 * TICK;
        let right = ask(words, visit)?.filter(|best| {
            near(best.span.start.nanos(), visit.start) && near(best.span.end.nanos(), visit.end)
        });
        anyhow::Ok(right.map(|best| best.confidence))
    };
    let mut sure = None;
    for words in THERE {
        let first = confidence_if_found(words, &VISITS[0])?;
        let second = confidence_if_found(words, &VISITS[1])?;
        if let (Some(confidence), Some(_)) = (first, second) {
            sure = Some(confidence.max(sure.unwrap_or_default()));
        }
    }
    let constant = "its output is constant, or it is broken";
    let Some(sure) = sure else { bail!("it does not find the ball in the test scene: {constant}") };
    for words in NOT_THERE {
        if ask(words, &VISITS[0])?.map_or(0.0, |best| best.confidence) + LEAST_CONTRAST <= sure {
            return Ok(());
        }
    }
    bail!("it is as sure of what is not in the test scene as of what is: {constant}")
}
