"""The chain's data, preferences and scores."""

import itertools
import json
import math

import numpy as np
import pytest
import torch
from pycocoevalcap.cider.cider import Cider

from momentd_core import Mode
from momentd_train import cli
from momentd_train.arrays import unit
from momentd_train.captioner import checkpoint, prompt
from momentd_train.captioner.runtime import DEFAULT
from momentd_train.chain import captions, data, descriptions, metrics, preference, times
from momentd_train.chain.descriptions import Event
from momentd_train.chain.settings import Settings
from momentd_train.data import labels
from momentd_train.events import files as event_files
from momentd_train.events import train
from momentd_train.timeple import geometry

DOG, CAR, COOK = (
    "a dog runs over the grass",
    "a red car stops at the gate",
    "a woman cooks rice in her kitchen",
)
TRUTH = [Event(0, 10, (DOG, "a puppy is playing")), Event(10, 20, (CAR,)), Event(30, 40, (COOK,))]


def video(seed, lengths=(12, 9, 15), noise=0.3):
    rng = np.random.default_rng(seed)
    rows = [rng.normal(size=16) + rng.normal(0, noise, (length, 16)) for length in lengths]
    spans = itertools.pairwise(np.cumsum([0, *lengths]).tolist())
    events = [Event(*span, (f"shot {seed} {index}",)) for index, span in enumerate(spans)]
    frames = [(seed, tick) for tick in range(sum(lengths))]
    return data.DescribedVideo(unit(np.concatenate(rows)).astype(np.float32), frames, events)


def test_the_ordered_match_is_the_best_of_all_that_keep_the_order():
    rng = np.random.default_rng(0)
    for _ in range(200):
        rows, columns = rng.integers(5, size=2)
        gains = rng.random((rows, columns)) * (rng.random((rows, columns)) < 0.7)
        best = max(
            gains[list(chosen), list(matched)].sum()
            for count in range(min(rows, columns) + 1)
            for chosen in itertools.combinations(range(rows), count)
            for matched in itertools.combinations(range(columns), count)
        )
        precision, recall = best / max(rows, 1), best / max(columns, 1)
        assert metrics.ordered_f(gains) == pytest.approx(best and 2 / (1 / precision + 1 / recall))


@pytest.mark.slow
def test_scores_follow_times_words_and_extra_events():
    def score(*said):
        (row,) = metrics.score([[Event(start, end, (text,)) for start, end, text in said]], [TRUTH])
        return row

    right = (0, 10, "A DOG runs over the grass."), (10, 20, CAR), (30, 40, COOK)
    perfect = score(*right)
    assert [perfect[key] for key in ("soda_c", "meteor", "iou")] == pytest.approx([100] * 3, abs=0.01)
    references = {index: list(event.captions) for index, event in enumerate(TRUTH)}
    cider, _ = Cider().compute_score(references, {0: [DOG], 1: [CAR], 2: [COOK]})
    assert perfect["cider"] == pytest.approx(100 * cider)

    halves = score((0, 5, DOG), (10, 15, CAR), (30, 35, COOK))  # matched at two of the four IoUs
    assert halves == pytest.approx({key: value / 2 for key, value in perfect.items()}, abs=0.01)
    invented = score(*right, (50, 60, DOG))
    assert (invented["soda_c"], invented["meteor"]) == pytest.approx((600 / 7, 75), abs=0.01)
    swapped = score((0, 10, COOK), (10, 20, DOG), (30, 40, CAR))
    assert swapped["soda_c"] < 10 and swapped["iou"] == perfect["iou"]
    assert set(score().values()) == {0}
    assert len(metrics.score([[], []], [[], TRUTH])) == 1


@pytest.mark.slow
def test_meteor_knows_synonyms_and_takes_any_text():
    assert metrics.meteor("an automobile halts", ("a car stops",)) > metrics.meteor(
        "a cat sits", ("a car stops",)
    )
    for text in ("a ||| b", "one\r\ntwo", "EVAL ||| 1 2", "un café glacé"):
        assert metrics.meteor(text, ("...", text)) == pytest.approx(1)
    assert metrics.meteor("", (DOG,)) == metrics.meteor(DOG, ("?",)) == 0


def test_only_clear_preferences_are_learned():
    pairs = preference.pairs([50, 40, 39, 80], gamma=10)
    assert pairs.tolist() == [[0, 2], [3, 0], [3, 1], [3, 2]]
    reference = torch.tensor([-3.0, -9.0, -4.0, -7.0])
    losses = preference.losses(reference + torch.tensor([0, 0, 0, 2.0]), reference, pairs)
    assert losses.tolist() == pytest.approx([math.log(2), *[math.log(1 + math.exp(-1))] * 3])


def test_drawn_times_do_not_collide_and_come_as_often_as_their_likelihood_says():
    torch.manual_seed(0)
    squares = geometry.cell_intervals(torch.zeros(0))
    logits = torch.full((len(squares),), -50.0)
    for interval, chance in (([0, 0.3], 0.5), ([0, 0.4], 0.2), ([0.6, 1], 0.3)):
        logits[geometry.iou(squares, torch.tensor(interval)).argmax()] = math.log(chance)
    drawn = times.draw(logits, 2, 300)
    assert not any(Mode(*a, 0).collides(Mode(*b, 0)) for a, b in drawn.intervals())
    _, first, counts = np.unique(drawn.cells, axis=0, return_index=True, return_counts=True)
    chances = drawn.log_likelihoods(logits).exp()[first].numpy()
    assert sorted(chances) == pytest.approx([0.3 * 2 / 7, 0.2, 0.3 * 5 / 7, 0.5], abs=1e-4)
    assert counts / 300 == pytest.approx(chances, abs=0.08)


def test_sft_lowers_the_loss_and_m_dpo_moves_the_times_but_not_the_count():
    videos = [video(seed, noise=1.5) for seed in range(3)]
    head, windows = event_files.load(DEFAULT), times.batch(videos, np.random.default_rng(0))

    def loss():
        torch.manual_seed(0)
        return train.loss(head, windows).item()

    untrained = loss()
    times.supervise(head, videos, Settings(head_steps=4))
    assert loss() < untrained
    before, _ = train.run(head, windows)
    assert times.align(head, videos, Settings(dpo_steps=2, gamma=1)) > 0
    after, _ = train.run(head, windows)
    assert torch.allclose(before.counts, after.counts, atol=1e-4)
    assert (before.logits - after.logits).abs().max() > 1e-3
    assert times.align(head, videos, Settings(dpo_steps=1, gamma=100)) == 0


def test_caption_steps_cover_both_orders_and_every_event_first():
    videos = [video(seed) for seed in range(4)]
    shown = {step.frames: step.captions for step in data.caption_steps(videos, 1, 99, 0)}
    wanted = {
        (own.frames[tick],): event.captions
        for own in videos
        for event in own.events
        for tick in ((event.start + event.end) // 2, own.key_tick(event.start, event.end))
    }
    assert shown == wanted and len(wanted) > 12
    few = data.caption_steps(videos, 1, 12, 0)
    assert len(few) == len({step.captions for step in few}) == 12


def test_a_caption_is_learned_as_its_first_sentence():
    asked = prompt.default(lead="")
    *tokens, stop = captions.answer(" a dog\n runs. It barks", asked)
    assert asked.caption(tokens) == "A dog runs" and stop in asked.stops
    assert len(captions.answer("dog " * 99, asked)) == asked.most_tokens
    assert checkpoint.IMAGE_TOKEN not in captions.answer("a sign says <image>", asked)


def described(*events, **more):
    return json.dumps(
        {"events": [dict(zip(("start_s", "end_s", "caption"), e, strict=True)) for e in events], **more}
    )


@pytest.fixture
def labelled(tmp_path):
    videos = {"a": {"timestamps": [[9, 12], [0, 4], [0, 4]], "sentences": [CAR, DOG, "a puppy"]}}
    videos["b"] = {"timestamps": [[1, 2]], "sentences": [COOK]}
    (tmp_path / "labels.json").write_text(json.dumps(videos))
    (tmp_path / "b.json").write_text(described())
    return tmp_path / "labels.json"


@pytest.mark.slow
def test_score_reads_labels_and_answers(labelled, tmp_path, capsys):
    first, _ = descriptions.gather(labels.read(labelled))
    assert first.events == [Event(0, 4, (DOG, "a puppy")), Event(9, 12, (CAR,))]
    (tmp_path / "a.json").write_text("\ufeff" + described((9, 12, CAR), (0, 4, DOG)) + "\r\n")
    assert cli.main(["score", str(labelled), str(tmp_path)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["timelines"], report["soda_c"], report["meteor"]) == (2, 50, 50)
    assert cli.main(["score", str(labelled), str(tmp_path / "a.json")]) == 2
    assert "cover 2 videos" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (described((4, 0, DOG)), "event 1 ends before it starts"),
        (described((0, 4, None)), "event 1 has no caption"),
        (described(status="error"), "is an error"),
        (described((0, 4, DOG), truncated=True), "--limit"),
        ('{"moments": []}', "events: Field required"),
        ("", "Invalid JSON"),
    ],
)
def test_score_refuses_what_is_no_description(labelled, tmp_path, capsys, content, cause):
    (tmp_path / "a.json").write_text(content)
    assert cli.main(["score", str(labelled), str(tmp_path)]) == 2
    error = capsys.readouterr().err
    assert cause in error and "a.json" in error


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "no video named 'a'"),
        (["--lora-layers=31"], "has 30 layers"),
        (["--password-file=x"], "needs --key"),
        ([f"--out={DEFAULT}"], "name another --out"),
        ([f"--out={DEFAULT.parent / 'default'}"], "not for the captioner slot"),
    ],
)
def test_chain_refuses_before_it_trains(labelled, tmp_path, capsys, flags, cause):
    assert cli.main(["chain", f"--labels={labelled}", f"--out={tmp_path / 'out'}", *flags]) == 2
    assert cause in capsys.readouterr().err
