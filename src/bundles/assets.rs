//! Fetches and verifies what the binary does not carry: the models' weights and ONNX Runtime.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::fetch::{Origin, Progress, obtain};
use crate::config::Config;
use crate::files;
use crate::inference::{Download, Published, installed_runtime};

/// Earlier ones abort on an Orin whose power mode has cores offline.
const RUNTIME_VERSION: &str = "1.27.0";
/// Microsoft's CPU wheels hold the plain C library, which needs no Python.
const WHEELS: &str = "https://files.pythonhosted.org/packages";
const HUB: &str = "https://huggingface.co";

/// This machine's wheel, and its address.
fn wheel() -> Result<(Download, String)> {
    let arch = std::env::consts::ARCH;
    let (folder, bytes, sha256) = match arch {
        "x86_64" => (
            "e0/cd/74bb804170ceb622fda9111df31a07b3024f7491472256d3a90b5391a4d2",
            18_636_930,
            "e4f7b0e90d2d212e2c2deaa6c8291616183ab815d3ec558ea12d3ac8b26d36f4",
        ),
        "aarch64" => (
            "ed/1f/a2117aa3f144fce88774efa37440d0ca72d0c9144854dfc0961f2b04c6fc",
            16_419_330,
            "2eb083321af8a236a84c7c140a7f4cecbfa2a987a18c07c78db471c20cd390ef",
        ),
        _ => bail!("there is no ONNX Runtime download for {arch}: build it, and set inference.runtime"),
    };
    let name =
        format!("onnxruntime-{RUNTIME_VERSION}-cp311-cp311-manylinux_2_27_{arch}.manylinux_2_28_{arch}.whl");
    let url = format!("{WHEELS}/{folder}/{name}");
    Ok((Download { name, bytes, sha256: sha256.to_owned().try_into().expect("a SHA-256") }, url))
}

fn unpack_runtime(wheel: &Path, library: &Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
    let mut bytes = Vec::new();
    archive
        .by_name(&format!("onnxruntime/capi/libonnxruntime.so.{RUNTIME_VERSION}"))?
        .read_to_end(&mut bytes)?;
    files::write_whole(library, &bytes)
}

/// Installs what is missing or damaged, from the network or from the folder `from`.
pub fn install_assets(
    config: &Config,
    published: &Published,
    from: Option<&Path>,
    progress: Progress,
) -> Result<()> {
    files::own_open_dir(&config.assets_dir)?;
    let _claim = files::claim(&config.assets_dir, true)?;
    let origin = |url: String| from.map_or(Origin::Url(url), Origin::Folder);
    if config.inference.runtime.is_none() {
        let library = installed_runtime(&config.assets_dir);
        let (wheel, url) = wheel()?;
        // The wheel stays, so that a copy of the assets folder can set up a machine with no network.
        let path = obtain(&wheel, library.parent().expect("it is in a folder"), &origin(url), progress)?;
        unpack_runtime(&path, &library).with_context(|| format!("cannot unpack {}", path.display()))?;
    }
    // Otherwise the bundle carries the files.
    let Some(repository) = &published.repository else { return Ok(()) };
    let hub = std::env::var("HF_ENDPOINT").unwrap_or(HUB.into());
    let revision = format!("{}/{repository}/resolve/{}", hub.trim_end_matches('/'), published.revision);
    for file in published.files() {
        let url = format!("{revision}/{}", file.name);
        obtain(file, &published.folder(&config.assets_dir), &origin(url), progress)?;
    }
    Ok(())
}
