//! ONNX Runtime: loads the library, once for the process, and runs each model on the best provider that works.

mod crash_test;
mod derived;
mod nodes;
mod placement;
mod provider;
mod runner;
mod tensorrt;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use ort::environment::Environment;

pub use crash_test::{CORES_FIX, runtime_risk, try_runtime_if_asked};
pub use derived::derive_weights;
pub use placement::{Placed, Placement};
pub use provider::{builder, has_gpu, place, threads};
pub use runner::{Inputs, Runner};
pub use tensorrt::Input;

use crate::config::Config;
use crate::sync::lock;

/// Where `momentd setup` puts the library.
pub fn installed_runtime(assets_dir: &Path) -> PathBuf {
    assets_dir.join("runtime/libonnxruntime.so")
}

/// The library to load, and what to do if it will not.
pub fn runtime_path(config: &Config) -> (PathBuf, &'static str) {
    let from_variable = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    match (&config.inference.runtime, from_variable) {
        (Some(path), _) => (path.clone(), "correct inference.runtime"),
        (None, Some(path)) => (path, "correct ORT_DYLIB_PATH"),
        (None, None) => {
            (installed_runtime(&config.assets_dir), "run `momentd setup`, or set inference.runtime")
        }
    }
}

pub fn load_runtime(config: &Config) -> Result<&'static Environment> {
    // ort allows one environment in a process's life.
    static LOADED: Mutex<Option<&'static Environment>> = Mutex::new(None);
    let mut loaded = lock(&LOADED);
    if let Some(environment) = *loaded {
        return Ok(environment);
    }
    let (path, fix) = runtime_path(config);
    ensure!(path.is_file(), "ONNX Runtime is missing: there is no {}; {fix}", path.display());
    let library = std::path::absolute(&path)?;
    // The installed one may be an earlier release's.
    if path != installed_runtime(&config.assets_dir) || crash_test::cores_offline().is_some() {
        crash_test::survives(&library, fix)?;
    }
    if let Some(risk) = runtime_risk(&library) {
        tracing::warn!("{risk}: {CORES_FIX}");
    }
    let builder = ort::init_from(library).map_err(|error| {
        // The loader's own words, such as a missing dependency, are two levels down.
        let cause = match &error {
            ort::LoadDynamicError::Dlopen { error, .. } => error.source().map(ToString::to_string),
            _ => None,
        };
        anyhow!(
            "cannot load ONNX Runtime from {}: {}; {fix}",
            path.display(),
            cause.unwrap_or(error.to_string())
        )
    })?;
    let environment =
        builder.with_name("momentd").with_telemetry(false).build().context("cannot start ONNX Runtime")?;
    Ok(loaded.insert(Box::leak(Box::new(environment))))
}
