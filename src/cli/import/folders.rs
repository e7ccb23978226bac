//! Finds the recordings under a folder.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::frigate;

const VIDEO: &str = "264 265 3gp asf avi dav flv h264 h265 hevc m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts ps ts \
                     webm wmv";
/// What programs call a file while they write it.
const UNFINISHED: &str = "crdownload dav_ download filepart mp4_ part partial temp tmp";
/// They start as videos do.
const LOOKALIKES: &str = "avif heic heif m4a mka wma";
/// MP4, Matroska, AVI, MPEG-PS, Dahua, Hikvision, FLV and ASF, each with its offset.
const SIGNATURES: [(usize, &[u8]); 8] = [
    (4, b"ftyp"),
    (0, b"\x1a\x45\xdf\xa3"),
    (8, b"AVI "),
    (0, b"\0\0\x01\xba"),
    (0, b"DHAV"),
    (0, b"IMKH"),
    (0, b"FLV\x01"),
    (0, b"\x30\x26\xb2\x75"),
];
/// Two changes this close may leave a folder with the same time.
const COARSEST_TIME: Duration = Duration::from_secs(3);

pub enum Entry {
    Recording(Metadata),
    Skipped(&'static str),
    Unreadable(io::Error),
}

fn starts_like_video(path: &Path) -> io::Result<bool> {
    let mut head = Vec::new();
    File::open(path)?.take(16).read_to_end(&mut head)?;
    Ok(SIGNATURES
        .iter()
        .any(|(at, signature)| head.get(*at..).is_some_and(|rest| rest.starts_with(signature))))
}

fn judge(path: &Path, file: Metadata) -> Entry {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_among = |list: &str| list.split(' ').any(|known| known == extension);
    let is_video = match () {
        () if is_among(UNFINISHED) => return Entry::Skipped("it is still being written"),
        () if !file.is_file() || is_among(LOOKALIKES) => Ok(false),
        () if is_among(VIDEO) => Ok(true),
        () => starts_like_video(path),
    };
    match is_video {
        Ok(true) => Entry::Recording(file),
        Ok(false) => Entry::Skipped("it is not a video"),
        Err(error) => Entry::Unreadable(error),
    }
}

struct Listing {
    modified: Option<SystemTime>,
    /// When it was first seen to have that time.
    since: Instant,
    /// It was listed so long after that that nothing can have been missed.
    is_final: bool,
    folders: Vec<PathBuf>,
}

/// It lists a folder again only once that has changed. Unlike inotify, this also works on a network share.
#[derive(Default)]
pub struct Walker {
    listings: HashMap<PathBuf, Listing>,
}

impl Walker {
    /// The folders `own` are momentd's, and are left out.
    pub fn walk(&mut self, root: &Path, own: &[&Path], visit: &mut dyn FnMut(PathBuf, Entry)) {
        let identity = |folder: &Metadata| (folder.dev(), folder.ino());
        // A link may lead back to a folder above it.
        let mut visited =
            BTreeSet::from_iter(own.iter().flat_map(fs::metadata).map(|folder| identity(&folder)));
        let mut waiting = vec![root.to_owned()];
        while let Some(path) = waiting.pop() {
            let listed = fs::metadata(&path).and_then(|folder| match visited.insert(identity(&folder)) {
                true => self.list(&path, folder.modified().ok(), visit),
                false => Ok(Vec::new()),
            });
            match listed {
                Ok(folders) => waiting.extend(folders.into_iter().rev()),
                // A recorder deletes its oldest folders as it goes.
                Err(error) if error.kind() == io::ErrorKind::NotFound && path != root => {}
                Err(error) => visit(path, Entry::Unreadable(error)),
            }
        }
    }

    /// Gives the folders in it.
    fn list(
        &mut self,
        folder: &Path,
        modified: Option<SystemTime>,
        visit: &mut dyn FnMut(PathBuf, Entry),
    ) -> io::Result<Vec<PathBuf>> {
        let before =
            self.listings.get(folder).filter(|before| modified.is_some() && before.modified == modified);
        if let Some(before) = before.filter(|before| before.is_final) {
            return Ok(before.folders.clone());
        }
        let since = before.map_or_else(Instant::now, |before| before.since);
        let age = modified.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        // The age may be by another machine's clock, so it counts only if it is great.
        let is_final = since.elapsed() > COARSEST_TIME || age > Duration::from_secs(86_400);
        let mut paths =
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        let mut folders = Vec::new();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // Synology keeps thumbnails in the one, and only root can read the other.
            let entry = match fs::metadata(&path) {
                _ if name.starts_with('.') || name == "@eaDir" || name == "lost+found" => {
                    Entry::Skipped("it is hidden")
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => continue,
                Err(error) => Entry::Unreadable(error),
                Ok(file) if !file.is_dir() => judge(&path, file),
                Ok(_) if frigate::has_copies(&path) => {
                    Entry::Skipped("it has Frigate's copies of its recordings")
                }
                Ok(_) => {
                    folders.push(path);
                    continue;
                }
            };
            visit(path, entry);
        }
        self.listings.insert(folder.into(), Listing { modified, since, is_final, folders: folders.clone() });
        Ok(folders)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_be_a_recording_is_taken_and_a_loop_ends() {
        let root = tempfile::tempdir().unwrap();
        let mp4 = &b"\0\0\0\x18ftypisom"[..];
        let files = [
            ("a/b/1.MP4", &b""[..]),
            ("a/2.bin", mp4),
            ("a/3.mp4.part", mp4),
            ("a/4.heic", mp4),
            ("a/notes.txt", b"hello"),
            ("a/.5.mp4.Xy12", mp4),
            ("clips/previews/6.mp4", mp4),
            ("data/7.mp4", mp4),
            ("recordings/8.mp4", mp4),
        ];
        for (name, bytes) in files {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), bytes).unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("a/b/up")).unwrap();
        let (mut taken, mut skipped) = (Vec::new(), 0);
        Walker::default().walk(root.path(), &[&root.path().join("data")], &mut |path, entry| match entry {
            Entry::Recording(_) => taken.push(path.strip_prefix(&root).unwrap().display().to_string()),
            Entry::Skipped(_) => skipped += 1,
            Entry::Unreadable(error) => panic!("{error}"),
        });
        assert_eq!(taken, ["a/2.bin", "a/b/1.MP4", "recordings/8.mp4"]);
        assert_eq!(skipped, 5);
    }
}
