//! Gives any bytes to each parser. `scripts/fuzz.sh` searches for those that fail, and `tests/data/fuzz` keeps them.

use std::fs;
use std::sync::LazyLock;

use jiff::tz::TimeZone;

use crate::api::{Caller, Operation, Payload};
use crate::archive::{Ring, Snapshot};
use crate::bundles::{KeyChanges, Order, Origin, Trust, obtain};
use crate::config::Watch;
use crate::daemon::Incoming;
use crate::digest::Digest;
use crate::feedback::GiveVerdict;
use crate::inference::{BaseBundle, Download, Package, SiteBundle, Slot};
use crate::name::Name;
use crate::search::Request;
use crate::time::{Mapping, SECOND, Span, Time, Wall};

type Target = fn(&[u8]);
const TARGETS: [(&str, Target); 5] =
    [("request", request), ("phrase", phrase), ("ring", ring), ("manifest", manifest), ("chunks", chunks)];

/// The night on which this zone's clocks go forward.
static NOW: LazyLock<(Time<Wall>, TimeZone)> =
    LazyLock::new(|| (Time::at(1_774_747_800 * SECOND), TimeZone::get("Europe/Berlin").unwrap()));

fn request(bytes: &[u8]) {
    let (now, zone) = &*NOW;
    for topic in ["query", "watch/a/set"] {
        assert!(
            Incoming::new(topic, bytes, *now, Caller::mqtt())
                .unwrap()
                .call
                .id
                .as_str()
                .parse::<Name>()
                .is_ok()
        );
    }
    if let Ok(request) = Payload::read(bytes).body.and_then(Request::read) {
        let _ = request.check_fresh(*now, *now);
        request
            .reading(Some(*now), zone)
            .into_iter()
            .for_each(|reading| assert!(reading.range.start < reading.range.end));
    }
    if let Ok(watch) = serde_json::from_slice::<Watch>(bytes) {
        let stored: Watch = serde_json::from_str(&serde_json::to_string(&watch).unwrap()).unwrap();
        assert_eq!(
            (stored.is_armed(*now, zone), stored.cooldown()),
            (watch.is_armed(*now, zone), watch.cooldown())
        );
    }
    let _ = serde_json::from_slice::<GiveVerdict>(bytes);
}

fn phrase(bytes: &[u8]) {
    let ((now, zone), text) = (&*NOW, String::from_utf8_lossy(bytes));
    let _ = Time::parse(&text, *now).map(Time::timestamp);
    crate::search::question::read(&text, *now, zone)
        .into_iter()
        .for_each(|reading| assert!(reading.range.start < reading.range.end));
}

/// The first line is the header, and the rest follows it. Checksums are put right, or nothing would get past them.
fn ring(bytes: &[u8]) {
    let (json, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    let mut header = [b"MOMENTD\0\x01\0\0\0", json].concat();
    header.resize(2044, b' ');
    header.extend(crc32fast::hash(&header).to_le_bytes());
    let mut rest = rest.to_vec();
    for (index, tick) in (0..).zip(rest.chunks_exact_mut(64)) {
        let mut hasher = crc32fast::Hasher::new_with_initial(index);
        hasher.update(&tick[..60]);
        tick[60..].copy_from_slice(&hasher.finalize().to_le_bytes());
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("000000000000.index"), [&header[..], &header, &rest].concat()).unwrap();
    fs::write(folder.path().join("000000000000.pictures"), bytes).unwrap();
    let Ok(ring) = Ring::open(folder.path()) else { return };
    let _ = Snapshot::of(&ring).extent(&Mapping::default());
    for segment in ring.segments() {
        for place in segment.ticks().iter().filter_map(|tick| tick.location()) {
            assert_eq!(crc32fast::hash(bytemuck::cast_slice(segment.row(place))), place.row_checksum);
        }
        segment.pictures_in(Span::ALWAYS).iter().for_each(|(_, picture)| drop(picture.read()));
        segment.without_pictures();
    }
}

fn manifest(bytes: &[u8]) {
    let mut package = Package::with_manifest(bytes);
    if let Ok(bundle) = BaseBundle::new(package.clone()) {
        let folder = bundle.published().folder("/assets".as_ref());
        assert!(
            folder.join(&bundle.published().weights.name).parent() == Some(&folder)
                && bundle.space().dimensions > 0
        );
    }
    package.slot = Slot::Site;
    let _ = SiteBundle::new(package);
}

/// As an order, as an archive, and as lines that are each a chunk of one.
fn chunks(bytes: &[u8]) {
    let (name, trust) = (Name::resembling("shop"), Trust::new(&Default::default(), &KeyChanges::default()));
    assert!(Order::open(bytes, &trust, &name, Slot::Base).is_err(), "no key is trusted");
    let _ = (
        Order::unverified(bytes).and_then(|order| order.archive).map(|archive| archive.check()),
        Package::unzip(bytes),
    );
    let (folder, archive) = (tempfile::tempdir().unwrap(), b"the archive");
    let wanted = Download { name: "a.zip".into(), bytes: archive.len() as u64, sha256: Digest::of(archive) };
    let lines = std::cell::RefCell::new(bytes.split(|byte| *byte == b'\n'));
    let next = |_| Ok(lines.borrow_mut().next().unwrap_or_default().to_vec());
    if let Ok(path) = obtain(&wanted, folder.path(), &Origin::Parts(&next), &|_, _| ()) {
        assert_eq!(fs::read(path).unwrap(), archive);
    }
}

#[test]
fn no_seed_or_finding_breaks_its_parser() {
    for (name, target) in TARGETS {
        let folder = format!("{}/tests/data/fuzz/{name}", env!("CARGO_MANIFEST_DIR"));
        let tried = crate::files::entries(folder.as_ref())
            .map(|file| target(&fs::read(file.path()).unwrap()))
            .count();
        assert!(tried > 0, "{folder} is empty");
    }
}

/// `FUZZ` has the target's name and then libFuzzer's arguments, one to a line.
#[cfg_attr(feature = "fuzz", test)]
#[cfg_attr(not(feature = "fuzz"), expect(dead_code))]
fn search() {
    use std::ffi::{CString, c_char, c_int};

    type Callback = extern "C" fn(*const u8, usize) -> c_int;
    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(count: *mut c_int, words: *mut *mut *mut c_char, callback: Callback) -> c_int;
    }
    static WORDS: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ").unwrap());
    extern "C" fn run(bytes: *const u8, length: usize) -> c_int {
        let (_, target) = TARGETS.iter().find(|(name, _)| WORDS.starts_with(name)).unwrap();
        // SAFETY: libFuzzer lends that many bytes for the call.
        target(if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(bytes, length) } });
        0
    }
    let mut words = Vec::from_iter(WORDS.lines().map(|word| CString::new(word).unwrap().into_raw()));
    // SAFETY: the words are never freed.
    assert_eq!(unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut words.as_mut_ptr(), run) }, 0);
}
