import json
import subprocess

import numpy as np
import onnxruntime as ort
import pytest
import torch
from conftest import DEFAULT, MOMENTD, ROOT

from momentd_core import Query
from momentd_train import cli, recipe, search
from momentd_train.arrays import unit
from momentd_train.bundle import checkpoint
from momentd_train.cli import events
from momentd_train.data import corpus
from momentd_train.data.example import whole
from momentd_train.data.timelines import Composer
from momentd_train.stages import pretrain, sft
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import Head, even_anchors

WORK = ROOT / "models/work"
TINY = recipe.Recipe(scenes=2, geometry_steps=20, frozen_steps=6, free_steps=2, calibration_windows=40)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scenes():
    return corpus.build(WORK, TINY.scenes, TINY.seed)


def test_the_geometry_stage_reconstructs_intervals():
    assert pretrain.reconstruction(Codec(TINY.sigma, TINY.alpha)) < 0.6
    assert pretrain.reconstruction(recipe.train_codec(recipe.Recipe(geometry_steps=400), CPU)) >= 0.97


def test_composed_windows_are_well_formed(scenes):
    composer = Composer(scenes, seed=0)
    examples = [composer.example(frames) for frames in [1, 2, 3, 200, *range(5, 200, 2)]]
    for example in examples:
        assert np.allclose(np.linalg.norm(example.embeddings, axis=1), 1, atol=1e-4)
        edges = example.spans.flatten()
        assert (np.diff(edges) > 0).all() and (edges >= 0).all() and (edges <= 1).all()
    assert {0, 1, 2} <= {len(example.spans) for example in examples}


def test_sft_lowers_the_loss_and_holds_the_codec_until_it_is_freed(scenes):
    torch.manual_seed(0)
    head, composer = Head(Codec(TINY.sigma, TINY.alpha)), Composer(scenes, seed=0)
    unseen = [composer.example(60) for _ in range(64)]
    before, factors = sft.loss(head, unseen).item(), head.codec.factors.clone()
    sft.train(head, composer, frozen_steps=40, free_steps=0)
    assert sft.loss(head, unseen).item() < 0.8 * before
    assert torch.equal(head.codec.factors, factors)
    sft.train(head, composer, frozen_steps=0, free_steps=2)
    assert not torch.equal(head.codec.factors, factors)


def test_zeroing_the_learned_part_gives_the_untrained_head(scenes):
    example = Composer(scenes, seed=0).example(50)
    trained, _, settings = checkpoint.load(DEFAULT)

    def moments(head, learned=1):
        query = Query(example.query)
        return search.find(example.embeddings, query, head, alpha=settings.alpha, learned=learned).moments

    assert (
        moments(trained, learned=0)
        == moments(Head(Codec(settings.sigma, settings.alpha)))
        != moments(trained)
    )


@pytest.mark.parametrize("frames", [1, 2, 37, 200])
def test_the_shipped_graph_is_the_shipped_checkpoint(frames):
    rng = np.random.default_rng(frames)
    example = whole(unit(1 + 0.3 * rng.normal(size=(frames, 768))), unit(rng.normal(size=768) + 0.1), [])
    inputs = {name: getattr(example, name)[None] for name in ("embeddings", "query", "context")}
    inputs |= {"anchors": even_anchors(frames).numpy(), "learned": np.array(1, np.float32)}
    exported = ort.InferenceSession(DEFAULT / "head.onnx").run(None, inputs)
    with torch.no_grad():
        head, judge, _ = checkpoint.load(DEFAULT)
        expected, _ = sft.run(head, [example])
        case = search.find(example.embeddings, Query(example.query), head, alpha=head.codec.alpha).case
        inputs = {name: value.numpy() for name, value in case._asdict().items()}
        exported += ort.InferenceSession(DEFAULT / "judge.onnx").run(None, inputs)
        expected = (*expected, judge(*case))
    for got, wanted in zip(exported, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=5e-3)


def test_one_command_makes_the_same_bundle_twice_and_momentd_runs_it(tmp_path, ground, sample_end):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in vars(TINY).items()]
    for out in "ab":
        assert cli.main(["train", f"--out={tmp_path / out}", f"--work={WORK}", "--name=tiny", *flags]) == 0
    manifests = [json.loads((tmp_path / out / "manifest.json").read_text()) for out in "ab"]
    assert manifests[0] == manifests[1]
    answer = ground("--bundle", tmp_path / "a", "--min-confidence=0", sample_end(seconds=3), "a hand")
    assert (answer["model"], answer["status"]) == ("tiny", "ok")


def test_one_command_makes_an_event_head_that_momentd_runs(tmp_path, capsys, monkeypatch, sample_end):
    monkeypatch.setattr(events, "VALIDATION_WINDOWS", 10)
    monkeypatch.setattr(events.validate, "pedestrians", lambda work: [])
    flags = ["--scenes=2", "--steps=30", "--name=tiny", f"--work={WORK}", f"--out={tmp_path / 'tiny'}"]
    assert cli.main(["train-events", str(DEFAULT), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["rendered"]["events"] > 0
    (tmp_path / "momentd.toml").write_text('data_dir = "data"')
    command = [
        MOMENTD,
        "describe",
        sample_end(seconds=3),
        "--no-captions",
        "--bundle=tiny",
        "--json",
        "--config=momentd.toml",
    ]
    said = json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE).stdout)
    assert said["model"] == "tiny" and said["complete"], said


def test_a_missing_bundle_is_an_error_that_names_it(tmp_path, capsys):
    assert cli.main(["export", str(tmp_path / "nowhere")]) == 2
    assert "nowhere" in capsys.readouterr().err
