//! The TimePLE head and its judge. They are small and their inputs vary in size, so they always run on the CPU.

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, Axis, arr0, aview1};

use super::bundle::Bundle;
use super::provider;
use super::runner::Runner;
use crate::config::Config;
use crate::grounding::{self, Case, Frame, Grid, Wanted, Window};
use crate::store::quantise;
use crate::time::{Span, TICK, Time};

/// How far an interval or confidence may be from the reference, which was not rounded as stored frames are.
const TOLERANCE: f64 = 0.02;
const MOST_HEADS: usize = 6;

pub struct Head {
    /// A search grounds its windows side by side.
    heads: Vec<Runner>,
    judge: Runner,
}

impl Head {
    pub fn load(config: &Config, bundle: &Bundle) -> Result<Self> {
        let load = |name: &str| {
            let graph = bundle.file(&format!("{name}.onnx"))?;
            Runner::spawn(name, provider::builder(config, 1)?.commit_from_memory(graph)?)
        };
        let heads = (0..rayon::current_num_threads().min(MOST_HEADS)).map(|_| load("head"));
        let head = Self { heads: heads.collect::<Result<_>>()?, judge: load("judge")? };
        let reference = &bundle.reference.window;
        head.check(bundle, &reference.modes, |case| Ok(case.unjudged()))
            .context("the head does not reproduce the bundle's reference")?;
        head.check(bundle, &reference.moments, |case| head.judge(case))
            .context("the judge does not reproduce the bundle's reference")?;
        Ok(head)
    }

    fn check(
        &self,
        bundle: &Bundle,
        expected: &[[f64; 3]],
        judge: impl Fn(&Case) -> Result<Vec<f32>>,
    ) -> Result<()> {
        let values: Vec<f32> =
            bundle.file("reference-window.f32")?.chunks_exact(4).map(bytemuck::pod_read_unaligned).collect();
        let rows: Vec<_> =
            values.chunks_exact(bundle.manifest.encoder.dimensions.max(1)).map(quantise).collect();
        ensure!(!rows.is_empty(), "the reference window is empty");
        let span = |tick: i64| Span { start: Time::at(tick * TICK), end: Time::at((tick + 1) * TICK) };
        let frames = rows.iter().zip(0..).map(|((codes, scale), tick)| Frame {
            span: span(tick),
            codes,
            scale: *scale,
        });
        let (query, wanted) = (&bundle.reference.window.query, Wanted { limit: 1, min_confidence: 0.0 });
        let head = |window: &Window| self.run(window, true);
        let found = grounding::search(&[frames.collect()], query, bundle.settings(), wanted, head, judge)?;
        let share = |time: Time<_>| (time.nanos() as f64 / TICK as f64) / rows.len() as f64;
        for expected in expected {
            let near = |got: [f64; 3]| got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= TOLERANCE);
            let seen =
                found.candidates.iter().any(|c| near([share(c.span.start), share(c.span.end), c.confidence]));
            ensure!(seen, "it misses the moment {expected:?}");
        }
        Ok(())
    }

    /// With `learned` false, only the untrained prior speaks.
    pub fn run(&self, window: &Window, learned: bool) -> Result<Grid> {
        let anchors = Array2::from_shape_fn((window.anchors.len(), 2), |(frame, side)| {
            [window.anchors[frame].start, window.anchors[frame].end][side] as f32
        });
        let row = |values: &[f32]| aview1(values).insert_axis(Axis(0)).to_owned().into_dyn();
        let inputs = vec![
            ("embeddings", window.embeddings.clone().insert_axis(Axis(0)).into_dyn()),
            ("query", row(window.query)),
            ("context", row(&window.context)),
            ("anchors", anchors.into_dyn()),
            ("learned", arr0(f32::from(u8::from(learned))).into_dyn()),
        ];
        let runner = &self.heads[rayon::current_thread_index().unwrap_or(0) % self.heads.len()];
        let [logits, offsets, inside, presence] =
            runner.run(inputs, ["logits", "offsets", "inside", "presence"])?;
        Grid::new(logits, offsets, inside, &presence, window.anchors.len())
    }

    /// The probability that each candidate is right.
    pub fn judge(&self, case: &Case) -> Result<Vec<f32>> {
        let inputs = vec![
            ("query", aview1(case.query).to_owned().into_dyn()),
            ("looks", case.looks.clone().into_dyn()),
            ("facts", case.facts.clone().into_dyn()),
            ("scene", case.scene.clone().into_dyn()),
            ("context", aview1(&case.context).to_owned().into_dyn()),
        ];
        let [confidences] = self.judge.run(inputs, ["confidence"])?;
        let sound =
            confidences.len() == case.facts.nrows() && confidences.iter().all(|p| (0.0..=1.0).contains(p));
        ensure!(sound, "the judge did not give a probability for each moment");
        Ok(confidences)
    }
}
