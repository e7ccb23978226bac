"""Answers a site's refresh requests."""

import dataclasses
import json
import logging
import time
from contextlib import closing
from dataclasses import dataclass

from momentd_train import files
from momentd_train.adapter.settings import Settings
from momentd_train.bundles import Bundle, Named
from momentd_train.signing import Signer
from momentd_train.workstation import training
from momentd_train.workstation.broker import Address, Broker
from momentd_train.workstation.collector import Collector
from momentd_train.workstation.job import Job, Plan
from momentd_train.workstation.orders import OrderPublisher
from momentd_train.workstation.sensitivity import Classifier
from momentd_train.workstation.training import Report
from momentd_train.workstation.work import Answer, Work

log = logging.getLogger(__name__)
RETRY_S = 3600
LONGEST_BACK_OFF_S = 60


@dataclass(frozen=True)
class Round:
    """One training, for the devices that have the same base and the same adapter."""

    name: str
    base: Named
    active: Named | None
    requests: dict[str, str | None]  # by device
    samples: frozenset[str]
    facts: Report
    job: Job | None = None
    obstacle: str | None = None  # why there is no job


@dataclass
class Service:
    devices: list[str]
    address: Address
    work: Work
    bases: dict[str, Bundle]  # by id
    signer: Signer
    settings: Settings
    classifier: Classifier
    ranks: int
    force: bool

    def __post_init__(self) -> None:
        self.reports: list[Report] = []
        self._round: Round | None = None
        self._retry_at: dict[str, float] = {}
        self._collectors: dict[str, Collector] = {}
        self._publishers: dict[str, OrderPublisher] = {}
        self._said: dict[str, tuple[Answer, list[str]]] = {}

    def run(self, wait_s: float | None) -> None:
        """Serves for ever or, given `wait_s`, until it has nothing to do but wait longer than that."""
        delay, lost_at = 1, None
        try:
            while True:
                began = time.monotonic()
                try:
                    with closing(Broker(self.address)) as broker:
                        self._connected(broker)
                        lost_at = None
                        return self._work(broker, wait_s)
                except OSError as error:
                    lost_at = lost_at or time.monotonic()
                    may_return = isinstance(error, ConnectionError) and self._round
                    if wait_s is not None and not (may_return and time.monotonic() < lost_at + wait_s):
                        raise
                    delay = 1 if time.monotonic() - began > LONGEST_BACK_OFF_S else delay
                    log.warning("%s; trying again in %d s", error, delay)
                    time.sleep(delay)
                    delay = min(2 * delay, LONGEST_BACK_OFF_S)
        finally:
            if self._round and self._round.job:
                self._round.job.stop()

    def _connected(self, broker: Broker) -> None:
        self.work.load()  # forgets any change that could not be saved
        self._collectors = {name: Collector(name, self.work, broker) for name in self.devices}
        self._publishers = {name: OrderPublisher(name, self.work, broker) for name in self.devices}
        self._said = {}
        topics = ("model/state", "model/set/site", "refresh/request")
        broker.subscribe(f"{name}/{topic}" for name in self.devices for topic in topics)
        log.info("connected to %s", self.address)

    def _work(self, broker: Broker, wait_s: float | None) -> None:
        progress, progress_at = None, 0.0
        while True:
            self._read(broker)
            for collector in self._collectors.values():
                collector.ask()
                self._read(broker)
            self._advance()
            for name in self.devices:
                self._publishers[name].deliver()
                self._say(broker, name)
            if wait_s is not None and not self._round:
                waiting = {
                    name: self._collectors[name].missing() for name in self.devices if self._pending(name)
                }
                if waiting != progress:
                    progress, progress_at = waiting, time.monotonic()
                if all(waiting.values()) and (not waiting or time.monotonic() >= progress_at + wait_s):
                    return
            broker.wait(0.5)

    def _read(self, broker: Broker) -> None:
        while broker.inbox:
            path, payload = broker.inbox.popleft()
            name, _, topic = path.partition("/")
            if name not in self.devices:
                continue
            if topic == "model/set/site":
                self._publishers[name].take_order(payload)
            elif topic == "model/state" and payload:
                self._publishers[name].take_state(payload)
            elif topic.startswith("refresh/sample/") and payload:
                self._collectors[name].take_sample(topic.rpartition("/")[2], payload)
            elif topic == "refresh/request" and payload and self._collectors[name].take_request(payload):
                self._forget_deleted()

    def _forget_deleted(self) -> None:
        """What was deleted is not learned."""
        stored = {f"{name}/{sample}" for name, each in self._collectors.items() for sample in each.have}
        if self._round and self._round.job and not self._round.samples <= stored:
            log.info("%s is dropped, as one of its samples was deleted", self._round.name)
            self._round.job.stop()
            self._round = None

    def _pending(self, name: str) -> bool:
        collector, answer = self._collectors[name], self.work.device(name).answer
        if collector.fault or not collector.request.id:
            return False
        if not answer or answer.request != collector.request.id:
            return True
        # The cause of a failure, such as a missing base, may have been put right.
        return answer.phase == "failed" and time.monotonic() >= self._retry_at.get(name, 0)

    def _models(self, name: str) -> tuple[Named | None, Named | None]:
        """A device's base and adapter."""
        request, model = self._collectors[name].request, self.work.device(name).model
        base = request.base if request.id or not model else model.base.active
        return base, base and self._publishers[name].active(base.id)

    def _advance(self) -> None:
        if not self._round:
            for name in filter(self._pending, self.devices):
                base, active = self._models(name)
                if base and (base.id not in self.bases or not self._collectors[name].missing()):
                    self._round = self._begin(name, base, active)
                    break
        if self._round and not (self._round.job and self._round.job.is_running()):
            self._finish(self._round)
            self._round = None

    def _begin(self, asker: str, base: Named, active: Named | None) -> Round:
        pool = {name: self._collectors[name] for name in self.devices if self._models(name)[0] == base}
        askers = [
            n for n in pool if self._pending(n) and self._models(n)[1] == active and not pool[n].missing()
        ]
        requests = {name: pool[name].request.id for name in [asker, *askers]}
        samples = {key: path for name in sorted(pool) for key, path in pool[name].trainable().items()}
        rival = active and self.work.kept(active)
        whole = [name for name in sorted(pool) if pool[name].request.id and not pool[name].missing()]
        facts: Report = {
            "requests": requests,
            "base": base.model_dump(),
            "compared_with": (rival.named if rival else base).model_dump(),
            "unknown_adapter": active.model_dump() if active and not rival else None,
            "refused": {f"{name}/{key}": why for name in pool for key, why in pool[name].refused.items()},
        }
        recipe = dataclasses.asdict(self.settings), self.classifier.model_dump(exclude={"key_file"})
        name = training.name_for(base.id, active and active.id, list(samples), whole, recipe)
        job = obstacle = None
        if base.id not in self.bases:
            obstacle = f"the workstation lacks the base {base.name} ({base.id}); add it with --base"
        elif active and not rival and not self.force:
            obstacle = (
                f"the work folder lacks the active adapter {active.name}, so it cannot keep what that knows; "
                f"copy its folder to bundles/{active.id} there, or replace it with --force"
            )
        else:
            self.work.clear_jobs(but=name)
            plan = Plan(
                work=self.work.folder,
                base=self.bases[base.id].folder,
                active=rival.folder if rival else None,
                samples=samples,
                devices=whole,
                settings=self.settings,
                classifier=self.classifier,
            )
            job = Job(self.work.job(name), plan, self.ranks)
        return Round(name, base, active, requests, frozenset(samples), facts, job, obstacle)

    def _finish(self, done: Round) -> None:
        """Each step may be repeated. Saving the ledger is the one that settles the requests."""
        try:
            if not done.job:
                raise ValueError(done.obstacle)
            outcome = done.job.outcome()
            bundle = self.work.keep(done.job.folder / "bundle") if outcome["promoted"] else None
            phase = "promoted" if bundle else "kept"
        except ValueError as error:
            phase, bundle, outcome = "failed", None, {"promoted": False, "reason": str(error), "failed": True}
        pushed_to = []
        for name in self.devices:
            base, active = self._models(name)
            if bundle and base == done.base and (name in done.requests or active == done.active):
                self._publishers[name].order(bundle, self.signer)
                pushed_to.append(name)
        facts = {**done.facts, "bundle": bundle and bundle.named.model_dump(), "pushed_to": pushed_to}
        report = training.report(done.name, facts, outcome)
        files.write_json(self.work.report(done.name), report)
        for name, request in done.requests.items():
            self.work.device(name).answer = Answer(request=request, phase=phase, message=outcome["reason"])
            self._retry_at[name] = time.monotonic() + RETRY_S
        self.work.save()
        self.reports = [*self.reports[-99:], report]
        self.work.clear_archives()
        self.work.clear_jobs()

    def answer(self, name: str) -> Answer:
        collector, answer = self._collectors[name], self.work.device(name).answer
        request = collector.request.id
        if collector.fault:
            return Answer(request=None, phase="failed", message=collector.fault)
        if self._round and request and self._round.requests.get(name) == request:
            return Answer(request=request, phase="training", message=f"on {len(self._round.samples)} samples")
        if answer and request and not self._pending(name):
            return answer
        if not self.work.device(name).request:
            message = "nothing has been heard: check the name, refresh.enabled and the broker's access rules"
        elif not request:
            message = "nothing has been asked"
        elif missing := collector.missing():
            message = f"samples still to come: {len(missing)}"
        else:
            message = "waits its turn"
        return Answer(request=request, phase="collecting", message=message)

    def _say(self, broker: Broker, name: str) -> None:
        answer, have = self.answer(name), sorted(self._collectors[name].have)
        said = self._said.get(name)
        if (answer, have) != said:
            state = {"format": 1, "have": have, **answer.model_dump()}
            broker.publish(f"{name}/refresh/state", json.dumps(state).encode())
            self._said[name] = answer, have
        if not said or answer != said[0]:
            log.info("%s: %s: %s", name, answer.phase, answer.message)
