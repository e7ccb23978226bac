"""A real daemon in a folder of its own, and what Linux says that a process uses."""

import json
import os
import socket
import subprocess
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

PATIENCE_S = 120


@contextmanager
def running(command: list[str | Path], log: Path) -> Iterator[int]:
    """Gives the process's id."""
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process.pid
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} ended early: {log.read_text()}")
        finally:
            process.terminate()


@contextmanager
def serving(momentd: Path, folder: Path, cameras: str) -> Iterator[int]:
    """Starts the daemon with `folder`/momentd.toml, and waits until a camera streams, if it has any."""
    with socket.create_server(("127.0.0.1", 0)) as mqtt, socket.create_server(("127.0.0.1", 0)) as http:
        listen = "".join(
            f"{name}.listen = '127.0.0.1:{probe.getsockname()[1]}'\n"
            for name, probe in (("mqtt", mqtt), ("http", http))
        )
    config, log = folder / "momentd.toml", folder / "log"
    config.write_text(f"device = 'bench'\ndata_dir = 'data'\n{listen}{cameras}")
    with running([momentd, "serve", "--config", config], log) as pid:
        deadline = time.monotonic() + PATIENCE_S
        wanted = ["connected to the broker", *(["streaming"] if "cameras" in cameras else [])]
        while not all(words in log.read_text() for words in wanted):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the daemon did not start: {log.read_text()}")
            time.sleep(0.1)
        yield pid


def status(config: Path) -> dict[str, Any]:
    address = tomllib.loads(config.read_text())["http"]["listen"]
    with build_opener(ProxyHandler({})).open(f"http://{address}/api/status") as reply:
        return json.load(reply)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def anonymous_mb(pid: int) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) * 1024 / 1e6
