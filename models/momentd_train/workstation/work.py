"""The work folder: its lock, its ledger, and where things lie in it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from momentd_train import bundles, files, parsing
from momentd_train.bundles import Bundle, Named
from momentd_train.workstation import messages


class Answer(BaseModel):
    request: str | None
    phase: str
    message: str


class Push(BaseModel):
    """The latest order for a device."""

    payload: str
    generation: int
    base: str
    bundle: Named
    archive: str
    sent: bool = False


class Device(BaseModel):
    # The device's own messages are kept too, as the broker may lose them while it is away.
    request: messages.Request | None = None
    model: messages.ModelState | None = None
    refused: dict[str, str] = {}  # why, by sample
    answer: Answer | None = None
    push: Push | None = None
    chunks: dict[str, int] = {}  # how many of each archive may be on the broker


class Ledger(BaseModel):
    """One file for the whole site, so that a promotion reaches every device's entry or none."""

    format: Literal[1] = 1  # of the whole work folder
    devices: dict[str, Device] = {}


class Work:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.ledger = Ledger()
        self._path = self.folder / "ledger.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / "refresh.lock").acquire(blocking=False)
        except Timeout:
            raise ValueError(f"another refresh is running in {self.folder}") from None
        with lock:
            if not self._path.exists():
                self.save()
            self.load()
            yield

    def load(self) -> None:
        try:
            self.ledger = Ledger.model_validate_json(self._path.read_bytes())
        except ValidationError as error:
            raise ValueError(f"cannot read {self._path}: {parsing.cause(error)}") from None

    def save(self) -> None:
        files.write(self._path, self.ledger.model_dump_json().encode())

    def device(self, name: str) -> Device:
        return self.ledger.devices.setdefault(name, Device())

    def samples(self, device: str) -> Path:
        return self.folder / "samples" / device

    def archive(self, digest: str) -> Path:
        return self.folder / "archives" / f"{digest}.zip"

    def report(self, name: str) -> Path:
        return self.folder / "reports" / f"{name}.json"

    def job(self, name: str) -> Path:
        return self.folder / "jobs" / name

    def clear_jobs(self, but: str = "") -> None:
        for folder in self.folder.glob("jobs/*"):
            if folder.name != but:
                # Without its report, what is left of a job is not taken for a finished one.
                (folder / "report.json").unlink(missing_ok=True)
                shutil.rmtree(folder)

    def clear_archives(self) -> None:
        ordered = {device.push.archive for device in self.ledger.devices.values() if device.push}
        for path in self.folder.glob("archives/*.zip"):
            if path.stem not in ordered:
                path.unlink()

    def keep(self, folder: Path) -> Bundle:
        """Files a promoted bundle under its id."""
        bundle = bundles.read(folder, "site")
        bundle.copy(kept := self.folder / "bundles" / bundle.named.id)
        return bundles.read(kept, "site")

    def kept(self, named: Named) -> Bundle | None:
        folder = self.folder / "bundles" / named.id
        return bundles.read(folder, "site") if (folder / bundles.MANIFEST).exists() else None
