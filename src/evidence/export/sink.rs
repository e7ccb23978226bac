//! Where an export's files go, one after another.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, ZipWriter};

use crate::files;

/// What is written to it goes into the file that was begun last.
pub trait Sink: Write {
    fn begin(&mut self, name: &str) -> Result<()>;
}

pub type Zip<W> = ZipWriter<StreamWriter<W>>;

impl<W: Write> Sink for Zip<W> {
    fn begin(&mut self, name: &str) -> Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        Ok(self.start_file(name, options.large_file(name.ends_with(".mp4")))?)
    }
}

/// It is made beside its folder, and takes that name only when it is whole.
pub struct Folder {
    draft: tempfile::TempDir,
    path: PathBuf,
    file: Option<BufWriter<File>>,
}

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        let is_free = !path.exists() || path.is_dir() && files::entries(path).next().is_none();
        ensure!(is_free, "{} exists already, and an export overwrites nothing", path.display());
        let path = std::path::absolute(path)?;
        let parent = path.parent().unwrap_or(&path);
        files::create_dir(parent)?;
        let draft =
            tempfile::tempdir_in(parent).with_context(|| format!("cannot write in {}", parent.display()))?;
        files::create_dir(&draft.path().join("frames"))?;
        Ok(Self { draft, path, file: None })
    }

    /// It is on the disk when this returns, as that is often about to be unplugged.
    pub fn finish(mut self) -> Result<()> {
        let cannot = format!("cannot make {}", self.path.display());
        self.flush()
            .and_then(|()| Ok(rustix::fs::syncfs(File::open(self.draft.path())?)?))
            .context(cannot.clone())?;
        fs::rename(self.draft.path(), &self.path).context(cannot)
    }
}

impl Write for Folder {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.file.as_mut().map_or(Ok(0), |file| file.write(bytes))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.as_mut().map_or(Ok(()), Write::flush)
    }
}

impl Sink for Folder {
    fn begin(&mut self, name: &str) -> Result<()> {
        let file = self.flush().and_then(|()| File::create(self.draft.path().join(name)));
        self.file = Some(BufWriter::new(
            file.with_context(|| format!("cannot write {name} for {}", self.path.display()))?,
        ));
        Ok(())
    }
}
