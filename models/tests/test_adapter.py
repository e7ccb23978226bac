"""Refreshes on made-up embeddings: a scene, and a thing that visits it."""

import hashlib
import json
import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import onnxruntime as ort
import pytest
import torch
from conftest import TINY

from momentd_train.adapter import (
    export,
    loop,
    memory,
    phrasings,
    pieces,
    policy,
    promotion,
    refresh,
    sft,
    split,
    verdicts,
)
from momentd_train.adapter.model import Model
from momentd_train.adapter.ranks import Ranks
from momentd_train.adapter.settings import STAGES, Settings
from momentd_train.adapter.trainer import Trainer
from momentd_train.arrays import runs, unit
from momentd_train.data.example import context_of
from momentd_train.data.sample import Sample
from momentd_train.timeple.head import even_anchors

SCENE, THING, STRANGER, QUERY, OTHER_QUERY = unit(np.random.default_rng(0).normal(size=(5, 768)))
BARE = Model.load(TINY)
CPU = Ranks(torch.device("cpu"))
QUICK = Settings(sft_steps=20, stage="arrowgev", policy_steps=3, device="cpu")


def footage(seed, visits, ticks=48, thing=THING):
    rows = SCENE + np.random.default_rng(seed).normal(0, 0.003, (ticks, 768))
    for first, end in visits:
        rows[first:end] += 0.5 * thing
    return unit(rows)


def seconds(*ticks):
    return np.array(ticks, np.float32).reshape(-1, 2) / 2


def sample(number, visit=None, **changes):
    visit = visit or (8 + 5 * number % 17, 20 + 5 * number % 17)
    frames, when = footage(number, [visit]), ("dock", 600.0 * number)
    made = Sample(str(number), "a widget", QUERY, frames, 0.5, seconds(visit), seconds(), *when)
    return replace(made, **changes)


SAMPLES = [sample(number) for number in range(6)]
# The thing's arrival, which is the first 4 ticks of its visit.
ARRIVALS = [replace(s, events=s.events[:, :1] + seconds(0, 4), time_sensitive=True) for s in SAMPLES]


def run(folder, samples=SAMPLES, settings=QUICK, active=None, base=TINY):
    return refresh.run(base, samples, settings, folder / "work", folder / "out", "test", active, ["shop"])


def skills(folder):
    return export.read(folder / "out", TINY)[0]


def returned(model, frames, query=QUERY):
    found = [mode for mode in model.answer(frames, query) if mode.confidence >= 0.3]
    return sorted((round(mode.start), round(mode.end)) for mode in found)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    report = run(folder)
    assert report["promoted"], report
    return folder


def test_a_word_is_found_in_new_footage_and_other_queries_keep_their_answers(taught):
    model, visits = BARE.knowing(skills(taught)), [(30, 50), (4100, 4108)]
    frames = footage(99, visits, 6000)
    assert returned(model, frames) == visits != returned(BARE, frames)
    assert returned(model, footage(99, [(10, 22)], thing=STRANGER)) == []
    for query in (OTHER_QUERY, *BARE.bank[:3].numpy()):
        assert model.answer(frames[:80], query) == BARE.answer(frames[:80], query)


def test_the_same_samples_do_not_beat_their_own_adapter(taught, tmp_path):
    report = run(tmp_path, active=taught / "out")
    assert not report["promoted"]
    assert "not clearly above" in report["reason"]
    assert not (tmp_path / "out").exists()


def test_an_adapter_that_takes_over_general_queries_is_not_promoted(tmp_path, monkeypatch):
    monkeypatch.setattr(phrasings, "keys", lambda *_: BARE.bank)
    monkeypatch.setattr(promotion, "GENERAL_QUERIES", 4)
    report = run(tmp_path, settings=replace(QUICK, stage="none"))
    assert report["words"]["widget"]["learned"]
    assert not report["promoted"]
    assert "General queries would lose" in report["reason"]


def elsewhere(each):
    """The marks lie on the empty scene, before or after the visit."""
    number = int(each.id)
    return replace(each, events=seconds((number, number + 3) if number % 2 else (44 - number, 47 - number)))


def rejected(each):
    return replace(each, events=seconds(), unsure=np.float32([0, *each.events[0], 24]).reshape(2, 2))


@pytest.mark.parametrize(("spoil", "reason"), [(elsewhere, "Nothing beat"), (rejected, "Too few samples")])
def test_feedback_that_is_all_wrong_promotes_nothing(tmp_path, spoil, reason):
    report = run(tmp_path, [spoil(each) for each in SAMPLES])
    assert not report["promoted"]
    assert report["reason"].startswith(reason)
    assert not (tmp_path / "out").exists()


def given(samples, **changes):
    return [replace(each, is_verdict=True, stream="shop/dock", **changes) for each in samples]


def test_a_skill_that_goes_against_a_verdict_is_not_promoted_whatever_it_scores(tmp_path):
    """The rejected visit is just like the marked ones, so no skill can follow them all."""
    report = run(tmp_path, given([*SAMPLES, rejected(sample(6))]), replace(QUICK, stage="none"))
    word = report["words"]["widget"]
    assert word["candidate"]["score"] > word["active"]["score"] + 50 and word["refitted"]
    assert not report["promoted"] and "of 7 verdicts of operators would not hold" in report["reason"]
    assert word["verdicts"]["hold"] < 7 and word["verdicts"]["broken"][0]["camera"] == "shop/dock"


def test_a_verdict_holds_if_its_occurrence_comes_first_and_nothing_rejected_is_matched(taught):
    def faults(*samples):
        marked = verdicts.of(given(samples), pieces.cut(given(samples)))
        outcomes = verdicts.check(BARE.knowing(skills(taught)), marked, CPU).outcomes
        return [outcome.fault and outcome.fault.split()[1] for outcome in outcomes]

    assert faults(sample(0), rejected(sample(1)), elsewhere(sample(2))) == [None, "matches", "misses"]
    twice = sample(0, visit=(6, 18), embeddings=footage(0, [(6, 18), (30, 42)]))
    assert faults(twice, replace(twice, id="1", events=seconds(30, 42))) == [None, None]


@pytest.mark.parametrize(
    ("count", "confidence", "passes"), [(19, 0.4, False), (20, 0.4, True), (20, 0.95, False)]
)
def test_one_slip_in_twenty_passes_unless_it_ranks_first(count, confidence, passes):
    marked = verdicts.of(given(SAMPLES[:1]), []) * count
    outcomes = [verdicts.Outcome(None, 0.9, 0)] * (count - 1) + [verdicts.Outcome("wrong", 0, confidence)]
    assert (verdicts.Check(marked, outcomes).objection() is None) == passes


def test_feedback_adds_to_what_labels_taught_and_reports_its_counts(taught, tmp_path):
    samples = given(SAMPLES, text="a gadget", query=OTHER_QUERY)
    report = run(tmp_path, samples, replace(QUICK, stage="none"), active=taught / "out")
    assert (report["texts"], report["forgotten"]) == (["gadget", "widget"], [])
    assert torch.equal(skills(tmp_path)["widget"].weights, skills(taught)["widget"].weights)
    assert report["candidate"]["found_interval"] == [34, 100]  # Wilson's, for 2 of 2
    assert all(words in report["reason"] for words in ("finds 2 of 2", "95% interval", "6 of 6 hold"))


def test_only_a_text_whose_devices_have_deleted_its_samples_is_forgotten():
    streams = {"labelled": "video", "away": "depot/dock", "deleted": "shop/dock", "marked": "shop/dock"}
    trained = [(word, stream, 0, 1) for word, stream in {**streams, "one of many": "video"}.items()]
    kept = memory.recall(dict.fromkeys([*streams, split.SHARED]), trained, {"marked"}, ["shop"])
    assert list(kept.skills) == ["labelled", "away", "marked", split.SHARED]
    assert kept.inherited == [split.SHARED, "away", "labelled"]


def test_what_was_taught_outlasts_a_new_base(taught, tmp_path):
    base = shutil.copytree(TINY, tmp_path / "base")
    manifest = json.loads((base / "manifest.json").read_text())
    (base / "manifest.json").write_text(json.dumps({**manifest, "name": "newer"}))
    samples = given(SAMPLES[:1], text="a gadget", query=OTHER_QUERY)
    assert run(tmp_path, samples, active=taught / "out", base=base)["texts"] == ["widget"]
    assert export.is_for(tmp_path / "out", base)


def test_bad_samples_are_counted_or_named(tmp_path):
    assert run(tmp_path, [sample(0, embeddings=footage(0, []) * np.nan), sample(1)])["unusable"] == 1
    with pytest.raises(ValueError, match="sample 7 does not have the base's 768 dimensions"):
        run(tmp_path, [sample(7, query=QUERY[:5])])


def learn(folder, settings, samples=ARRIVALS):
    return Trainer(TINY, settings, CPU).word(pieces.cut(samples), folder)


def test_an_arrival_is_found_forwards_and_a_departure_played_backwards(tmp_path):
    model = BARE.knowing({"widget": learn(tmp_path, replace(QUICK, sft_steps=60, stage="none"))})
    frames = footage(99, [(15, 35)], 60)
    assert [start for start, _ in returned(model, frames)] == [15]
    ((start, end),) = returned(model, frames[::-1].copy())
    assert start == 25
    assert end <= 31


@pytest.mark.slow
def test_each_policy_stage_raises_the_reward_of_an_untrained_student(tmp_path, monkeypatch):
    tasks = []

    def expected_reward(task):
        windows = [task.windows.draw(policy.FRAMES, np.random.default_rng([9, item])) for item in range(24)]
        chances = policy.log_policy(task.ground(task.scorer, windows)).detach()
        events = policy.events_of(windows, chances) / policy.FRAMES
        rollouts = policy.roll_out(chances, torch.linspace(0.01, 0.99, 64).repeat(24, 1))
        return float(policy.rewards.accuracy(*rollouts[:2], events).mean())

    def optimise(task, *arguments):
        if isinstance(task, policy.Reinforcement):
            before = expected_reward(task)
            loop.optimise(task, *arguments)
            tasks.append((task.stage, expected_reward(task) > before))

    monkeypatch.setattr("momentd_train.adapter.trainer.optimise", optimise)
    for stage in STAGES[1:]:
        learn(tmp_path, replace(QUICK, stage=stage, policy_steps=5))
    assert tasks == [(stage, True) for stage in STAGES[1:]]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "stop"), [(sft.Supervision, 15), (policy.Reinforcement, 2)])
def test_an_interrupted_refresh_resumes_to_the_same_weights(taught, tmp_path, monkeypatch, task, stop):
    steps, losses = [], task.losses

    def interrupted(self, step, items):
        steps.append(step)
        if len(steps) == stop + 1:
            raise KeyboardInterrupt
        return losses(self, step, items)

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    monkeypatch.setattr(task, "losses", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path)
    run(tmp_path)
    assert steps[stop + 1] == stop // 2 * 2
    assert torch.equal(skills(tmp_path)["widget"].weights, skills(taught)["widget"].weights)


def test_the_exported_graphs_match_torch(taught):
    out, model = taught / "out", BARE.knowing(skills(taught))
    for name, digest in json.loads((out / "manifest.json").read_text())["files"].items():
        assert hashlib.sha256((out / name).read_bytes()).hexdigest() == digest
    sessions = {name: ort.InferenceSession(out / f"{name}.onnx") for name in ("adapter", "head", "judge")}

    def check(name, *inputs):
        feed = {each.name: x.numpy() for each, x in zip(sessions[name].get_inputs(), inputs, strict=True)}
        with torch.no_grad():
            wanted = getattr(model, name)(*inputs)
        for got, own in zip(
            sessions[name].run(None, feed), [wanted] if name == "judge" else wanted, strict=True
        ):
            # Cells are compared as probabilities: the order of the least likely spans is arbitrary.
            got, own = (torch.as_tensor(x).softmax(1) if x.shape == (1, 128**2) else x for x in (got, own))
            np.testing.assert_allclose(
                got, own, atol=0.02 if name == "head" and own.shape[-1] <= 200 else 1e-4
            )

    for query in (QUERY, BARE.bank[0].numpy()):
        text = torch.tensor(query)
        check("adapter", text)
        for ticks in (1, 37, 200):
            frames = footage(ticks, [(10, 22)], ticks)
            look = model.look(query)
            window = torch.tensor(frames)[None], text[None], torch.tensor(context_of(frames @ look))[None]
            check("head", *window, even_anchors(ticks), torch.tensor(1.0))
            check("judge", *model.find(frames, query).case)


@pytest.mark.slow
def test_many_distinct_texts_train_the_shared_path(tmp_path, monkeypatch):
    """Each text is new, and near a query that says nothing about the thing."""
    monkeypatch.setattr(split, "LEAST_SHARED", 20)
    monkeypatch.setattr(promotion, "GENERAL_QUERIES", 4)
    texts = unit(QUERY + np.random.default_rng(1).normal(0, 0.012, (37, 768)))
    samples = [sample(number, text=f"text {number}", query=texts[number]) for number in range(36)]
    report = run(tmp_path, samples, replace(QUICK, stage="none", sft_steps=30))
    assert (report["promoted"], list(report["words"])) == (True, [split.SHARED]), report
    (moment,) = returned(BARE.knowing(skills(tmp_path)), footage(99, [(10, 22)]), texts[-1])
    assert moment == pytest.approx((10, 22), abs=1)


@pytest.mark.parametrize("seed", range(8))
def test_overlapping_samples_neither_leak_nor_contradict(seed):
    """Each sample marks one visit, and counts the others in its margins as absent."""
    rng = np.random.default_rng(seed)
    edges = 30 + np.cumsum(rng.integers(1, 20, 40))
    visits = edges.reshape(-1, 2).tolist()
    frames, samples = footage(seed, visits, edges[-1] + 30), []
    for number in rng.permutation([*range(20), *rng.integers(20, size=5)]):
        first, end = visits[number]
        own = {"embeddings": frames[first - 30 : end + 30], "events": seconds(30, 30 + end - first)}
        samples.append(sample(len(samples), start_s=1.8e9 + (first - 30) / 2, **own))
    (earlier,) = split.by_word(pieces.cut(samples[:18]), [])
    (data,) = split.by_word(pieces.cut(samples), [split.mark(piece) for piece in earlier.train])

    def ticks(piece, least=pieces.UNSURE):
        return set(np.flatnonzero(piece.labels >= least) + round(2 * (piece.start_s - 1.8e9)))

    def events(some):
        return np.array([tick for piece in some for tick in ticks(piece, pieces.EVENT)])

    every = data.train + data.held_out
    assert not any(ticks(a) & ticks(b) for a, b in combinations(every, 2))
    assert all(np.array_equal(piece.embeddings, frames[sorted(ticks(piece))]) for piece in every)
    assert runs(np.isin(np.arange(len(frames)), events(every))) == list(map(tuple, visits))
    assert np.abs(events(data.held_out)[:, None] - events(data.train)).min() > pieces.LEAST_GAP
    assert not set(events(data.held_out)) & set(events(earlier.train))


def test_an_event_keeps_the_frames_of_the_zone_that_shows_it():
    empty_zone = sample(0, embeddings=footage(0, [], 80), events=seconds(), start_s=595.0)
    (piece,) = pieces.cut([empty_zone, sample(1)])
    assert np.array_equal(piece.embeddings @ THING > 0.3, piece.labels == pieces.EVENT)


def modelled(numbers, **changes):
    return [sample(number, model_labelled=True, **changes) for number in numbers]


@pytest.mark.parametrize("seed", range(12))
def test_models_neither_outnumber_operators_nor_judge_beside_them(seed):
    marked = int(np.random.default_rng(seed).integers(3, 10))
    (data,) = split.by_word(pieces.cut([*map(sample, range(marked)), *modelled(range(20, 26 + seed))]), [])
    assert not any(piece.model_labelled for piece in data.held_out)
    assert sum(piece.model_labelled for piece in data.train) == min(marked, 6 + seed)


def test_a_model_says_nothing_where_an_operator_has_spoken():
    (theirs,) = modelled([0], visit=(30, 40))
    for ours in (sample(0), sample(0, events=seconds())):
        (alone,), (beside,) = pieces.cut([ours]), pieces.cut([theirs, ours])
        assert not beside.model_labelled
        assert np.array_equal(beside.labels, alone.labels)
    silent = sample(0, unsure=seconds(24, 48))
    assert [runs(piece.labels >= pieces.ABSENT) for piece in pieces.cut([theirs, silent])] == [
        [(0, 24)],
        [(24, 48)],
    ]


def test_models_alone_teach_a_text_unless_an_operators_sample_would_suffer(tmp_path, monkeypatch):
    monkeypatch.setattr(promotion, "GENERAL_QUERIES", 4)
    settings, samples = replace(QUICK, stage="none"), modelled(range(6))
    # Another text, which the adapter takes for the same. The operator says that this thing is not it.
    denial = sample(9, text="a gadget", events=seconds())
    report = run(tmp_path, [*samples, denial], settings)
    assert not report["promoted"]
    assert "lower the score on operators' samples" in report["reason"]
    report = run(tmp_path, [*samples, replace(denial, query=OTHER_QUERY)], settings)
    assert (report["promoted"], report["judged_by"], report["model_labelled"]) == (True, "model", 6)


def test_wrong_model_labels_are_judged_on_the_operators(tmp_path):
    """They are many and consistent, so on their own they would be promoted."""
    wrong = modelled(range(20, 40), visit=(8, 20), embeddings=footage(0, [(8, 20)], thing=STRANGER))
    report = run(tmp_path, [*SAMPLES[:2], elsewhere(SAMPLES[2]), *wrong], replace(QUICK, stage="none"))
    assert (report["judged_by"], report["words"]["widget"]["trained"]) == ("operator", 4)
    assert not report["promoted"]
