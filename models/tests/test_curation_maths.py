"""The parts of curation that need no encoder and no captioner."""

from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from conftest import DEFAULT
from PIL import Image

from momentd_train.adapter.model import Model
from momentd_train.arrays import runs, unit
from momentd_train.curation import agreement, diagnostics, plot, segments
from momentd_train.curation.agreement import Match, Proposal
from momentd_train.data.example import context_of
from momentd_train.intervals import iou, joined, nearest
from momentd_train.timeple import geometry
from momentd_train.timeple.head import even_anchors

BASE = Model.load(DEFAULT)
QUERY = BASE.bank[0].numpy()
VISIT = (0.3, 0.5)


def ticks(*spans):
    return {tick for start, end in spans for tick in range(start, end)}


@pytest.mark.parametrize("seed", range(20))
def test_spans_behave_as_sets_of_ticks(seed):
    rng = np.random.default_rng(seed)
    target, *spans = [(int(at), int(at + rng.integers(1, 12))) for at in rng.integers(40, size=7)]
    shares = [len(ticks(span) & ticks(target)) / len(ticks(span, target)) for span in spans]
    assert [iou(span, target) for span in spans] == pytest.approx(shares)
    assert nearest(spans, target) == (spans[np.argmax(shares)], pytest.approx(max(shares)))
    assert joined(spans) == runs(np.isin(np.arange(60), list(ticks(*spans))))


def looks(rng, lengths):
    """An empty view and a small visitor take turns, under a camera's noise."""
    view, found = rng.integers(60, 200, (6, 8, 3)).repeat(10, 0).repeat(10, 1), []
    for turn, length in enumerate(lengths):
        scene = view.copy()
        scene[20:40, 30:45] = scene[20:40, 30:45] if turn % 2 == 0 else rng.choice([0, 255], 3)
        shots = (scene + rng.normal(0, 3, (length, *scene.shape))).clip(0, 255).astype(np.uint8)
        found += [segments.look(Image.fromarray(shot)) for shot in shots]
    return np.stack(found)


@pytest.mark.parametrize("seed", range(5))
def test_footage_is_cut_where_a_visitor_comes_and_goes(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(6, 25, 5)
    assert segments.split(looks(rng, lengths)) == list(pairwise([0, *lengths.cumsum()]))


@pytest.mark.parametrize(("count", "parts"), [(1, 1), (2, 1), (60, 1), (segments.LONGEST + 1, 2)])
def test_a_still_view_is_cut_only_for_its_length(count, parts):
    found = segments.split(looks(np.random.default_rng(0), [count]))
    assert (len(found), found[0][0], found[-1][1]) == (parts, 0, count)


@pytest.mark.parametrize("seed", range(5))
def test_no_partition_costs_less_than_the_one_found(seed):
    rng, count = np.random.default_rng(seed), 13
    rows = (rng.normal(0, 0.003, (count, 984)) * (rng.random((count, 1)) < 0.3)).cumsum(0)

    def cost(parts):
        own = (rows[start:end] for start, end in parts)
        spreads = ((len(x), segments.distances(x, x.mean(0)).sum(0) / (len(x) - 1)) for x in own)
        return sum(n * np.log1p(spread).sum() + segments.PENALTY for n, spread in spreads)

    every = ([0, *cuts, count] for size in range(4) for cuts in combinations(range(1, count), size))
    least = min(cost(pairwise(edges)) for edges in every if np.diff(edges).min() >= segments.SHORTEST)
    assert cost(segments.split(rows)) == pytest.approx(least)


def match(*texts, **elsewhere):
    return Match({text: Proposal(text, (0, 1), 1) for text in texts}, elsewhere)


def test_events_share_a_text_and_the_sites_own_comes_first():
    matches = [match("a van", "a car"), match("a bus", "a car"), match("a car", "a taxi"), match("a dog")]
    assert agreement.choose(matches, set()) == ["a car", "a car", "a car", "a dog"]
    assert agreement.choose(matches, {"a taxi"}) == ["a car", "a car", "a taxi", "a dog"]


def test_only_an_event_that_was_agreed_to_be_otherwise_counts_as_absent():
    events = {(0, 5): match("car", car=[(50, 55)]), (10, 15): match("dog"), (20, 25): None}
    events[30, 35] = match("van", "car")
    assert agreement.doubts("car", events, [(0, 5)]) == [(20, 25), (30, 35), (50, 55)]


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    rows = unit(rng.normal(size=768)) + rng.normal(0, 0.003, (40, 768))
    rows[12:20] += 0.2 * QUERY + 0.3 * unit(rng.normal(size=768))
    return unit(rows)


def test_the_landscape_is_the_whole_distribution_and_peaks_at_the_visit(frames):
    found = diagnostics.diagnose(BASE, frames, QUERY, None)
    assert found.target == found.answer == pytest.approx(VISIT, abs=0.03)
    assert (found.landscape.shape, found.landscape.sum()) == ((32, 32), pytest.approx(1, abs=1e-4))
    peak = np.unravel_index(found.landscape.argmax(), (32, 32))
    assert peak == pytest.approx(32 * geometry.to_square(torch.tensor(VISIT)).numpy() - 0.5, abs=1.5)


def test_attribution_is_the_papers_formula(frames):
    """Equations 18 and 19, written out again in NumPy up to the gradient of the logits."""
    rows, context = torch.tensor(frames, requires_grad=True), torch.tensor(context_of(frames @ QUERY))
    inputs = rows[None], torch.tensor(QUERY)[None], context[None], even_anchors(40), torch.tensor(1.0)
    logits = BASE.head(*inputs).logits.reshape(128, 128)
    joint = logits.detach().double().flatten().softmax(0).reshape(128, 128).numpy()
    (start, end), wanted = (0.35, 0.6), []
    for centre, other in ((start / (1 - end + start), 1), (end - start, 0)):
        soft = np.exp(-((np.arange(128) / 127 - centre) ** 2) / (2 * 0.015**2))
        slope = joint * (np.expand_dims(soft / soft.sum(), other) / joint.sum(other, keepdims=True) - 1)
        (gradient,) = torch.autograd.grad((logits * torch.tensor(slope)).sum(), rows, retain_graph=True)
        wanted.append(np.abs(frames * gradient.numpy()).sum(1))
    found = diagnostics.diagnose(BASE, frames, QUERY, (start, end)).attribution
    np.testing.assert_allclose(found, wanted, rtol=0.01, atol=1e-3 * found.max())


def test_a_query_stays_text_in_a_plot(frames):
    title = "$\\frac{a$ <b>&amp; 門 \x00"
    drawn = plot.draw(diagnostics.diagnose(BASE, frames, QUERY, (0.1, 0.4)), title, (100, 120), "svg")
    texts = [each.text for each in ElementTree.fromstring(drawn).findall(".//{*}text")]
    assert {title[:-2], "label: 102.0 to 108.0 s"} <= set(texts)
