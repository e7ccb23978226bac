//! TensorRT's options, and the folder of each engine.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files;

/// An encoder's one input, without its batch axis.
#[derive(Clone)]
pub struct Input {
    pub name: &'static str,
    pub shape: Vec<usize>,
    /// The most that it takes at once.
    pub batch: usize,
}

/// All that an engine is tied to beside its model: the board, its system, and the libraries' versions.
pub fn platform() -> String {
    let libraries = files::entries(Path::new(&format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH)));
    let names = libraries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut versions = Vec::from_iter(names.filter(|name| name.starts_with("libnvinfer.so.")));
    versions.sort();
    let cards =
        files::entries(Path::new("/proc/driver/nvidia/gpus")).map(|card| card.path().join("information"));
    let described = ["/proc/device-tree/model", "/etc/nv_tegra_release", "/proc/driver/nvidia/version"]
        .map(PathBuf::from);
    let first_line = |path| Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned());
    versions.extend(described.into_iter().chain(cards).filter_map(first_line));
    format!("{} {versions:?}", ort::info())
}

pub struct Engine {
    pub folder: PathBuf,
    pub options: Vec<(&'static str, String)>,
}

impl Engine {
    /// `model` must change with the graph and with the weights, as TensorRT's own cache key ignores those.
    pub fn new(cache_dir: &Path, model: &str, platform: &str, input: &Input, precision: &str) -> Self {
        let mut options = vec![
            ("trt_fp16_enable", u8::from(precision == "fp16").to_string()),
            ("trt_layer_norm_fp32_fallback", "1".into()),
            ("trt_engine_cache_enable", "1".into()),
            ("trt_max_workspace_size", (1_u64 << 30).to_string()),
        ];
        // With no profile, the engine would be built again for each new size of batch. One of 1 has a fixed shape.
        if input.batch > 1 {
            let sides = String::from_iter(input.shape.iter().map(|side| format!("x{side}")));
            let shape = |batch: usize| format!("{}:{batch}{sides}", input.name);
            options.extend([
                ("trt_profile_min_shapes", shape(1)),
                ("trt_profile_opt_shapes", shape(input.batch.div_ceil(2))),
                ("trt_profile_max_shapes", shape(input.batch)),
            ]);
        }
        let key = files::sha256(format!("{model}\n{platform}\n{options:?}").as_bytes());
        let folder = cache_dir.join("engines").join(&key[..16]);
        options.push(("trt_engine_cache_path", folder.display().to_string()));
        Self { folder, options }
    }

    fn mark(&self) -> PathBuf {
        self.folder.join("built")
    }

    pub fn is_built(&self) -> bool {
        self.mark().exists()
    }

    /// What an interrupted build left, or an engine that no longer loads, is thrown away.
    pub fn open<T>(&self, load: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
        if !self.is_built() {
            let _ = fs::remove_dir_all(&self.folder);
        }
        files::create_dir(&self.folder)?;
        let loaded = load().inspect_err(|_| drop(fs::remove_dir_all(&self.folder)))?;
        files::write_whole(&self.mark(), b"").map(|()| loaded)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    fn pixels(batch: usize) -> Input {
        Input { name: "pixels", shape: vec![3, 224, 224], batch }
    }

    #[test]
    fn a_batch_has_a_whole_profile_and_a_single_frame_none() {
        let options = |batch, precision| {
            BTreeMap::from_iter(Engine::new(Path::new("/c"), "m", "p", &pixels(batch), precision).options)
        };
        let batched = options(8, "fp16");
        let single = options(1, "fp32");
        let shapes =
            ["min", "opt", "max"].map(|kind| batched[format!("trt_profile_{kind}_shapes").as_str()].as_str());
        assert_eq!(shapes, ["pixels:1x3x224x224", "pixels:4x3x224x224", "pixels:8x3x224x224"]);
        assert_eq!([&batched["trt_fp16_enable"], &single["trt_fp16_enable"]], ["1", "0"]);
        assert!(
            single.keys().all(|key| !key.contains("profile"))
                && single["trt_engine_cache_path"].starts_with("/c/engines/")
        );
    }

    #[test]
    fn other_weights_versions_boards_and_options_never_share_an_engine() {
        let cases = [
            ("m", "p", 8, "fp16"),
            ("n", "p", 8, "fp16"),
            ("m", "q", 8, "fp16"),
            ("m", "p", 4, "fp16"),
            ("m", "p", 8, "fp32"),
        ];
        let folders = cases.map(|(model, platform, batch, precision)| {
            Engine::new(Path::new("/c"), model, platform, &pixels(batch), precision).folder
        });
        assert_eq!(BTreeSet::from(folders).len(), cases.len());
    }

    #[test]
    fn an_engine_that_fails_to_load_is_built_again() {
        let cache = tempfile::tempdir().unwrap();
        let engine = Engine::new(cache.path(), "m", "p", &pixels(1), "fp16");
        let file = engine.folder.join("a.engine");
        engine.open(|| Ok(fs::write(&file, "x")?)).unwrap();
        assert!(engine.is_built() && engine.open(|| Ok(file.exists())).unwrap());
        assert!(
            engine.open::<()>(|| anyhow::bail!("it is stale")).is_err()
                && !engine.is_built()
                && !file.exists()
        );
    }
}
