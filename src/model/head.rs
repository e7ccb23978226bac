//! The TimePLE head. It is small and its windows vary in length, so it always runs on the CPU.

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, Axis, arr0, aview1};

use super::bundle::Bundle;
use super::provider;
use super::runner::Runner;
use crate::config::Config;
use crate::grounding::{Grid, Interval, Window, modes};

/// How far an interval or confidence may be from the reference.
const TOLERANCE: f64 = 2e-3;

pub struct Head(Runner);

impl Head {
    pub fn load(config: &Config, bundle: &Bundle) -> Result<Self> {
        let session = provider::builder(config, 1)?.commit_from_memory(bundle.file("head.onnx")?)?;
        let head = Self(Runner::spawn("head", session)?);
        head.check(bundle).context("the head does not reproduce the bundle's reference")?;
        Ok(head)
    }

    fn check(&self, bundle: &Bundle) -> Result<()> {
        let (reference, dimensions) = (&bundle.reference.window, bundle.manifest.encoder.dimensions);
        let values = bundle.file("reference-window.f32")?.chunks_exact(4).map(bytemuck::pod_read_unaligned);
        let frames = values.len() / dimensions.max(1);
        let edge = |index: usize| index as f64 / frames as f64;
        let window = Window {
            embeddings: Array2::from_shape_vec((frames, dimensions), values.collect())?,
            anchors: (0..frames).map(|index| Interval { start: edge(index), end: edge(index + 1) }).collect(),
            query: &reference.query,
            context: reference.context,
        };
        let found = modes(&self.run(&window, true)?, &window.anchors, bundle.settings().alpha);
        for expected in &reference.modes {
            let near = |got: [f64; 3]| got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= TOLERANCE);
            let seen =
                found.iter().any(|mode| near([mode.interval.start, mode.interval.end, mode.confidence]));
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
        let [logits, offsets, inside, presence] =
            self.0.run(inputs, ["logits", "offsets", "inside", "presence"])?;
        Grid::new(logits, offsets, inside, &presence, window.anchors.len())
    }
}
