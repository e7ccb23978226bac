"""The codec and the loss, against the numbers from the papers' own implementations."""

import pytest
import torch
from conftest import VECTORS
from pytest import approx

from momentd_train.timeple import geometry
from momentd_train.timeple.loss import span_loss


def double(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize("case", VECTORS["soft_targets"])
def test_soft_targets(case):
    point = geometry.to_square(double([case["start"], case["end"]]))
    density = geometry.soft_target(point, case["sigma"])
    assert point.tolist() == approx([case["u"], case["v"]], abs=1e-12)
    assert density.max().item() == approx(case["peak_mass"], abs=1e-9)
    assert (density @ geometry.cells(point)).tolist() == approx(
        [case["expected_u"], case["expected_v"]], abs=1e-9
    )
    assert -torch.xlogy(density, density).sum().item() == approx(case["entropy"], abs=1e-9)


@pytest.mark.parametrize("case", VECTORS["losses"])
def test_losses(case):
    target = double(case["targets_seconds"]) / case["video_seconds"]
    cells = geometry.cells(target)
    logits = (-((cells - double(case["logit_centre"])) ** 2).sum(-1) / (2 * 0.1**2)).expand(len(target), -1)
    predicted = geometry.to_interval(logits.softmax(-1) @ cells)
    density = geometry.soft_target(geometry.to_square(target), 0.015)
    loss = span_loss(logits, density, predicted, target, double(case["video_seconds"]))
    assert predicted[0].tolist() == approx(case["predicted"], abs=1e-9)
    found = [term.item() for term in (loss.distribution, loss.iou, loss.boundary, loss.total)]
    assert found == approx([case[key] for key in ("dfl", "iou", "boundary", "total")], abs=1e-8)


def test_the_square_holds_every_interval():
    intervals = (
        torch.rand(2000, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).sort().values
    )
    assert torch.allclose(geometry.to_interval(geometry.to_square(intervals)), intervals)
