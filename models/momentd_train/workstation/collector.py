"""Mirrors one device's samples in the work folder."""

import logging
import math
import re
import shutil
import time
from pathlib import Path

from momentd_train import files, parsing
from momentd_train.workstation import messages
from momentd_train.workstation.broker import Broker
from momentd_train.workstation.work import Work

log = logging.getLogger(__name__)
SAMPLE = "sample.json"
ASK_AGAIN_S = 60


class Collector:
    """Lasts for one connection."""

    def __init__(self, name: str, work: Work, broker: Broker) -> None:
        self.name, self.work, self.broker = name, work, broker
        self.folder = work.samples(name)
        self.have = {path.parent.name for path in self.folder.glob(f"*/{SAMPLE}")}
        self.refused = work.device(name).refused
        self.fault: str | None = None  # why the latest request cannot be read
        self._asked_at = -math.inf

    @property
    def request(self) -> messages.Request:
        return self.work.device(self.name).request or messages.Request(format=1, id=None, kept=[])

    def missing(self) -> set[str]:
        """The samples that the request waits for."""
        return (set(self.request.samples) & set(self.request.kept)) - self.have - self.refused.keys()

    def trainable(self) -> dict[str, Path]:
        names = sorted(self.have.intersection(self.request.samples, self.request.kept))
        return {f"{self.name}/{name}": self.folder / name / SAMPLE for name in names}

    def take_request(self, payload: bytes) -> bool:
        """Says whether it deleted samples."""
        try:
            request = parsing.parse(messages.Request, payload)
        except ValueError as error:
            self.fault = f"the request cannot be read: {error}"
            return False
        self.fault = None
        kept = set(request.kept)
        if request != self.request:
            for name in self.refused.keys() - kept:
                del self.refused[name]
            self.work.device(self.name).request = request
            self.work.save()
            self._asked_at = -math.inf
        gone = [folder for folder in self.folder.glob("*/") if folder.name not in kept]
        for folder in gone:
            (folder / SAMPLE).unlink(missing_ok=True)
            shutil.rmtree(folder)
        self.have &= kept
        return bool(gone)

    def take_sample(self, name: str, payload: bytes) -> None:
        # Only an id from a checked request gets into a path. A sample that is ahead of its request is asked
        # for again.
        if name in self.have or name not in self.request.kept:
            return
        try:
            sample = parsing.parse(messages.DeviceSample, payload)
            if sample.id != name:
                raise ValueError("its id is not its topic's")
        except ValueError as error:
            if self.refused.get(name) != str(error):
                log.warning("%s: sample %s is refused: %s", self.name, name, error)
                self.refused[name] = str(error)
                self.work.save()
            return
        # Pictures are fetched a sample at a time, as all of them at once would overflow a broker's queue.
        for row, picture in self.broker.fetch(f"{self.name}/refresh/picture/{name}").items():
            is_jpeg = picture.startswith(b"\xff\xd8") and len(picture) <= parsing.MAX_PAYLOAD
            if is_jpeg and re.fullmatch("[0-9]{1,3}", row) and int(row) < len(sample.scales):
                files.write(self.folder / name / f"{int(row)}.jpg", picture)
            else:
                log.warning("%s: picture %.20r of sample %s is refused", self.name, row, name)
        files.write(self.folder / name / SAMPLE, payload)
        self.have.add(name)
        self.refused.pop(name, None)

    def ask(self) -> None:
        """Subscribing again brings any retained sample that was passed over or dropped."""
        if time.monotonic() > self._asked_at + ASK_AGAIN_S and not self.have.issuperset(self.request.kept):
            self.broker.subscribe([f"{self.name}/refresh/sample/+"])
            self._asked_at = time.monotonic()
