//! A publisher's weights and tokenizer, which a bundle names and does not carry.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::package::{Package, plain_file_name};
use crate::digest::Digest;
use crate::files;

#[derive(Clone, Debug, Deserialize)]
pub struct Download {
    pub name: String,
    pub bytes: u64,
    pub sha256: Digest,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Published {
    pub repository: String,
    pub revision: String,
    pub weights: Download,
    pub tokenizer: Download,
}

impl Published {
    pub fn files(&self) -> [&Download; 2] {
        [&self.tokenizer, &self.weights]
    }

    pub(super) fn check(&self) -> Result<()> {
        self.files().into_iter().try_for_each(|file| plain_file_name(&file.name))
    }

    pub fn folder(&self, assets_dir: &Path) -> PathBuf {
        assets_dir.join("encoders").join(format!("{:.16}", self.weights.sha256))
    }

    /// The path of one of its files. `what` names the model, and `command` is what fetches it.
    pub(super) fn installed(
        &self,
        assets_dir: &Path,
        file: &Download,
        what: &str,
        command: &str,
    ) -> Result<PathBuf> {
        let path = self.folder(assets_dir).join(&file.name);
        let size = fs::metadata(&path)
            .with_context(|| {
                format!("the {what} is not installed: run `{command}` (looked for {})", path.display())
            })?
            .len();
        ensure!(
            size == file.bytes,
            "{} has {size} bytes, not {}: run `{command}`",
            path.display(),
            file.bytes
        );
        Ok(path)
    }

    /// Reads all of its files.
    pub fn verify(&self, assets_dir: &Path) -> Result<()> {
        self.files().into_iter().try_for_each(|file| {
            let path = self.folder(assets_dir).join(&file.name);
            ensure!(
                files::sha256_of_file(&path)? == file.sha256.to_string(),
                "{} is damaged",
                path.display()
            );
            Ok(())
        })
    }

    /// Puts a graph that points into the weights beside them, named by its hash, unless it is there already.
    pub(super) fn placed_graph(&self, assets_dir: &Path, package: &Package, name: &str) -> Result<PathBuf> {
        let (hash, graph) = package.hashed(name)?;
        let path = self.folder(assets_dir).join(format!("{hash:.16}.onnx"));
        if !fs::read(&path).is_ok_and(|bytes| bytes == graph) {
            files::write_whole(&path, graph).context("a graph is not installed: run `momentd setup`")?;
        }
        Ok(path)
    }
}
