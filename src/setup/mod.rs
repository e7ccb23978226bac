//! Fetches and verifies what the binary does not carry: the models' weights and ONNX Runtime.

mod fetch;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

pub use fetch::{Mismatch, Origin, Progress, obtain};

use crate::config::Config;
use crate::model::{Download, Published, installed_runtime};
use crate::{files, store};

const RUNTIME_VERSION: &str = "1.23.2";
/// Microsoft's CPU wheels hold the plain C library, which needs no Python.
const WHEELS: &str = "https://files.pythonhosted.org/packages";
const HUB: &str = "https://huggingface.co";

/// This machine's wheel, and its address.
fn wheel() -> Result<(Download, String)> {
    let arch = std::env::consts::ARCH;
    let (folder, bytes, sha256) = match arch {
        "x86_64" => (
            "e9/80/113381ba832d5e777accedc6cb41d10f9eca82321ae31ebb6bcede530cea",
            17_372_080,
            "da44b99206e77734c5819aa2142c69e64f3b46edc3bd314f6a45a932defc0b3e",
        ),
        "aarch64" => (
            "3f/d8/506eed9af03d86f8db4880a4c47cd0dffee973ef7e4f4cff9f1d4bcf7d22",
            15_220_095,
            "bbfd2fca76c855317568c1b36a885ddea2272c13cb0e395002c402f2360429a6",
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
pub fn install(
    config: &Config,
    published: &Published,
    from: Option<&Path>,
    progress: &impl Progress,
) -> Result<()> {
    files::own_dir(&config.assets_dir)?;
    let _claim = store::claim(&config.assets_dir, true)?;
    let origin = |url: String| from.map_or(Origin::Url(url), Origin::Folder);
    if config.inference.runtime.is_none() {
        let (library, (wheel, url)) = (installed_runtime(&config.assets_dir), wheel()?);
        // The wheel stays, so that a copy of the assets folder can set up a machine with no network.
        let path = obtain(&wheel, library.parent().expect("it is in a folder"), &origin(url), progress)?;
        unpack_runtime(&path, &library).with_context(|| format!("cannot unpack {}", path.display()))?;
    }
    let hub = std::env::var("HF_ENDPOINT").unwrap_or(HUB.into());
    for file in published.files() {
        let url = format!(
            "{}/{}/resolve/{}/{}",
            hub.trim_end_matches('/'),
            published.repository,
            published.revision,
            file.name
        );
        obtain(file, &published.folder(&config.assets_dir), &origin(url), progress)?;
    }
    Ok(())
}
