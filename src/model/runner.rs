//! A thread that owns one ONNX Runtime session.
//!
//! Callers are served in turn and each waits for its result, so every camera gets an equal share of the
//! encoder and the queue is never longer than the number of callers.

use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::{Context, Result, anyhow};
use ndarray::ArrayD;
use ort::session::{Session, SessionInputValue};
use ort::value::Tensor;

pub type Inputs = Vec<(&'static str, ArrayD<f32>)>;
type Job = Box<dyn FnOnce(&mut Session) + Send>;

pub struct Runner(Sender<Job>);

impl Runner {
    pub fn spawn(name: &str, mut session: Session) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::Builder::new()
            .name(name.into())
            .spawn(move || queue.iter().for_each(|job| job(&mut session)))?;
        Ok(Self(jobs))
    }

    /// Runs the model, and gives the named outputs, flattened.
    pub fn run<const N: usize>(&self, inputs: Inputs, outputs: [&'static str; N]) -> Result<[Vec<f32>; N]> {
        let (reply, result) = mpsc::sync_channel(1);
        let job = move |session: &mut Session| drop(reply.send(run(session, inputs, outputs)));
        self.0
            .send(Box::new(job))
            .ok()
            .and_then(|()| result.recv().ok())
            .ok_or(anyhow!("a model's thread has died"))?
    }
}

fn run<const N: usize>(session: &mut Session, inputs: Inputs, names: [&str; N]) -> Result<[Vec<f32>; N]> {
    let mut values: Vec<(&str, SessionInputValue)> = Vec::new();
    for (name, array) in inputs {
        values.push((name, Tensor::from_array(array)?.into()));
    }
    let outputs = session.run(values)?;
    let mut copies = [const { Vec::new() }; N];
    for (copy, name) in copies.iter_mut().zip(names) {
        let output = outputs.get(name).with_context(|| format!("the model has no output named {name}"))?;
        *copy = output.try_extract_tensor::<f32>()?.1.to_vec();
    }
    Ok(copies)
}
