import os
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import DEFAULT

from momentd_train.base import checkpoint
from momentd_train.base.calibrate import _regress
from momentd_train.data import composed
from momentd_train.data.composed import Part, Question
from momentd_train.encoder.runtime import Encoders

FOOTAGE = os.environ.get("FOOTAGE")


def test_the_regression_finds_a_true_slope_and_not_one_that_only_tells_sets_apart():
    torch.manual_seed(0)
    groups = torch.arange(20_000) % 2
    features = torch.randn(len(groups), 2).double() + torch.tensor([0, 3]) * groups[:, None]
    labels = torch.bernoulli((1.5 * features[:, 0] + 2 * groups - 1).sigmoid())
    fitted = _regress(features, labels, torch.ones_like(labels), groups)
    np.testing.assert_allclose(fitted[:2], [1.5, 0], atol=0.08)


@pytest.mark.slow
def test_a_wrong_colour_costs_a_query_in_any_language_and_no_colour_costs_nothing():
    judge = checkpoint.load(DEFAULT)[1]
    texts = ["a white car", "a red car", "ein rotes auto", "a car"]
    queries = torch.from_numpy(Encoders().texts(texts))
    losses = [float(judge._attribute_loss(q - judge.bank.float().mean(0), queries[:1])) for q in queries]
    assert losses[0] == losses[3] == 0 and max(losses[1:3]) < -0.02


def test_windows_move_with_their_clips_and_join_where_they_touch():
    parts = [Part("a", 2), Part("b", 3, ((1, 3),)), Part("c", 4, ((0, 9),)), Part("d", 5, ((2, 3),))]
    assert Question("q", parts).windows == [(3, 9), (11, 12)]


@pytest.mark.skipif(not FOOTAGE, reason="needs FOOTAGE")
@pytest.mark.parametrize("name", composed.SETS)
def test_no_clip_that_a_test_asks_about_was_fitted_on(name):
    fit, test = (composed.questions(Path(FOOTAGE), name, split) for split in composed.SPLITS)
    fitted = {part.vid for question in fit for part in question.parts}
    asked = {part.vid for question in test for part in question.parts if part.windows or name != "haystack"}
    assert asked and fitted and not asked & fitted
