"""Imported recordings keep their own video, which FFmpeg reads back from clips and exports."""

import hashlib
import io
import json
import shutil
import struct
import subprocess
import zipfile
from contextlib import ExitStack

import av
import numpy as np
import pytest
from rig import ROOT
from video_site import RATE, SIZE, START, VideoSite, film, frames, loud_seconds, numbers, seconds, span

MOVING = (SIZE, range(60))
FILMS = {
    "b-frames.mp4": ("h264", MOVING),
    "open-groups.mp4": ("h265", MOVING),
    "no-timestamps.avi": ("h264", MOVING),
    "bare.h264": ("h264", MOVING),
    "resized.ts": ("h264", (SIZE, range(30)), ((480, 270), range(30, 60))),
}
# It moves for its first 2 s and from 30 s to 32 s, and lasts 50 s.
QUIET = (SIZE, [*range(20), *[19] * 280, *range(300, 320), *[319] * 180])


def camera_of(name):
    return name.split(".")[0]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    settings = """[cameras.all]
source = "quiet.mp4"
video = "all"
[cameras.none]
source = "b-frames.mp4"
video = "none"
[cameras.private]
source = "b-frames.mp4"
retention.pictures = "0s"
"""
    with ExitStack() as stack:
        site = VideoSite(folder, stack, settings)
        for name, (codec, *parts) in (*FILMS.items(), ("quiet.mp4", ("h264", QUIET))):
            film(folder / name, codec, *parts, sound=name == "b-frames.mp4")
            site.momentd("import", name, "--camera", camera_of(name), "--start", START)
        site.serve()
        for name in ("all", "none", "private"):
            site.wait_for_camera(name, lambda camera: camera["state"] == "finished")
        yield site


def clip(site, camera, times, more=""):
    reply = site.post("evidence", {"camera": camera, **times})
    return reply, io.BytesIO(site.http.get(reply["clip_url"] + more).content)


def gaps(listed):
    return [(gap["kind"], gap.get("reason"), seconds(gap["start"]), seconds(gap["end"])) for gap in listed]


@pytest.mark.parametrize("name", FILMS)
def test_an_export_has_the_very_frames_of_the_recording_at_their_times(site, name):
    folder, manifest = site.export(camera_of(name), span(1.5, 5), f"case-{name}")
    exported, original = frames(folder / "clip.mp4"), frames(site.folder / name)[15:50]
    assert [round(time * RATE, 1) for time, _ in exported] == list(range(35))
    assert all(
        np.array_equal(ours, theirs) for (_, ours), (_, theirs) in zip(exported, original, strict=True)
    )
    assert (manifest["clip"]["source"], manifest["video_gaps"], manifest["times_from"]) == (
        "video",
        [],
        ["import"],
    )
    sha256 = hashlib.sha256((site.folder / name).read_bytes()).hexdigest()
    assert [(source["file"], source["sha256"]) for source in manifest["sources"]] == [(name, sha256)]
    assert loud_seconds(folder / "clip.mp4") is None


def test_sound_is_kept_only_if_it_is_asked_for_and_stays_with_the_picture(site):
    site.momentd("import", "b-frames.mp4", "--camera", "heard", "--start", START, "--sound")
    folder, _ = site.export("heard", span(1, 5), "heard")
    assert loud_seconds(folder / "clip.mp4") == pytest.approx((1, 2), abs=0.15)


def test_a_recording_that_is_turned_plays_upright(site):
    mp4 = bytearray((site.folder / "b-frames.mp4").read_bytes())
    struct.pack_into(">5i", mp4, mp4.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
    (site.folder / "turned.mp4").write_bytes(mp4)
    site.momentd("import", "turned.mp4", "--camera", "turned", "--start", START)
    folder, _ = site.export("turned", span(0, 2), "turned")
    turns = [
        next(av.open(str(file)).decode(video=0)).rotation
        for file in (folder / "clip.mp4", site.folder / "turned.mp4")
    ]
    assert turns == [-90, -90]


def test_video_is_kept_around_activity_unless_a_camera_keeps_all_or_none(site):
    reply, mp4 = clip(site, "quiet", span(0, 50))
    (_, _, paused, resumed), (_, _, stopped, end) = found = gaps(reply["clip"]["gaps"])
    assert {gap[:2] for gap in found} == {("still", None)}
    # A small change may reach the encoder 4 s late, which is activity too, and key frames are 1 s apart.
    assert (
        7 <= paused <= 12
        and 23 <= resumed <= 25
        and 37 <= stopped <= 42
        and end == seconds(reply["clip_end"]) == 50
    )
    shown = numbers(mp4)
    assert all(number == QUIET[1][round(time * RATE)] for time, number in shown)
    assert len(shown) == round((paused + stopped - resumed) * RATE)

    # A range that begins in the quiet has the scene from its first instant.
    assert numbers(clip(site, "quiet", span(15, 31))[1])[0] == (0, 19)
    assert clip(site, "quiet", span(13, 21))[0]["clip"]["source"] == "pictures"
    assert len(frames(clip(site, "all", span(0, 50, site.coverage("all")[0]["start"]))[1])) >= 499
    assert (
        clip(site, "none", span(0, 5, site.coverage("none")[0]["start"]))[0]["clip"]["source"] == "pictures"
    )
    assert not any((site.folder / "data/rings" / name / "video").exists() for name in ("none", "private"))


def test_a_clip_of_pictures_says_so_and_when_each_was_taken(site):
    folder, manifest = site.export("quiet", span(13, 21), "pictures")
    assert manifest["clip"]["source"] == "pictures" and gaps(manifest["video_gaps"]) == [
        ("pictures_only", None, 13, 21)
    ]
    assert [seconds(frame["taken"]) for frame in manifest["frames"]] == [pytest.approx(4, abs=2.3)]
    [stored] = (grey for _, grey in frames(folder / "frames/00001.jpg"))
    changed = abs(frames(folder / "clip.mp4")[0][1].astype(int) - stored) > 60
    assert changed[-18:].sum() > 1000 and not changed[:-18].any()


def test_h265_is_made_h264_unless_the_player_can_take_it(site):
    def codec(mp4):
        return av.open(io.BytesIO(mp4.getvalue())).streams.video[0].codec_context.name

    reply, made = clip(site, "open-groups", span(1.5, 4.5))
    assert codec(made) == "h264" and reply["clip"]["codec"].startswith("hvc1.1.")
    assert numbers(made) == [(index / RATE, 15 + index) for index in range(30)]
    assert codec(clip(site, "open-groups", span(1.5, 5), "&as=original")[1]) == "hevc"
    inline = site.post("evidence", {"camera": "open-groups", **span(1.5, 5), "kind": "clip"})
    assert inline["clip"]["source"] == "pictures"


@pytest.mark.parametrize("name", ["b-frames.mp4", "open-groups.mp4"])
def test_erased_video_is_black_and_gone_and_a_hold_keeps_what_it_needs(site, name):
    camera = f"erased-{camera_of(name)}"
    site.momentd("import", name, "--camera", camera, "--start", START)
    [data] = (site.folder / "data/imports" / camera).glob("*/whole/video/*.video")
    with av.open(str(site.folder / name)) as container:
        [doomed] = (
            bytes(one)[4:]
            for one in container.demux(video=0)
            if one.size and one.pts * one.time_base * RATE == 20
        )
    assert doomed in data.read_bytes()

    erase = {"cameras": [camera], **span(1.25, 3.25)}
    site.post("hold/after/set", {"cameras": [camera], **span(3.3, 6)})
    assert site.post("erase", erase)["error"]["code"] == "held" and doomed in data.read_bytes()
    site.post("hold/after/set")
    assert site.post("erase", erase)["status"] == "ok" and doomed not in data.read_bytes()

    folder, manifest = site.export(camera, span(0, 6), camera)
    shown = numbers(folder / "clip.mp4")
    assert all(number == round(time * RATE) for time, number in shown if number is not None)
    assert {*range(10), *range(40, 60)} <= {number for _, number in shown}
    assert [number for time, number in shown if 1 < time < 4 and number not in (11, 12)] == [None]
    assert ("missing", "erased", 1.25, 3.25) in gaps(manifest["video_gaps"])


def test_damaged_video_is_left_out_of_an_export_and_listed(site):
    site.momentd("import", "b-frames.mp4", "--camera", "damaged", "--start", START)
    [data] = (site.folder / "data/imports/damaged").glob("*/whole/video/*.video")
    stored = bytearray(data.read_bytes())
    stored[len(stored) // 3 : len(stored) * 2 // 3] = bytes(len(stored) * 2 // 3 - len(stored) // 3)
    data.write_bytes(stored)
    folder, manifest = site.export("damaged", span(0, 6), "damaged")
    shown = numbers(folder / "clip.mp4")
    assert [gap["kind"] for gap in manifest["video_gaps"]] == ["pictures_only"]
    assert 30 < len(shown) < 45 and all(number in (None, round(time * RATE)) for time, number in shown)


def test_verify_fails_on_one_changed_byte_of_any_file_and_on_another_key(site, tmp_path):
    folder, manifest = site.export("b-frames", span(0, 1), "signed")
    assert manifest["public_key"] == site.status()["export_key"] and manifest["exported_by"].startswith(
        "account "
    )
    assert site.momentd("verify", folder)["key_checked"]
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)
    subprocess.run(
        ["minisign", "-Vqm", "manifest.json", "-P", manifest["public_key"]], cwd=folder, check=True
    )
    for file in (path for path in folder.rglob("*") if path.is_file()):
        whole = file.read_bytes()
        for at in (0, 25, len(whole) // 2, len(whole) - 1):
            file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
            code, said = site.run("verify", folder)
            assert (code, said["status"], said["manifest"]) == (1, "failed", None), (file, at)
        file.write_bytes(whole)
    (folder / "frames/00001.jpg").rename(folder / "notes.jpg")
    code, said = site.run("verify", folder)
    assert (code, said["faults"], said["other_files"]) == (1, ["frames/00001.jpg is missing"], ["notes.jpg"])

    # Another device of the same name signs the same footage, with no daemon running.
    with ExitStack() as stack:
        other = VideoSite(tmp_path, stack)
        other.momentd("import", site.folder / "b-frames.mp4", "--camera", "b-frames", "--start", START)
        forged, _ = other.export("b-frames", span(0, 1), "forged")
        assert other.run("verify", forged)[0] == 0
        assert (
            other.run("verify", forged, "--key", folder / "device.pub")[0]
            == site.run("verify", forged)[0]
            == 1
        )


def test_an_export_of_the_first_release_is_checked_and_is_not_passed_off_as_signed(site):
    old = shutil.copytree(ROOT / "tests/data/export-1", site.folder / "old")
    code, said = site.run("verify", old)
    assert code == 1 and ["not signed" in fault for fault in said["faults"]] == [True]
    (old / "clip.mp4").write_bytes(b"")
    assert "clip.mp4 has been changed" in site.run("verify", old)[1]["faults"]


def test_a_link_gives_the_export_as_a_zip_file(site):
    reply = site.post("export", {"camera": "b-frames", **span(0, 3)})
    (site.folder / "case.zip").write_bytes(site.http.get(reply["export_url"]).content)
    assert site.momentd("verify", "case.zip", "--key", reply["public_key"])["key_checked"]
    with zipfile.ZipFile(site.folder / "case.zip") as archive:
        assert archive.testzip() is None and len(numbers(io.BytesIO(archive.read("clip.mp4")))) == 30
        assert json.loads(archive.read("manifest.json"))["exported_by"].startswith("account ")
    assert site.http.get(reply["export_url"].replace("by=", "by=61")).status_code == 403
    for times, code in ((span(0, 3700), "invalid_request"), (span(100, 200), "no_pictures")):
        assert site.post("export", {"camera": "b-frames", **times})["error"]["code"] == code
