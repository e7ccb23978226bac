//! Chooses where an encoder runs: the first provider that registers and reproduces the reference outputs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ort::ep;
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use serde::Serialize;

use super::bundle::Bundle;
use super::runner::Runner;
use super::runtime::load_runtime;
use crate::config::{Config, Inference, Precision, Provider};
use crate::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Attempt {
    pub provider: Provider,
    pub precision: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rejection {
    #[serde(flatten)]
    pub attempt: Attempt,
    pub reason: String,
}

/// Where a model runs, and why nothing faster was used.
#[derive(Clone, Debug, Serialize)]
pub struct Placement {
    #[serde(flatten)]
    pub chosen: Attempt,
    pub rejected: Vec<Rejection>,
}

fn attempts(inference: &Inference) -> Vec<Attempt> {
    let of = |&provider: &Provider| {
        let reduced = match (provider, inference.precision) {
            (Provider::TensorRt, Precision::Auto) => Some("fp16"),
            (Provider::Cpu, Precision::Auto) => Some("int8"),
            _ => None,
        };
        reduced.into_iter().chain(["fp32"]).map(move |precision| Attempt { provider, precision })
    };
    inference.providers.iter().flat_map(of).collect()
}

/// The first attempt for which `load` succeeds.
fn first_working<T>(
    attempts: &[Attempt],
    mut load: impl FnMut(Attempt) -> Result<T>,
) -> Result<(T, Placement)> {
    let mut rejected = Vec::new();
    for &attempt in attempts {
        match load(attempt) {
            Ok(model) => return Ok((model, Placement { chosen: attempt, rejected })),
            Err(error) => rejected.push(Rejection { attempt, reason: format!("{error:#}") }),
        }
    }
    bail!("no provider can run it: {}", describe(&rejected))
}

fn describe(rejected: &[Rejection]) -> String {
    let line = |r: &Rejection| format!("{} {}: {}", r.attempt.provider, r.attempt.precision, r.reason);
    rejected.iter().map(line).collect::<Vec<_>>().join("; ")
}

pub fn builder(config: &Config, threads: usize) -> Result<SessionBuilder> {
    let environment = load_runtime(config)?;
    let build = || -> ort::Result<SessionBuilder> {
        Ok(Session::builder(environment)?
            .with_optimization_level(GraphOptimizationLevel::All)?
            .with_intra_threads(threads)?
            // Spinning workers would take the cores from the decoders and the other models.
            .with_intra_op_spinning(false)?
            .with_inter_op_spinning(false)?)
    };
    Ok(build()?)
}

/// TensorRT's own cache key ignores the weights, so each model, runtime and board gets a folder of its own.
fn engine_folder(config: &Config, graph: &Path, attempt: Attempt) -> PathBuf {
    let board = fs::read_to_string("/proc/device-tree/model").unwrap_or_default();
    // The graph's path holds its own hash and that of the weights.
    let key = format!("{}\n{}\n{}\n{board}", graph.display(), attempt.precision, ort::info());
    config.cache_dir.join("engines").join(&files::sha256(key.as_bytes())[..16])
}

fn open(config: &Config, graph: &Path, attempt: Attempt) -> Result<Session> {
    let cuda = || ep::CUDA::default().build().error_on_failure();
    let providers = match attempt.provider {
        Provider::Cpu => Vec::new(),
        Provider::Cuda => vec![cuda()],
        Provider::TensorRt => {
            let tensorrt = ep::TensorRT::default()
                .with_fp16(attempt.precision == "fp16")
                .with_layer_norm_fp32_fallback(true)
                .with_engine_cache(true)
                .with_engine_cache_path(engine_folder(config, graph, attempt).display());
            // CUDA takes the nodes that TensorRT declines.
            vec![tensorrt.build().error_on_failure(), cuda()]
        }
    };
    let threads = match config.inference.threads {
        0 => std::thread::available_parallelism().map_or(1, usize::from),
        threads => threads,
    };
    let builder =
        builder(config, threads)?.with_execution_providers(providers).map_err(ort::Error::<()>::from)?;
    Ok(builder
        .with_dimension_override("batch", 1)
        .map_err(ort::Error::<()>::from)?
        .commit_from_file(graph)?)
}

/// Loads the encoder called `model` on the best provider whose outputs pass `check`.
pub fn place(
    config: &Config,
    bundle: &Bundle,
    model: &str,
    check: impl Fn(&Runner) -> Result<()>,
) -> Result<(Runner, Placement)> {
    use ep::ExecutionProvider;

    // These two would fail every attempt alike, so they are not any provider's fault.
    load_runtime(config)?;
    bundle.installed(&config.assets_dir, &bundle.manifest.encoder.weights)?;
    let chosen = first_working(&attempts(&config.inference), |attempt| {
        let built_in = match attempt.provider {
            Provider::TensorRt => ep::TensorRT::is_available()?,
            Provider::Cuda => ep::CUDA::is_available()?,
            Provider::Cpu => true,
        };
        if !built_in {
            bail!("this ONNX Runtime was built without it");
        }
        let name =
            if attempt.precision == "int8" { format!("{model}-int8.onnx") } else { format!("{model}.onnx") };
        let graph = bundle.placed_graph(&config.assets_dir, &name)?;
        let load = || -> Result<Runner> {
            let runner = Runner::spawn(model, open(config, &graph, attempt)?)?;
            check(&runner).map(|()| runner)
        };
        if attempt.provider == Provider::TensorRt {
            files::create_dir(&engine_folder(config, &graph, attempt))?;
            tracing::info!(
                "loading the {model} encoder on TensorRT; building its engine can take many minutes"
            );
        }
        load()
    });
    let (runner, placement) =
        chosen.map_err(|error| error.context(format!("cannot load the {model} encoder")))?;
    release_free_memory();
    report(model, &placement);
    Ok((runner, placement))
}

/// Deriving int8 weights takes several times their size for a moment, which glibc would keep for good.
fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn report(model: &str, placement: &Placement) {
    let Attempt { provider, precision } = placement.chosen;
    let line = format!("the {model} encoder runs on {provider} in {precision}");
    let has_gpu = ["/dev/nvidia0", "/dev/nvmap", "/dev/nvgpu"].iter().any(|node| Path::new(node).exists());
    match &placement.rejected[..] {
        [] => tracing::info!("{line}"),
        rejected if has_gpu || rejected.iter().any(|r| r.attempt.provider == provider) => {
            tracing::warn!("{line}; rejected: {}", describe(rejected));
        }
        rejected => tracing::info!("{line}; rejected: {}", describe(rejected)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(inference: &Inference) -> Vec<String> {
        attempts(inference).iter().map(|a| format!("{} {}", a.provider, a.precision)).collect()
    }

    #[test]
    fn faster_providers_and_precisions_come_first() {
        let auto = Inference::default();
        assert_eq!(order(&auto), ["tensorrt fp16", "tensorrt fp32", "cuda fp32", "cpu int8", "cpu fp32"]);
        assert_eq!(
            order(&Inference { precision: Precision::Fp32, ..auto }),
            ["tensorrt fp32", "cuda fp32", "cpu fp32"]
        );
    }

    #[test]
    fn every_rejection_is_reported_with_its_reason() {
        let all = attempts(&Inference::default());
        let load =
            |attempt: Attempt| if attempt.provider == Provider::Cuda { Ok(()) } else { bail!("drifted") };
        let ((), placement) = first_working(&all, load).unwrap();
        assert_eq!(placement.chosen.provider, Provider::Cuda);
        assert_eq!(describe(&placement.rejected), "tensorrt fp16: drifted; tensorrt fp32: drifted");
        assert!(first_working(&all[..1], load).unwrap_err().to_string().contains("tensorrt fp16: drifted"));
    }
}
