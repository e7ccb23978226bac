"""A refresh from a label file: the layouts, videos, features, and two ranks."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import DEFAULT, PATIENCE_S, TINY, minisign, write_video
from PIL import Image

from momentd_train import bundles, cli
from momentd_train.adapter import export
from momentd_train.arrays import unit
from momentd_train.data import labels
from momentd_train.data.footage import Footage, Unusable
from momentd_train.data.labels import Label
from momentd_train.data.library import Library

LINE = '{"qid": 1, "query": "a car", "vid": "a", "duration": 9, "relevant_windows": [[1, 2.5]]}'


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "labels").write_bytes(text.encode())
        return labels.read(tmp_path / "labels")

    return run


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("work"), TINY)


def test_each_layout_is_told_by_its_content(read):
    joined = '{"qid": 2.0, "query": "b", "clips": [[7, 1.5]], "relevant_windows": [], "time_sensitive": true}'
    assert read(f"\ufeff{LINE}\r\n\r\n\ufeff{joined}\r \r\n") == [
        Label("1", "a car", [("a", None)], [(1, 2.5)]),
        Label("2", "b", [("7", 1.5)], [], True),
    ]
    assert read("\ufeffAB12 0.0 6.9##a person sits.\r\n\r\nCD34 9 2##inverted\rCD34 1 2.5##a ## b\r\n") == [
        Label("1", "a person sits.", [("AB12", None)], [(0, 6.9)]),
        Label("4", "a ## b", [("CD34", None)], [(1, 2.5)]),
    ]
    assert read('{"v_a": {"duration": 9,\r\n "timestamps": [[0, 2], [3, 4]], "sentences": ["A", " B"]}}') == [
        Label("v_a:0", "A", [("v_a", None)], [(0, 2)]),
        Label("v_a:1", "B", [("v_a", None)], [(3, 4)]),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{LINE}\n{LINE}", "line 2: qid 1 is on line 1 too"),
        (f"{LINE}\n{LINE[:30]}", "line 2: Invalid JSON"),
        (LINE.replace("2.5", "0.5"), "line 1: .* ends before it starts"),
        (LINE.replace("2.5", "NaN"), "line 1: relevant_windows"),
        (LINE.replace("vid", "video"), "line 1: vid"),
        ("AB12 0 1##a\nAB12 0##b", "line 2 is not VID START END"),
        ('{"v_a": {"timestamps": [[0, 2]], "sentences": []}}', "1 timestamps and 0 sentences"),
        ('{\n"v_a": {\n"timestamps": [[0, 2],],\n"sentences": []}}', "invalid JSON: .* line 3"),
        ("\n", "has no query"),
    ],
)
def test_a_bad_label_is_named(read, text, words):
    with pytest.raises(ValueError, match=words):
        read(text)


def test_features_are_brought_to_ticks_and_clips_are_joined(tmp_path, library):
    rows = np.eye(768, dtype=np.float16)
    np.save(tmp_path / "a.npy", 3 * rows[:4])
    np.savez(tmp_path / "b.npz", features=rows[4:8], times=np.arange(4))
    footage = Footage(tmp_path, 1.0, library)
    (whole,) = footage.samples(Label("1", "a car", [("v_a", None)], [(1, 9)]))
    assert whole.embeddings.argmax(1).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert (whole.events.tolist(), whole.embeddings.max()) == ([[1, 4]], 1)

    # Neither sample may hold the other's occurrence, unmarked.
    first, last = footage.samples(Label("2", "a car", [("a", 2), ("b", 1), ("a", 4)], [(0, 1), (5, 7)]))
    assert (first.embeddings.argmax(1).tolist(), first.events.tolist()) == ([0, 0, 1, 1, 4, 4], [[0, 1]])
    assert (last.embeddings.argmax(1).tolist()[:3], last.events.tolist()) == ([4, 4, 0], [[3, 5]])
    assert (last.stream, last.start_s) == ("a", -1)
    for query, window in (("a car", (20, 30)), ("car " * 70, (1, 2))):
        with pytest.raises(Unusable):
            list(footage.samples(Label("3", query, [("a", None)], [window])))


@pytest.mark.parametrize(
    ("vid", "array", "words"),
    [
        ("a", np.ones((4, 512)), r"a\.npy: .* \(4, 512\), and the base needs \(frames, 768\)"),
        ("a", np.full((4, 768), np.nan), "not finite"),
        ("a", np.array([{}]), "allow_pickle"),
        ("b", np.ones((4, 768)), "no .npy or .npz file named 'b'"),
        ("../a", np.ones((4, 768)), "not a name inside"),
    ],
)
def test_bad_features_are_refused(tmp_path, library, vid, array, words):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=words):
        list(Footage(tmp_path, 2.0, library).samples(Label("1", "a car", [(vid, None)], [])))


def test_a_video_is_encoded_once(tmp_path, library, monkeypatch):
    pictures = [Image.new("RGB", (64, 64), colour) for colour in ("red", "red", "blue", "blue")]
    write_video(tmp_path / "flag.MOV", pictures, rate=4)
    label = Label("1", "plain blue", [("flag", None)], [(0.25, 0.75)])
    (sample,) = Footage(tmp_path, None, library).samples(label)
    assert ((sample.embeddings @ sample.query).argmax(), sample.events.tolist()) == (1, [[0.5, 1]])

    (tmp_path / "text.mp4").write_text("not a video")
    with pytest.raises(ValueError, match=r"cannot read .*text\.mp4"):
        list(Footage(tmp_path, None, library).samples(Label("2", "plain blue", [("text", None)], [])))
    later = Library(library.folder.parents[1], TINY)
    del later.encoders
    (again,) = Footage(tmp_path, None, later).samples(label)
    assert np.array_equal(again.embeddings, sample.embeddings)


def test_another_encoders_embeddings_are_kept_apart(tmp_path):
    Library(tmp_path, TINY).text("a car")
    default = Library(tmp_path)
    default.encoders.texts = lambda _: np.zeros((1, 768))
    assert not default.text("a car").any()


@pytest.mark.slow
def test_two_ranks_learn_what_one_does_and_sign_the_bundle(tmp_path, key, capsys):
    rng, lines = np.random.default_rng(0), []
    scene, thing = unit(rng.normal(size=(2, 768)))
    for qid in range(6):
        rows = scene + rng.normal(0, 0.002, (40, 768))
        rows[8 + 2 * qid : 16 + 2 * qid] += 0.5 * thing
        np.save(tmp_path / f"{qid}.npy", rows)
        line = {"qid": qid, "vid": qid, "query": "a car", "relevant_windows": [[4 + qid, 8 + qid]]}
        lines.append(json.dumps({**line, "time_sensitive": False}))
    (tmp_path / "labels.jsonl").write_text("\n".join(lines))
    flags = ["refresh", f"--labels={tmp_path / 'labels.jsonl'}", f"--features={tmp_path}", "--fps=2"]
    # No such model exists, so the labels must have been enough.
    flags += [f"--base={TINY}", f"--llm={tmp_path}", "--sft-steps=20", "--policy-steps=3"]

    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [sys.executable, *torchrun, "-m", "momentd_train", *flags, "--out=out", f"--key={key}"]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=PATIENCE_S))
    assert (report["promoted"], report["ranks"]) == (True, 2)
    assert report["queries"] == {"a car": {"time_sensitive": False, "by": "label"}}
    assert bundles.read(tmp_path / "out", "site").named.model_dump() == report["bundle"]
    minisign("-V", "-m", tmp_path / "out/manifest.json", "-p", f"{key}.pub")

    # A work folder of its own, or it would resume from the ranks' checkpoints.
    assert cli.main([*flags, f"--out={tmp_path / 'alone'}", f"--work={tmp_path / 'other'}"]) == 0
    ours, alone = (export.read(tmp_path / out, TINY)[0]["car"].weights for out in ("out", "alone"))
    torch.testing.assert_close(ours, alone, atol=0.01, rtol=0)

    assert cli.main([*flags, f"--out={DEFAULT}", f"--work={tmp_path / 'work'}"]) == 2
    assert "not for the site slot" in capsys.readouterr().err
