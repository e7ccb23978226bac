import json
import subprocess
from functools import partial

import numpy as np
import onnxruntime as ort
import pytest
import torch
from conftest import DEFAULT, MOMENTD, ROOT, TINY, sample_frames, write_video

from momentd_core import Query
from momentd_train import cli, search
from momentd_train.arrays import unit
from momentd_train.base import checkpoint, pretrain, recipe, sft
from momentd_train.cli import captioner
from momentd_train.data import corpus, sources
from momentd_train.data.composer import Composer
from momentd_train.data.example import whole
from momentd_train.data.library import Library
from momentd_train.encoder.runtime import Encoders
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import Head, even_anchors

SHORT = recipe.Recipe(scenes=2, geometry_steps=20, frozen_steps=6, free_steps=2, calibration_windows=40)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Scenes and phrases go through the tiny encoder. Only the pictures' packages are kept between runs."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "sources").symlink_to(sources.unpack(ROOT / "models/work/sources"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus, "Encoders", partial(Encoders, base=TINY))
        patch.setattr(cli.base, "Library", partial(Library, base=TINY))
        yield folder


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mov", sample_frames()[-6:])


@pytest.fixture(scope="module")
def scenes(work):
    return corpus.build(work, SHORT.scenes, SHORT.seed)


@pytest.mark.slow
def test_the_geometry_stage_reconstructs_intervals():
    assert pretrain.reconstruction(Codec(SHORT.sigma, SHORT.alpha)) < 0.6
    assert pretrain.reconstruction(recipe.train_codec(recipe.Recipe(geometry_steps=400), CPU)) >= 0.97


@pytest.mark.slow
def test_composed_windows_are_well_formed(scenes):
    composer = Composer(scenes, seed=0)
    examples = [composer.example(frames) for frames in [1, 2, 3, 200, *range(5, 200, 2)]]
    for example in examples:
        assert np.allclose(np.linalg.norm(example.embeddings, axis=1), 1, atol=1e-4)
        edges = example.spans.flatten()
        assert (np.diff(edges) > 0).all() and (edges >= 0).all() and (edges <= 1).all()
    assert {0, 1, 2} <= {len(example.spans) for example in examples}


@pytest.mark.slow
def test_sft_lowers_the_loss_and_holds_the_codec_until_it_is_freed(scenes):
    torch.manual_seed(0)
    head, composer = Head(Codec(SHORT.sigma, SHORT.alpha)), Composer(scenes, seed=0)
    unseen = [composer.example(60) for _ in range(64)]
    before, factors = sft.loss(head, unseen).item(), head.codec.factors.clone()
    sft.train(head, composer, frozen_steps=40, free_steps=0)
    assert sft.loss(head, unseen).item() < 0.8 * before
    assert torch.equal(head.codec.factors, factors)
    sft.train(head, composer, frozen_steps=0, free_steps=2)
    assert not torch.equal(head.codec.factors, factors)


@pytest.mark.slow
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


@pytest.mark.slow
def test_one_command_makes_the_same_bundle_twice_and_momentd_runs_it(tmp_path, ground, clip, work):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in vars(SHORT).items()]
    for out in "ab":
        assert cli.main(["train", f"--out={tmp_path / out}", f"--work={work}", "--name=tiny", *flags]) == 0
    manifests = [json.loads((tmp_path / out / "manifest.json").read_text()) for out in "ab"]
    assert manifests[0] == manifests[1]
    answer = ground("--bundle", tmp_path / "a", "--min-confidence=0", clip, "a hand")
    assert (answer["model"], answer["status"]) == ("tiny", "ok")


@pytest.mark.slow
def test_one_command_makes_an_event_head_that_momentd_runs(tmp_path, capsys, monkeypatch, clip, work):
    monkeypatch.setattr(captioner, "VALIDATION_WINDOWS", 10)
    monkeypatch.setattr(captioner.validate, "pedestrians", lambda _: [])
    flags = ["--scenes=2", "--steps=90", "--name=tiny", f"--work={work}", f"--out={tmp_path / 'tiny'}"]
    assert cli.main(["train-events", str(DEFAULT), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["rendered"]["events"] > 0
    (tmp_path / "momentd.toml").write_text(f"data_dir = 'data'\ninference.base_bundle = '{TINY}'")
    command = [MOMENTD, "describe", clip, "--no-captions", "--bundle=tiny", "--json", "--config=momentd.toml"]
    said = json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE).stdout)
    assert said["model"] == "tiny" and said["complete"], said


def test_a_missing_bundle_is_an_error_that_names_it(tmp_path, capsys):
    assert cli.main(["export", str(tmp_path / "nowhere")]) == 2
    assert "nowhere" in capsys.readouterr().err
