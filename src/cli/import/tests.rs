use proptest::prelude::*;

use super::*;

const NEW_YORK: &str = "America/New_York";

fn start(name: &str, zone: &str, pattern: Option<&str>) -> Result<String, String> {
    let pattern = pattern.map(str::parse::<Pattern>).transpose().map_err(|error| error.to_string())?;
    let start = named(Path::new(name), Path::new(name), pattern.as_ref(), &time_zone(zone).unwrap());
    start.map(|start| start.timestamp().to_string()).map_err(|error| format!("{error:#}"))
}

#[test]
fn recorders_file_names_give_their_time() {
    let local = [
        "ch01_20260301211505.mp4",
        "NVR_ch2_main_20260301211505_20260301220000.dav",
        "192.168.1.64_01_20260301211505000.mp4",
        "RecM01_20260301_211505_211605_6D28808_1A468F9.mp4",
        "20260301_211505_82B9_00408CC5A7F5.mkv",
        "Cam1.20260301_211505.mp4",
        "gate_20260301_211505-20260301_211605_x7k2pq.mp4",
        "2026_0301_211505_001F.MP4",
        "NO20260301-211505-000123F.MP4",
        "20260301-211505-0001.mp4",
        "2026-03-01_21-15-05-front.mp4",
        "2026-03-01-21-15-05-01.mp4",
        "2026-03-01 21-15-05-09-30-00.mp4",
        "cam_01_02_2026-03-01_21-15-05.mp4",
        "cam 3 2026-03-01 21.15.05.mkv",
        "cam2020 2026-3-1 21.15.05.mkv",
        "WEST_20260301_211505_Amsterdam_west_LEFT.mp4",
        "vlc-record-2026-03-01-21h15m05s-gate.mp4",
        "2026年03月01日21时15分05秒.mp4",
        "WhatsApp Video 2026-03-01 at 9.15.05 PM.mp4",
        "Screen Recording 2026-03-01 at 9.15.05\u{202f}p.m..mov",
        "화면 기록 2026-03-01 오후 9.15.05.mov",
        "gate_20260301_091505pm.mp4",
        "Front Door - 3-1-2026, 9.15.05pm.mp4",
    ];
    let exact = [
        "Front Door 03-01-2026, 21.15.05 EST - 03-01-2026, 21.16.05 EST.mp4",
        "Front Door 3-2-2026, 3.15.05am GMT+1 - 3-2-2026, 3.16.05am GMT+1.mp4",
        "2026/gate-1080-2026-03-02T02-15-05Z.mp4",
        "gate-2026-03-02T02-15-05.000Z.mp4",
        "gate-2026-03-02T02-15-05-000Z.mp4",
        "gate_2026-03-02_02-15-05_UTC.mp4",
        "utc_gate_20260302_021505.mp4",
        "20260302T021505-20260302T021605Z.mp4",
        "gate 2026-03-02 07.45.05 (UTC+05_30).mp4",
        "2026-03-02T03_15_05+01_00.mp4",
        "20260302_121505+10.mp4",
        "Roof_2026-03-01T18_15_05-0800.mp4",
        "gate_20260301_211505-0500.mp4",
        "gate_20260302_031505_CET.mp4",
        "gate 2026-03-02 11.15.05 AM JST.mp4",
        "PXL_20260302_021505000.TS.mp4",
        "recordings/2026-03-02/02/gate/15.05.mp4",
        "gate-1772417705.000000-x7k2pq.mp4",
        "Gate-20260301-211505-1772417705000-1.mp4",
        "1772417705.mp4",
        "1772417705000.mp4",
    ];
    for name in local.iter().chain(&exact) {
        assert_eq!(start(name, NEW_YORK, None).as_deref(), Ok("2026-03-02T02:15:05Z"), "{name}");
    }
    for name in exact.iter().filter(|name| !name.contains("-0500")) {
        assert_eq!(start(name, "Asia/Kolkata", None).as_deref(), Ok("2026-03-02T02:15:05Z"), "{name}");
    }
    for (name, zone, time) in [
        ("a_2026-03-01T09-15-05.123Z.mp4", NEW_YORK, "2026-03-01T09:15:05.123Z"),
        ("a 2026-03-01 12.15.05 AM.mp4", "UTC", "2026-03-01T00:15:05Z"),
        ("a 2026-03-01 12.15.05 PM.mp4", "+01:00", "2026-03-01T11:15:05Z"),
        ("a_20260301_091505_CST.mp4", "America/Chicago", "2026-03-01T15:15:05Z"),
        ("a 11-01-2026, 01.50.00 EDT - 11-01-2026, 01.10.00 EST.mp4", NEW_YORK, "2026-11-01T05:50:00Z"),
        ("a_20261101_015000_EST.mp4", NEW_YORK, "2026-11-01T06:50:00Z"),
    ] {
        assert_eq!(start(name, zone, None).as_deref(), Ok(time), "{name}");
    }
}

#[test]
fn a_name_that_may_mean_two_times_is_refused_with_the_cause() {
    for (name, cause) in [
        ("gate.mp4", "no date and time"),
        ("2026-03-01.mp4", "no date and time"),
        ("1772353805000000.mp4", "no date and time"),
        ("IMG_1772417705.mp4", "no date and time"),
        ("260301_091505_001_FH.MP4", "no date and time"),
        ("200301_091505_01.MP4", "no date and time"),
        ("Ring_20260301_0915_01.mp4", "no date and time"),
        ("2026-03-01_02_09-15-05.mp4", "no date and time"),
        ("2026-03-01 09.15-09.30.mp4", "no date and time"),
        ("01-03-2026_09-15-05_10-16-05.mp4", "the year is last"),
        ("01.03.2026 091505-101605.avi", "the year is last"),
        ("01_03_2026 09_15_05 (UTC+01_00).avi", "the year is last"),
        ("20260301_ch_091505.mp4", "\"ch\""),
        ("20260301_091505_CST.mp4", "several time zones"),
        ("20260301_091505_IST.mp4", "several time zones"),
        ("20260701_091505_EST.mp4", "not in force"),
        ("20260301_091505_WEST.mp4", "may or may not"),
        ("20260301_091505_SGT.mp4", "may or may not"),
        ("20260301_091505_Europe-Berlin.mp4", "may be a time zone"),
        ("20260301-091505-0800.mp4", "may or may not"),
        ("20260301_091505Z_CET.mp4", "two time zones"),
        ("20260301_211505_AM.mp4", "cannot be AM"),
        ("2026-03-01 09.15.05 to 09.16.05 PM.mp4", "AM or PM"),
        ("export_20260305_120000_of_20260301_091505.mp4", "the earlier"),
        ("20261101_013000.mp4", "clocks changed"),
        ("20260308_023000.mp4", "clocks changed"),
    ] {
        let error = start(name, NEW_YORK, None).expect_err(name);
        assert!([name, cause, "--start"].iter().all(|words| error.contains(words)), "{error}");
    }
}

#[test]
fn a_pattern_reads_any_other_name() {
    for (name, pattern) in [
        ("cam12 01-03-2026_21-15-05_02-03-2026_00-00-00.mp4", "*%d-%m-%Y_%H-%M-%S*"),
        ("260301_211505_001_FH.MP4", "%y%m%d_%H%M%S_*"),
        ("a (1) 1 Mar 2026 9.15.05 pm.mp4", "a (1) %d %b %Y %I.%M.%S %p"),
        ("nvr/2026-03-01/dav/21.15.05-21.16.05[M].dav", "%Y-%m-%d/*/%H.%M.%S-*.dav"),
        ("IMG_1772417705000.mp4", "*_%s%f"),
        ("20260301-181505-0800.mp4", "%Y%m%d-%H%M%S%z"),
        ("02.03.2026 03.15.05 CET.mp4", "%d.%m.%Y %H.%M.%S %Z"),
        ("20260301_211505_WEST.mp4", "%Y%m%d_%H%M%S_*"),
    ] {
        assert_eq!(start(name, NEW_YORK, Some(pattern)).as_deref(), Ok("2026-03-02T02:15:05Z"), "{pattern}");
    }
    for (pattern, cause) in [
        ("%Y%m%d_%H%M%S", "does not match"),
        ("*%Y%d%m_%M%H%S*%Q", "%Q is not"),
        ("*%Y%m%d*", "it needs"),
        ("*%Y%m%d_%I%M%S", "needs %p"),
        ("*%Y%H%d_%m%M%S", "is no date"),
    ] {
        let error = start("a_20260301_211505.mp4", NEW_YORK, Some(pattern)).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_start_is_local_unless_it_has_a_zone_and_is_never_guessed() {
    let berlin = time_zone("Europe/Berlin").unwrap();
    let time = |text| stated("--start", text, &berlin).map(|time| time.timestamp().to_string());
    assert_eq!(time("2026-03-01 09:30").unwrap(), "2026-03-01T08:30:00Z");
    assert_eq!(time("2026-03-01T09:30:00-05:00").unwrap(), "2026-03-01T14:30:00Z");
    assert_eq!(time("2026-03-01 09:30[America/New_York]").unwrap(), "2026-03-01T14:30:00Z");
    assert!(time("2026-10-25 02:30").unwrap_err().to_string().contains("clocks changed"));
    assert!(time("2026-03-01 09:30 PM").is_err() && time("2026-03-01 09:30[Nowhere]").is_err());
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn a_name_in_any_order_gives_its_own_time_or_none(
        second in 1_600_000_000_i64..1_900_000_000,
        date in prop::sample::select(&["%Y%m%d", "%Y-%m-%d", "%d-%m-%Y", "%m.%d.%Y", "%d%m%Y", "%y%m%d", "%y-%m-%d"][..]),
        clock in prop::sample::select(&["%H%M%S", "%H-%M-%S", "%-I.%M.%S %p", "%I%M%S%P"][..]),
        join in "[ _T-]",
        camera in "(cam[0-9]{1,2}_)?",
        counter in "(_[0-9]{1,3})?",
        twice: bool,
    ) {
        let time = Timestamp::from_second(second).unwrap();
        let stamp = time.strftime(&format!("{date}{join}{clock}")).to_string();
        let name = format!("{camera}{}{counter}.mp4", vec![stamp; 1 + usize::from(twice)].join("_"));
        match start(&name, "UTC", None) {
            Ok(found) => prop_assert_eq!(found, time.to_string(), "{}", name),
            Err(error) => prop_assert!(!date.starts_with("%Y"), "{}", error),
        }
    }
}
