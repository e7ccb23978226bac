"""A real daemon in a folder of its own, and what Linux says that a process uses."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

PATIENCE_S = 120


@dataclass(frozen=True)
class Daemon:
    momentd: Path
    config: Path
    log: Path
    pid: int
    http_port: int

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        command: list[str | Path] = [self.momentd, *arguments, "--json", "--config", self.config]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    def call(self, *arguments: str) -> dict[str, Any]:
        return reply(self.start(*arguments))

    def add(self, name: str, video: Path, realtime: bool) -> None:
        source = f"source = {json.dumps(str(video.resolve()))}, realtime = {json.dumps(realtime)}"
        with self.config.open("a") as file:
            file.write(f"cameras.{name} = {{ {source} }}\n")
        os.kill(self.pid, signal.SIGHUP)

    def finished(self, name: str) -> bool:
        return f"finished camera={name}" in self.log.read_text()

    def wait_for_end(self, name: str) -> None:
        while not self.finished(name):
            time.sleep(0.2)

    def status(self) -> dict[str, Any]:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.http_port}/api/status") as body:
            return json.load(body)


def reply(command: subprocess.Popen[bytes]) -> dict[str, Any]:
    """What a started command prints. An error is raised, so that it is never timed as an answer."""
    printed: dict[str, Any] = json.loads(command.communicate()[0])
    if error := printed.get("error") or printed.get("caption_error"):
        raise RuntimeError(error["message"])
    return printed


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
def serving(momentd: Path, folder: Path, cameras: str) -> Iterator[Daemon]:
    """Starts the daemon with `folder`/momentd.toml, and waits until a camera streams, if it has any."""
    with socket.create_server(("127.0.0.1", 0)) as mqtt, socket.create_server(("127.0.0.1", 0)) as http:
        mqtt_port, http_port = mqtt.getsockname()[1], http.getsockname()[1]
    listen = f"mqtt.listen = '127.0.0.1:{mqtt_port}'\nhttp.listen = '127.0.0.1:{http_port}'\n"
    config, log = folder / "momentd.toml", folder / "log"
    config.write_text(f"device = 'bench'\ndata_dir = 'data'\n{listen}{cameras}")
    with running([momentd, "serve", "--config", config], log) as pid:
        deadline = time.monotonic() + PATIENCE_S
        wanted = ["connected to the broker", *(["streaming"] if "cameras" in cameras else [])]
        while not all(words in log.read_text() for words in wanted):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the daemon did not start: {log.read_text()}")
            time.sleep(0.1)
        yield Daemon(momentd, config, log, pid, http_port)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def anonymous_mb(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) * 1024 / 1e6
