"""The rewards, the policy stages' targets and the span table, on seeded random inputs."""

import math

import pytest
import torch
from conftest import VECTORS

from momentd_train import search
from momentd_train.adapter import policy, rewards, spans
from momentd_train.timeple import geometry
from momentd_train.timeple.head import even_anchors

CELLS = geometry.GRID**2


@pytest.fixture(autouse=True, params=range(3))
def seed(request):
    torch.manual_seed(request.param)


def intervals(*shape):
    return geometry.to_interval(0.05 + 0.9 * torch.rand(*shape, 2))


def flags(*shape):
    return torch.rand(*shape) < 0.5


def test_tiou_matches_the_authors_and_is_a_symmetric_share_of_iou():
    for row in VECTORS["tiou"]:
        pair = (torch.tensor(row[name]) / row["video_seconds"] for name in ("predicted", "target"))
        assert float(rewards.tiou(*pair)) == pytest.approx(row["tiou"], abs=1e-4)
    a, b = intervals(2, 500)
    tiou = rewards.tiou(a, b)
    assert ((tiou >= 0) & (tiou <= geometry.iou(a, b))).all()
    torch.testing.assert_close(rewards.tiou(b, a), tiou)
    torch.testing.assert_close(rewards.tiou(rewards.mirror(a), rewards.mirror(b)), tiou)
    torch.testing.assert_close(rewards.mirror(rewards.mirror(a)), a)


def test_accuracy_pays_the_nearest_event_and_abstaining_only_where_there_is_none():
    events, answers, abstains = intervals(40, 3), intervals(40, 8), flags(40, 8)
    answers[:, 0] = events[:, 2]
    paid = rewards.accuracy(answers, abstains, events)
    assert (paid[abstains] == 0).all()
    assert (paid[:, 0][~abstains[:, 0]] > 0.999).all()
    assert torch.equal(rewards.accuracy(answers, abstains, -torch.ones(40, 1, 2)), abstains.float())


def test_direction_pays_agreement_for_states_and_a_change_of_answer_for_actions():
    forward, other = intervals(2, 200)
    yes = torch.ones(200, dtype=torch.bool)

    def paid(backward, sensitive, abstains=~yes, declines=~yes, real=~yes):
        return rewards.direction(forward, abstains, backward, declines, real, sensitive)

    same = rewards.mirror(forward)
    assert (paid(same, ~yes) > 0.999).all()
    torch.testing.assert_close(paid(other, ~yes), rewards.tiou(other, same))
    assert not paid(same, ~yes, declines=yes).any()
    assert not paid(same, yes).any()
    assert not paid(other, yes).any(), "any other interval must not be paid"
    assert (paid(other, yes, declines=yes) == 1).all()
    assert (paid(other, yes, real=yes) == 1).all()
    assert not paid(other, flags(200), yes, flags(200), flags(200)).any(), "silence must not be paid"


def test_advantages_are_standard_scores_and_harder_windows_weigh_more():
    reward = torch.rand(50, 8)
    gain = rewards.advantages(reward)
    torch.testing.assert_close(gain.mean(1), torch.zeros(50))
    torch.testing.assert_close(gain.std(1), torch.ones(50), atol=2e-3, rtol=0)
    torch.testing.assert_close(rewards.advantages(3 * reward + 7), gain, atol=2e-3, rtol=0)
    assert not rewards.advantages(torch.full((2, 8), 0.5)).any()
    assert (rewards.difficulty(reward / 2) > rewards.difficulty(reward)).all()
    assert rewards.difficulty(torch.tensor([[0.0], [1.0]]))[:, 0].tolist() == pytest.approx([math.e**0.5, 1])


def test_rollouts_follow_the_policy():
    logits = torch.full((1, CELLS + 1), -50.0)
    cell = int(torch.randint(CELLS, ()))
    logits[0, [cell, CELLS]] = torch.tensor([0.7, 0.3]).log()
    answers, abstains, log_chances = policy.roll_out(logits, torch.rand(1, 4000))
    assert float(abstains.float().mean()) == pytest.approx(0.3, abs=0.03)
    assert (answers[~abstains] == geometry.to_interval(geometry.cells(logits)[cell])).all()
    torch.testing.assert_close(log_chances.exp(), torch.where(abstains, 0.3, 0.7))


def near(events):
    """Logits that are a little off the events."""
    points = (geometry.to_square(events) + 0.04 * torch.randn_like(events)).clamp(0, 1)
    return -(geometry.cells(events) - points).square().sum(2) / (2 * 0.05**2)


def expected(chances, events):
    cells = geometry.cell_intervals(events)
    return (chances[:, :CELLS] * rewards.tiou(cells, events)).sum(1)


def test_csdo_moves_the_decoded_point_towards_the_event():
    events = intervals(32, 1)
    logits = near(events)
    before, after = (
        rewards.tiou(geometry.to_interval(chances @ geometry.cells(logits)), events[:, 0])
        for chances in (logits.softmax(1), policy.csdo_target(logits, events))
    )
    assert (after > before).float().mean() > 0.8


def test_trspd_gains_reward_within_its_trust_region():
    events = intervals(32, 1)
    old = torch.cat([near(events), torch.zeros(32, 1)], 1).log_softmax(1)
    target = policy.trspd_target(old, events)
    assert ((torch.xlogy(target, target) - target * old).sum(1) <= policy.TRUST_REGION + 1e-4).all()
    assert (expected(target, events) > expected(old.exp(), events)).all()


def test_the_curriculum_visits_each_window_once_an_epoch_and_drops_the_solved():
    curriculum = policy.Curriculum(3 * policy.BATCH, int(torch.randint(99, ())))
    assert sorted(item for step in range(3) for item in curriculum.batch(step)) == [*range(3 * policy.BATCH)]
    left = torch.randperm(3 * policy.BATCH)[:5].tolist()
    curriculum.solved[:] = 1
    curriculum.solved[left] = 0
    assert sorted(curriculum.batch(3)) == sorted(left)
    curriculum.solved[:] = 1
    assert curriculum.batch(4) == []


def test_each_of_two_spans_keeps_its_own_probability_on_the_square():
    first, second = int(torch.randint(10, ())), int(torch.randint(25, 35, ()))
    scores, anchors = torch.full((1, 50, 50), spans.IMPOSSIBLE), even_anchors(50)
    scores[0, first, first + 7], scores[0, second, second + 11] = 3, 1
    found = search.decode(spans.ground(scores, anchors, 0.005), anchors, 0.09)
    got = torch.tensor([[50 * mode.start, 50 * mode.end, mode.confidence] for mode in found])
    wanted = torch.tensor([[first, first + 8, 0.953], [second, second + 12, 0.731]])
    torch.testing.assert_close(got, wanted, atol=0.2, rtol=0)
    torch.testing.assert_close(got[:, 2], wanted[:, 2], atol=0.02, rtol=0)


@pytest.mark.parametrize("directed", [False, True])
def test_only_a_time_sensitive_skill_can_tell_which_way_footage_plays(directed):
    frames = torch.nn.functional.normalize(torch.randn(1, 20, 8), dim=2)
    signals, weights = torch.randn(1, 20, 3), spans.prior() + 0.3 * torch.randn(sum(spans.SIZES))
    forwards = spans.score(signals, spans.steps(frames), weights, directed, False)
    backwards = spans.score(signals.flip(1), spans.steps(frames.flip(1)), weights, directed, False)
    assert torch.allclose(forwards, backwards.flip(1, 2).transpose(1, 2), atol=1e-3) != directed


@pytest.mark.parametrize("shared", [False, True])
def test_a_directed_word_is_never_likely_both_forwards_and_backwards(shared):
    signals, still = 0.1 * torch.randn(1, 20, 3), torch.zeros(1, 20)
    signals[:, 6:14, 0] += 1
    forwards, backwards = (
        spans.score(x, still, spans.prior(), True, shared) for x in (signals, signals.flip(1))
    )
    assert (torch.minimum(forwards, backwards.flip(1, 2).transpose(1, 2)).max() > 0) == shared
