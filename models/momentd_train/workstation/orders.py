"""Keeps one device's order, and the chunks that it needs, on the broker."""

import json
import logging
import time

from momentd_train import files, parsing
from momentd_train.bundles import Bundle, Named
from momentd_train.signing import CHUNK, Signer
from momentd_train.workstation import messages
from momentd_train.workstation.broker import Broker
from momentd_train.workstation.work import Device, Push, Work

log = logging.getLogger(__name__)
UNDER_WAY = ("downloading", "checking", "retrying")


def _generation(order: bytes) -> int:
    try:
        return int(json.loads(json.loads(order)["order"])["generation"])
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        return 0


class OrderPublisher:
    """Lasts for one connection."""

    def __init__(self, name: str, work: Work, broker: Broker) -> None:
        self.name, self.work, self.broker = name, work, broker
        self._retained = 0  # the generation of the order on the broker, whoever signed it
        self._published: int | None = None

    @property
    def _device(self) -> Device:
        return self.work.device(self.name)

    @property
    def _site(self) -> messages.Slot:
        return self._device.model.site if self._device.model else messages.Slot()

    def take_order(self, payload: bytes) -> None:
        self._retained = _generation(payload)

    def take_state(self, payload: bytes) -> None:
        try:
            model = parsing.parse(messages.ModelState, payload)
        except ValueError as error:
            log.warning("%s: model/state cannot be read: %s", self.name, error)
            return
        if model != self._device.model:
            self._device.model = model
            self.work.save()
            if trouble := model.site.error or (model.site.refused or {}).get("error"):
                log.warning("%s reports of its adapter: %.300r", self.name, trouble)

    def _outstanding(self) -> Push | None:
        """Our order, unless the device is done with it, or a later one such as a rollback replaced it."""
        push, site = self._device.push, self._site
        if not push or site.generation > push.generation or (push.sent and self._retained > push.generation):
            return None
        return push if site.generation < push.generation or site.phase in UNDER_WAY else None

    def active(self, base: str) -> Named | None:
        """The adapter that the device has, even if suspended, or will have once it has read our order."""
        push, site = self._outstanding(), self._site
        if push and push.base == base:
            refused = (site.refused or {}).get("order") == files.sha256(push.payload.encode())
            if not refused:
                return push.bundle
        return site.active

    def order(self, bundle: Bundle, signer: Signer) -> None:
        """Enters an order in the ledger, which the caller saves."""
        archive = signer.pack(bundle)
        digest = files.sha256(archive)
        files.write(self.work.archive(digest), archive)
        ours = self._device.push.generation if self._device.push else 0
        generation = max(int(time.time()), self._site.generation + 1, ours + 1)
        payload = signer.order(self.name, generation, bundle.named, archive)
        base = bundle.manifest["base"]["id"]
        self._device.push = Push(
            payload=payload, generation=generation, base=base, bundle=bundle.named, archive=digest
        )

    def deliver(self) -> None:
        push, chunks = self._outstanding(), self._device.chunks
        if not push:
            self._published = None
        elif self._published != push.generation:
            archive = self.work.archive(push.archive).read_bytes()
            pieces = [archive[at : at + CHUNK] for at in range(0, len(archive), CHUNK)]
            chunks[push.archive] = len(pieces)
            self.work.save()
            for index, piece in enumerate(pieces):
                self.broker.publish(f"{self.name}/bundle/{push.archive}/{index}", piece)
            if self._retained != push.generation or not push.sent:
                self.broker.publish(f"{self.name}/model/set/site", push.payload.encode())
            self._published = self._retained = push.generation
            push.sent = True
            self.work.save()
        for digest in chunks.keys() - {push and push.archive}:
            for index in range(chunks[digest]):
                self.broker.publish(f"{self.name}/bundle/{digest}/{index}", b"")
            del chunks[digest]
            self.work.save()
