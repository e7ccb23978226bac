"""The daemon's anonymous memory with four busy 1080p cameras, full rings, and questions about all of it."""

import json
import statistics
import struct
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

import daemon
import numpy as np

BUNDLE = Path(__file__).parents[1] / "models/default"
CAMERAS, HOURS, TICKS, TICK_NS = "abcd", 14 * 24, 7200, 500_000_000
SECONDS = 180
SOURCE = (
    "videotestsrc is-live=true pattern=ball ! video/x-raw,format=I420,width=1920,height=1080,framerate=2/1"
)
QUERIES = ("a red ball", "a dog", "a house", "a person")
RECORD = np.dtype(
    {
        "names": ["start", "end", "row", "scale", "row_checksum", "kind", "checksum"],
        "formats": ["<i8", "<i8", "<u4", "<f4", "<u4", "u1", "<u4"],
        "offsets": [0, 8, 16, 20, 24, 40, 60],
    }
)


def _header() -> bytes:
    encoder = json.loads((BUNDLE / "manifest.json").read_text())["encoder"]
    header = {
        "camera": "a",
        "encoder": f"sha256:{encoder['weights']['sha256']}",
        "preprocessing": "{resize}-{size}/{mean}/{std}".format(**encoder["image"]),
        "dimensions": encoder["dimensions"],
        "timebase": {"kind": "boot", "boot": 0},
        "capacity": TICKS,
        "salt": 0,
    }
    copy = (b"MOMENTD\0" + struct.pack("<I", 1) + json.dumps(header).encode()).ljust(2044)
    return 2 * (copy + struct.pack("<I", zlib.crc32(copy)))


def _fill(rings: Path) -> None:
    """Writes 14 days with every tick encoded (docs/reference/storage.md). The cameras share the files."""
    pictures = np.array(json.loads((BUNDLE / "reference.json").read_text())["pictures"])
    embeddings = pictures[(np.arange(TICKS) // 10 == 50).astype(int)]
    embeddings += np.random.default_rng(0).normal(0, 0.002, embeddings.shape)
    ticks = np.zeros(TICKS, RECORD)
    ticks["row"], ticks["kind"], ticks["scale"] = np.arange(TICKS), 1, np.abs(embeddings).max(1) / 127
    rows = (embeddings / ticks["scale"][:, None]).round().astype(np.int8)
    ticks["row_checksum"] = [zlib.crc32(row.tobytes()) for row in rows]
    for camera in CAMERAS:
        (rings / camera).mkdir(parents=True)
    for hour in range(HOURS):
        ticks["start"] = (hour * TICKS + np.arange(TICKS)) * TICK_NS
        ticks["end"] = ticks["start"] + TICK_NS
        raw = ticks.tobytes()
        ticks["checksum"] = [zlib.crc32(raw[64 * i : 64 * i + 60], i) for i in range(TICKS)]
        first, *others = (rings / camera / f"{hour:012}.index" for camera in CAMERAS)
        first.write_bytes(_header() + ticks.tobytes() + rows.tobytes())
        for other in others:
            other.hardlink_to(first)


def measure(momentd: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _fill(folder / "data/rings")
        cameras = "".join(f"cameras.{camera}.pipeline = '{SOURCE}'\n" for camera in CAMERAS)
        # The footage would otherwise expire by as much as this machine's uptime.
        cameras += "retention.index = '9999d'\n"
        peak = 0.0
        between: list[float] = []
        took: list[float] = []
        with daemon.serving(momentd, folder, cameras) as site:
            end = time.monotonic() + SECONDS
            while time.monotonic() < end:
                query = QUERIES[len(took) % len(QUERIES)]
                ask: list[str | Path] = [momentd, "ask", query, "--json", "--timeout=5m"]
                with (folder / "answer").open("w") as file:
                    asking = subprocess.Popen([*ask, "--config", site.config], stdout=file)
                    while asking.poll() is None:
                        peak = max(peak, daemon.anonymous_mb(site.pid))
                        time.sleep(0.02)
                answer = json.loads((folder / "answer").read_text())
                searched = sum(
                    (np.datetime64(part["end"][:-1]) - np.datetime64(part["start"][:-1]))
                    / np.timedelta64(1, "h")
                    for part in answer["coverage"]
                )
                if searched < 0.99 * HOURS * len(CAMERAS):
                    raise RuntimeError(f"only {searched} hours were searched: {answer.get('error')}")
                took.append(answer["took_ms"])
                time.sleep(2)
                between.append(daemon.anonymous_mb(site.pid))
    third = max(1, len(between) // 3)
    middle, last = statistics.median(between[third : 2 * third]), statistics.median(between[-third:])
    return {
        "memory_peak_mb": peak,
        "memory_between_queries_mb": last,
        "memory_growth_mb": last - middle,
        "query_56_camera_days_s": statistics.median(took) / 1000,
    }
