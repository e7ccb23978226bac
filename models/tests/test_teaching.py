"""Teaches a site's word through Mosquitto, the daemon and `momentd-train refresh`. `-s` prints the scores."""

import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from conftest import MOMENTD, wait_for, write_video
from PIL import Image, ImageDraw, ImageOps

# What this site calls its purple trolley.
WORD = "a kestrel"
LOOKALIKE = "an orange trolley"
GENERAL = ("a red ball", "a green tree", "a blue car", "a yellow star")
SIZE, FPS = (320, 240), 2
TOPIC = "momentd/depot"
TRAINER = Path(sys.executable).with_name("momentd-train")


class Visit(NamedTuple):
    thing: str
    start: float
    end: float


def sprite(thing):
    image = Image.new("RGBA", (100, 100))
    draw = ImageDraw.Draw(image)
    wheels = (18, 62)
    match thing:
        case "a red ball":
            draw.ellipse((10, 10, 90, 90), "red")
        case "a green tree":
            draw.rectangle((43, 70, 57, 99), "saddlebrown")
            for top in (0, 15, 30):
                draw.polygon([(50, top), (25 - top // 2, top + 45), (75 + top // 2, top + 45)], "green")
        case "a yellow star":
            turns, reach = np.arange(10) * np.pi / 5, np.tile([50, 20], 5)
            draw.polygon(
                list(zip(50 + reach * np.sin(turns), 52 - reach * np.cos(turns), strict=True)), "gold"
            )
        case "a blue car":
            draw.polygon([(20, 60), (32, 38), (68, 38), (82, 60)], "lightblue", "blue", 4)
            draw.rounded_rectangle((0, 58, 99, 85), 8, "blue")
        case _:
            colour = "purple" if thing == WORD else "darkorange"
            draw.line([(0, 10), (12, 10), (12, 78), (95, 78)], "black", 4)
            draw.rectangle((18, 30, 92, 75), colour)
    if thing not in ("a red ball", "a green tree", "a yellow star"):
        for left in wheels:
            draw.ellipse((left, 76, left + 20, 96), "black")
    return image


def room():
    image = Image.new("RGBA", SIZE, "gainsboro")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 150, *SIZE), "darkgray")
    draw.rectangle((230, 50, 290, 150), "slategray", "dimgray", 3)
    return image


def film(path, things):
    """Each thing visits an empty room in turn, in two poses that no other visit has."""
    rng, frames, visits = np.random.default_rng(0), [], []
    for thing in things:
        frames += [room()] * rng.integers(16, 36)
        start = len(frames)
        for _ in range(2):
            side = rng.integers(110, 160)
            pose = sprite(thing).resize((side, side)).rotate(rng.uniform(-8, 8), Image.Resampling.BILINEAR)
            scene = room()
            place = rng.integers(SIZE[0] - side), rng.integers(200, SIZE[1]) - side
            scene.alpha_composite(ImageOps.mirror(pose) if rng.random() < 0.5 else pose, place)
            frames += [scene] * rng.integers(4, 10)
        visits.append(Visit(thing, start / FPS, len(frames) / FPS))
    write_video(path, [frame.convert("RGB") for frame in frames + [room()] * 30], FPS)
    return visits


def iou(moment, visit):
    starts, ends = (moment["start_s"], visit.start), (moment["end_s"], visit.end)
    return max(0, min(ends) - max(starts)) / (max(ends) - min(starts))


class Site:
    """One device and its workstation, paired as docs/fleet/workstation.md says."""

    def __init__(self, folder, broker, spawn):
        self.folder, self.broker, self.spawn = folder, broker, spawn
        (folder / "momentd.toml").write_text(
            f"device = 'depot'\ndata_dir = 'data'\ncache_dir = 'cache'\n[mqtt]\nurl = '{broker.url}'\n"
            "[http]\nlisten = '127.0.0.1:0'\n"
            "[cameras.dock]\nsource = 'dock.mov'\n[refresh]\nenabled = true\n"
            "[keys.workstation]\npublic_key_file = 'workstation.key.pub'\nscope = 'site'\n"
        )
        (folder / "workstation.toml").write_text(f"[mqtt]\nurl = '{broker.url}'\n")
        self.run(
            MOMENTD, "fleet", "keys", "generate", "workstation.key", "--config=workstation.toml", "--json"
        )

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        assert done.returncode in (0, 1), done.stdout  # 1 is "no match"
        return json.loads(done.stdout)

    def momentd(self, *arguments):
        return self.run(MOMENTD, *map(str, arguments), "--config=momentd.toml", "--json")

    def refresh(self):
        flags = ["--config=workstation.toml", "--devices=depot", "--key=workstation.key"]
        return self.run(TRAINER, "refresh", *flags)

    def status(self, wanted):
        def probe():
            assert self.daemon.poll() is None, "the daemon has ended"
            body = self.broker.latest.get(f"{TOPIC}/status")
            return body and wanted(json.loads(body))

        wait_for(probe)

    def switch_on(self):
        self.broker.latest.pop(f"{TOPIC}/status", None)
        self.daemon = self.spawn(MOMENTD, "serve", "--config=momentd.toml", cwd=self.folder)
        self.status(lambda status: status["cameras"]["dock"]["state"] == "finished")
        self.origin = datetime.fromisoformat(self.ask(WORD)["coverage"][0]["start"])

    def switch_off(self):
        self.daemon.terminate()
        assert self.daemon.wait() == 0
        self.broker.sync()

    def time(self, seconds):
        return (self.origin + timedelta(seconds=seconds)).isoformat()

    def ask(self, text, *flags):
        return self.momentd("ask", text, "--timeout=10m", *flags)

    def mark(self, answer, verdict, visit):
        times = f"--start={self.time(visit.start)}", f"--end={self.time(visit.end)}"
        assert self.momentd("feedback", answer["answer_id"], verdict, *times)["stored"]

    def miou(self, visits, things):
        """As in `momentd eval`, of the best candidate. Each visit's neighbours are in range too."""
        scores = []
        for before, visit, after in zip(visits, visits[1:], visits[2:], strict=False):
            if visit.thing in things:
                span = f"--since={self.time(before.start - 4)}", f"--until={self.time(after.end + 4)}"
                moments = self.ask(visit.thing, *span, "--min-confidence=0")["moments"]
                scores.append(iou(moments[0], visit) if moments else 0)
        return 100 * sum(scores) / len(scores)


@pytest.fixture
def site(tmp_path, broker, spawn):
    return Site(tmp_path, broker, spawn)


@pytest.mark.slow
def test_a_word_is_taught_while_device_and_workstation_take_turns(site, broker):
    others = (LOOKALIKE, *GENERAL)
    earlier = [thing for other in (*others, *others[:3]) for thing in (WORD, other)]
    later = [thing for other in (*GENERAL, LOOKALIKE) for thing in (other, WORD)]
    # The ball keeps the last sample's margin out of the later footage.
    visits = film(site.folder / "dock.mov", [*earlier, "a red ball", LOOKALIKE, *later, "a blue car"])
    earlier, later = visits[: len(earlier)], visits[len(earlier) + 1 :]

    site.switch_on()
    before = site.miou(later, [WORD]), site.miou(later, GENERAL)
    answer = site.ask(WORD, f"--until={site.time(earlier[-1].end)}")
    for visit in earlier:
        if visit.thing in (WORD, LOOKALIKE):
            site.mark(answer, "missed" if visit.thing == WORD else "absent", visit)
    samples = site.momentd("samples", "list")["samples"]
    assert sum(topic == f"{TOPIC}/feedback" for topic, _ in broker.heard) == len(samples) == 10
    assert all(sample["pictures"] for sample in samples)
    last = max(datetime.fromisoformat(sample["end"]) for sample in samples)
    assert last < datetime.fromisoformat(site.time(later[0].start - 4))
    request = broker.wait(f"{TOPIC}/refresh/request", lambda request: request["id"])
    wait_for(lambda: len(broker.under(f"{TOPIC}/refresh/sample/")) == len(samples))
    site.switch_off()

    (report,) = site.refresh()["reports"]
    assert report["promoted"], report
    assert (report["requests"], report["samples"], report["left_out"]) == ({"depot": request["id"]}, 10, {})

    site.switch_on()
    state = broker.wait(
        f"{TOPIC}/model/state",
        lambda state: state["site"]["active"] or state["site"]["error"] or state["site"].get("refused"),
    )
    assert state["site"]["active"] == report["bundle"], state
    site.status(lambda status: status.get("adapter") == report["bundle"]["name"])
    after = site.miou(later, [WORD]), site.miou(later, GENERAL)
    found = site.ask(WORD, f"--since={site.time(later[0].start - 4)}")["moments"]
    right = [any(iou(moment, visit) >= 0.5 for visit in later if visit.thing == WORD) for moment in found]
    print(
        f"\nmIoU of the word: {before[0]:.1f} to {after[0]:.1f}; general: {before[1]:.1f} to {after[1]:.1f}"
    )
    print(f"{sum(right)} of {len(right)} moments are right. {report['reason']}")
    assert after[0] >= before[0] + 20
    assert before[1] >= 50, "there must be something to lose"
    assert after[1] >= before[1] - 1
    assert sum(right) >= 4 and right.count(False) <= 1

    wait_for(lambda: not broker.under(f"{TOPIC}/refresh/sample/"))
    assert all(sample["delivered"] for sample in site.momentd("samples", "list")["samples"])
    for topic, payload in broker.heard:
        assert not payload or "/picture/" not in topic
        # How a JPEG starts, raw and in base64
        assert b"\xff\xd8\xff\xe0\x00\x10JFIF" not in payload and b"/9j/4AAQ" not in payload, topic
