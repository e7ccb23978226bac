"""The border between Python and the search. The search's own tests are in crates/grounding."""

import numpy as np
import pytest
import torch

import momentd_core
from momentd_core import Query
from momentd_train import search
from momentd_train.arrays import runs, unit
from momentd_train.timeple import geometry
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import MAX_FRAMES, Head

SCENE, THING, ASIDE = np.eye(3, dtype=np.float32)
QUERY = Query(THING)
SETTINGS = {"alpha": 0.09, "max_frames": MAX_FRAMES, "limit": 20, "min_confidence": 0.5}


def footage(ticks, *visits):
    rows = np.tile(SCENE, (ticks, 1))
    for first, end in visits:
        rows[first:end] = THING
    return rows


def perfect(window):
    """A head that marks exactly the frames with the thing."""
    events = [
        (window.anchors[a, 0], window.anchors[b - 1, 1]) for a, b in runs(window.embeddings @ THING > 0.7)
    ]
    targets = geometry.soft_target(geometry.to_square(torch.tensor(events or [(0.0, 1.0)])), 0.005)
    logits, inside = targets.sum(0).clamp(min=1e-30).log().numpy(), np.full(len(window.anchors), 9.0)
    return logits, np.zeros((2, len(logits))), inside, [9.0 if events else -9.0]


def find(embeddings, head=perfect, judge=None, **changes):
    return momentd_core.search(embeddings, QUERY, head, judge, **SETTINGS | changes)


def matches(moments):
    return [(mode.start, mode.end) for mode in moments if mode.confidence >= 0.5]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.float64])
def test_moments_come_back_in_ticks_even_those_longer_than_a_window(layout):
    visits = [(30, 40), (1000, 1700)]
    assert sorted(matches(find(layout(footage(3000, *visits))).moments)) == visits


def test_the_case_is_in_the_order_of_the_moments_that_the_judge_ranked():
    found = find(footage(90, (5, 17), (30, 50), (60, 75)), judge=lambda case: case.facts[:, 3] / 20)
    assert matches(found.moments) == [(30, 50), (60, 75), (5, 17)]
    assert found.case.facts[:, 3].tolist() == [20, 15, 12]
    np.testing.assert_allclose(found.case.looks, np.tile(THING, (3, 2, 1)), atol=1e-6)


def test_equal_rows_are_one_repeated_frame():
    assert find(footage(60, (20, 30))).case.context[2] == 3


def test_more_matches_than_the_limit_cut_a_search_short():
    rows = footage(90, (5, 17), (30, 50))
    assert [find(rows, limit=limit).cut_short for limit in (1, 2)] == [True, False]


def test_a_pytorch_head_runs_without_gradients_in_every_thread():
    head, modes = Head(Codec(0.005, 0.09)), []
    head.register_forward_hook(lambda *_: modes.append(torch.is_grad_enabled()))
    assert matches(search.find(footage(500, (300, 320)), QUERY, head, alpha=0.09).moments) == [(300, 320)]
    assert len(modes) > 1 and not any(modes)


@pytest.mark.parametrize("part", ["head", "judge"])
def test_an_exception_in_a_callback_reaches_the_caller_as_it_is(part):
    with pytest.raises(ZeroDivisionError):
        find(footage(1000, (5, 17)), **{part: lambda _: 1 / 0})


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda: find(footage(0)), "no embeddings"),
        (lambda: find(SCENE), "shape"),
        (lambda: find(footage(9)[:, :2]), "width"),
        (lambda: find(footage(9) * np.nan), "NaN"),
        (lambda: find(footage(9), max_frames=1), "max_frames"),
        (lambda: find(footage(9), judge=lambda _: []), "each candidate"),
        (lambda: Query(THING, THING[:2]), "width"),
        (lambda: Query(THING, motion=(THING, 0)), "reach"),
        (lambda: momentd_core.decode([[0.0]] * 4, [[0.0]], 0.09), "anchors"),
    ],
)
def test_bad_input_is_refused(call, fault):
    with pytest.raises(ValueError, match=fault):
        call()


def test_the_baseline_takes_each_stretch_the_highest_peak_first():
    rows = footage(40, (5, 10), (20, 30))
    rows[5:10] = unit(THING + 0.5 * SCENE)
    assert matches(momentd_core.baseline(0.2 * rows, QUERY)) == [(20, 30), (5, 10)]


def test_the_look_and_the_motion_steer_the_shortlist():
    rows = footage(3000, (500, 510))
    rows[2500:2510] = ASIDE
    plain, moving = QUERY, Query(THING, motion=(9 * ASIDE, 3))
    for query, tick in ((plain, 505), (Query(THING, ASIDE), 2505), (moving, 2500)):
        cores = momentd_core.shortlist(rows, query, MAX_FRAMES)
        assert len(cores) == 6 and tick in range(*cores[0])
