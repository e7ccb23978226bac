//! Checks an export, with no device and no settings.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manifest::{FORMAT, MANIFEST, Manifest, PUBLIC_KEY, SIGNATURE, SUMS};
use crate::bundles::Key;
use crate::config::Scope;
use crate::files;

/// An hour's manifest has 2 MB.
const MOST_TEXT_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Finding {
    /// `None` if it cannot be read. With any fault, what it says proves nothing.
    pub manifest: Option<Manifest>,
    pub faults: Vec<String>,
    /// Files in the folder that are no part of the export.
    pub strangers: Vec<String>,
}

/// A manifest may come from anyone, so it reaches no file outside its folder, and none that never ends.
fn inside(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let is_file = fs::symlink_metadata(folder.join(name)).is_ok_and(|file| file.is_file());
    ensure!(is_plain && is_file, "{} is missing", name.escape_debug());
    Ok(folder.join(name))
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let path = inside(folder, name)?;
    ensure!(fs::metadata(&path)?.len() <= MOST_TEXT_BYTES, "{name} is larger than any that momentd writes");
    fs::read(path).with_context(|| format!("cannot read {name}"))
}

/// Checks the files that the manifest cannot list.
fn check_seal(folder: &Path, manifest: &Manifest, json: &[u8]) -> Result<()> {
    let sums = read(folder, SUMS)?;
    let Some(key) = &manifest.public_key else {
        ensure!(
            sums == manifest.sums(&[(MANIFEST, json)]).as_bytes(),
            "{SUMS} or {MANIFEST} has been changed"
        );
        anyhow::bail!(
            "it is not signed, as version 0.1.0 signed nothing, so its hashes prove only that it was copied whole"
        );
    };
    let (signature, public) = (read(folder, SIGNATURE)?, read(folder, PUBLIC_KEY)?);
    let is_signed = Key::new(key, Scope::Site)
        .is_ok_and(|key| key.has_signed(json, &String::from_utf8_lossy(&signature)));
    ensure!(is_signed, "{MANIFEST} or its signature has been changed");
    ensure!(public.ends_with(format!("\n{key}\n").as_bytes()), "{PUBLIC_KEY} has been changed");
    let expected = manifest.sums(&[(MANIFEST, json), (SIGNATURE, &signature), (PUBLIC_KEY, &public)]);
    ensure!(sums == expected.as_bytes(), "{SUMS}, {SIGNATURE} or {PUBLIC_KEY} has been changed");
    Ok(())
}

fn check_folder(folder: &Path) -> Result<Finding> {
    let json = read(folder, MANIFEST).with_context(|| format!("{} is not an export", folder.display()))?;
    let manifest: Manifest = match files::parse_format(&json, FORMAT) {
        Ok(manifest) => manifest,
        Err(error) => {
            let faults = vec![format!("{MANIFEST} has been changed, or is from a newer momentd: {error:#}")];
            return Ok(Finding { faults, ..Finding::default() });
        }
    };
    let check_file = |listed: &super::manifest::Listed| {
        let is_same = files::sha256_of_file(&inside(folder, &listed.file)?)? == listed.sha256;
        ensure!(is_same, "{} has been changed", listed.file.escape_debug());
        Ok(())
    };
    let checks = manifest.files().map(check_file).chain([check_seal(folder, &manifest, &json)]);
    let faults = checks.filter_map(Result::err).map(|fault| format!("{fault:#}")).collect();
    let own = manifest
        .files()
        .map(|listed| listed.file.as_str())
        .chain([MANIFEST, SIGNATURE, PUBLIC_KEY, SUMS, "frames"]);
    let own = BTreeSet::from_iter(own.map(|name| folder.join(name)));
    let all = files::entries(folder).chain(files::entries(&folder.join("frames"))).map(|entry| entry.path());
    let name = |path: PathBuf| {
        path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().escape_debug().to_string()
    };
    let mut strangers = Vec::from_iter(all.filter(|path| !own.contains(path)).map(name));
    strangers.sort();
    Ok(Finding { manifest: Some(manifest), faults, strangers })
}

/// `path` is an export's folder, or its zip file. An error means that it is no export at all.
pub fn verify(path: &Path) -> Result<Finding> {
    if path.is_dir() {
        return check_folder(path);
    }
    let file = fs::File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let mut zip = zip::ZipArchive::new(&file)
        .with_context(|| format!("{} is neither a folder nor a whole zip file", path.display()))?;
    let folder = tempfile::tempdir()?;
    let sizes = (0..zip.len()).filter_map(|index| Some(u128::from(zip.by_index_raw(index).ok()?.size())));
    let is_small = sizes.sum::<u128>() < 100 * u128::from(file.metadata()?.len());
    ensure!(is_small, "{} unpacks to far more than an export does: unpack it yourself", path.display());
    match zip.extract(folder.path()) {
        Err(zip::result::ZipError::Io(error)) if error.raw_os_error().is_some() => {
            Err(error).context("cannot unpack it")
        }
        Err(error) => Ok(Finding {
            faults: vec![format!("the zip file has been changed: {error}")],
            ..Finding::default()
        }),
        Ok(()) => check_folder(folder.path()),
    }
}
