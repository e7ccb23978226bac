"""A second device, which tests may hang, stop and erase, and whose camera is live."""

import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from rig import Daemon, free_port, wait_until_listening

IMPORTED_AT = "2024-03-01T16:30:00Z"


@contextmanager
def hung(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class Camera:
    def __init__(self, video, stack):
        self.video, self.port, self.process = video, free_port(), None
        stack.callback(self.unplug)

    def plug_in(self, is_covered=False):
        script = Path(__file__).with_name("rtsp_camera.py")
        video = [] if is_covered else [self.video]
        self.process = subprocess.Popen(["/usr/bin/python3", "-I", script, str(self.port), *video])
        wait_until_listening(self.process, self.port)

    def unplug(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class LiveSite(Daemon):
    """`gate` is live, `lawn` is a file, and `old-recorder` has only an import, of years ago."""

    states = (("gate", "streaming"), ("lawn", "finished"))
    caption_timeout = "2s"

    def __init__(self, folder, broker, stack):
        super().__init__(folder, broker, stack)
        self.gate = Camera(folder / "ball.mov", stack)
        self.gate.plug_in()
        self.cameras = f"""[cameras.gate]
source = "rtsp://127.0.0.1:{self.gate.port}/stream"
stall_timeout = "3s"
[cameras.lawn]
source = "balls.mov"
"""
        self.momentd("import", "ball.mov", "--camera", "old-recorder", "--start", IMPORTED_AT)
