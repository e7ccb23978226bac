"""`curate` and `explain`: on files with the real teachers, and on a daemon with the tiny base."""

import json
import uuid
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pytest
from conftest import MOMENTD, ROOT, TINY, film_ball, free_port, wait_for
from PIL import Image

from momentd_train import cli
from momentd_train.cli import curate
from momentd_train.data import labels
from momentd_train.intervals import iou

BALL = "a red ball"
# The ball's visits to a field, in seconds.
VISITS = [(20 + 25 * number, 26 + 25 * number) for number in range(6)]
QUICK = ["--llm=none", "--sft-steps=10", "--stage=none"]


def film(path, visits):
    film_ball(path, 2 * visits[-1][1] + 36, [(2 * start, 2 * end) for start, end in visits])


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """The commands share it, and load each model once."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("Library", "CaptionTeacher"):
            patch.setattr(curate, name, cache(getattr(curate, name)))
        yield tmp_path_factory.mktemp("work")


@pytest.fixture
def train(work, tmp_path, monkeypatch, capsys):
    """Runs a command in the test's folder, and gives its JSON or its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        ended = cli.main([*map(str, arguments), f"--work={work}"])
        out, error = capsys.readouterr()
        assert ended == code, error
        return error if code else json.loads(out)

    return run


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_labels_stand_only_where_the_teachers_find_them(train, tmp_path):
    film(tmp_path / "videos/field.mov", VISITS)
    given = [
        {"qid": "good", "query": BALL, "relevant_windows": [VISITS[0]], "split": "train"},
        {"qid": "shifted", "query": BALL, "relevant_windows": [[49, 55]]},
        {"qid": "mixed", "query": BALL, "relevant_windows": [VISITS[2], [82, 88]]},
        {"qid": "absent", "query": "a dog", "relevant_windows": []},
        {"qid": "denied", "query": BALL, "relevant_windows": []},
        {"qid": "outside", "query": BALL, "relevant_windows": [[900, 910]]},
        {"qid": "long", "query": "ball " * 70, "relevant_windows": [VISITS[0]]},
    ]
    rows = (json.dumps({**line, "vid": "field"}) for line in given)
    (tmp_path / "given.jsonl").write_text("\ufeff" + "\r\n\r\n".join(rows))
    report = train("curate", "--videos=videos", "--labels=given.jsonl", "--out=out")
    assert (report["format"], report["kept"], report["disputed"], report["new"]) == (1, 3, 5, 0)
    assert report == json.loads((tmp_path / "out/report.json").read_text())

    good, mixed, absent = lines(tmp_path / "out/labels.jsonl")
    assert (good["split"], absent["qid"]) == ("train", "absent")
    assert (mixed["relevant_windows"], mixed["unsure_windows"]) == ([list(VISITS[2])], [[82, 88]])
    removed = {line["qid"]: line for line in lines(tmp_path / "out/removed.jsonl")}
    assert list(removed) == ["shifted", "mixed", "denied", "outside", "long"]
    assert removed["shifted"]["proposal"]["query"] == removed["denied"]["proposal"]["query"] == BALL
    assert iou(removed["shifted"]["proposal"]["window"], VISITS[1]) > 0.8
    assert "cover none" in removed["outside"]["reason"]
    assert "tokens" in removed["long"]["reason"]


@pytest.mark.slow
def test_videos_with_no_labels_get_model_labelled_ones(train, tmp_path):
    film(tmp_path / "videos/field.mov", VISITS)
    (tmp_path / "videos/cut short.mp4").write_text("not a video")
    report = train("curate", "--videos=videos", "--out=out")
    assert (report["new"], list(report["left_out"])) == (len(VISITS), ["cut short"])
    (made,) = labels.read(tmp_path / "out/labels.jsonl")
    assert made.model_labelled and "ball" in made.query
    assert min(map(iou, made.windows, VISITS)) > 0.8
    assert train("curate", "--videos=videos", "--out=out", "--limit=2")["new"] == 2
    (fewer,) = labels.read(tmp_path / "out/labels.jsonl")
    assert fewer.windows + fewer.unsure == pytest.approx(np.array(made.windows), abs=1)

    report = train("refresh", "--labels=out/labels.jsonl", "--videos=videos", "--out=adapter", *QUICK)
    assert (report["samples"], report["model_labelled"]) == (1, 1)


@pytest.mark.slow
def test_explain_draws_a_label_beside_the_answer(train, tmp_path):
    film(tmp_path / "videos/field.mov", VISITS)
    flags = ["explain", "--video=videos/field.mov", f"--query={BALL}"]
    found = train(*flags, "--span", 23, 29, "--out=plot.png")
    assert iou(found["answer"], VISITS[0]) > 0.8
    assert found["iou"] == pytest.approx(iou(found["answer"], (23, 29)), abs=0.01)
    assert Image.open(tmp_path / "plot.png").format == "PNG"
    assert "starts after the video" in train(*flags, "--span", 900, 910, "--out=plot.png", code=2)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("curate --videos=.", "--videos needs --out"),
        ("curate --videos=. --out=out --since=1h", "--since needs --devices"),
        ("curate --videos=nowhere --out=out", "there is no video in nowhere"),
        ("curate --videos=. --out=out --labels=labels.jsonl", "no video named 'gone'"),
        ("curate --videos=. --out=. --labels=labels.jsonl", "would be overwritten"),
        ("explain --video=a.mp4 --query=a --out=a.png", "--video needs --span"),
        ("explain --video=a.mp4 --query=a --span 2 1 --out=a.png", "must end after"),
        ("explain --video=a.mp4 --query=a --span 1 2 --out=a.png", "no video at a.mp4"),
        ("explain --sample=labels.jsonl --out=a.png", "is not a sample"),
        ("explain --sample=labels.jsonl --out=a.gif", ".png or .svg"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(train, tmp_path, command, words):
    (tmp_path / "labels.jsonl").write_text("gone 1 2##a car")
    assert words in train(*command.split(), code=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["gone 1 2##a car"]


class Device:
    """The curator logs in under the example ACL."""

    def __init__(self, folder, broker, spawn):
        self.folder, self.broker, port = folder, broker, free_port()
        acl = ROOT / "deploy/mosquitto.acl"
        broker.start(f"listener {port} 127.0.0.1\nallow_anonymous true\nacl_file {acl}")
        self.flags = ["--devices=shop-1", f"--broker=mqtt://curator@127.0.0.1:{port}", f"--base={TINY}"]
        film(folder / "field.mov", VISITS)
        (folder / "momentd.toml").write_text(
            f"device = 'shop-1'\ndata_dir = 'data'\ncache_dir = 'cache'\n[mqtt]\nurl = '{broker.url}'\n"
            f"[inference]\nbase_bundle = '{TINY}'\n"
            f"[http]\nlisten = '127.0.0.1:{free_port()}'\n"
            "[cameras.field]\nsource = 'field.mov'\n[refresh]\nenabled = true\nafter_samples = 1\n"
        )
        self.process = spawn(MOMENTD, "serve", "--config=momentd.toml", cwd=folder)
        broker.wait("momentd/shop-1/status", lambda status: status["cameras"]["field"]["state"] == "finished")
        self.answer = self.ask("query", text=BALL)
        self.origin = datetime.fromisoformat(self.answer["coverage"][0]["start"])

    def ask(self, topic, **fields):
        name = uuid.uuid4().hex
        self.broker.publish(f"momentd/shop-1/{topic}", {"id": name, **fields}, retain=False)
        reply = self.broker.wait(f"momentd/shop-1/answer/{name}")
        assert "error" not in reply, reply
        return reply

    def mark(self, span):
        start, end = ((self.origin + timedelta(seconds=at)).isoformat() for at in span)
        fields = {"answer_id": self.answer["answer_id"], "verdict": "missed", "start": start, "end": end}
        return self.ask("feedback", **fields)["sample_id"]

    def span(self, label):
        return [
            (datetime.fromisoformat(label[end]) - self.origin).total_seconds() for end in ("start", "end")
        ]

    def shares(self, count):
        self.broker.wait("momentd/shop-1/refresh/request", lambda request: len(request["samples"]) == count)
        wait_for(lambda: len(self.broker.under("momentd/shop-1/refresh/sample/")) == count)


@pytest.mark.slow
def test_a_devices_footage_fills_its_review_queue_and_feeds_a_refresh(
    train, work, tmp_path, broker, spawn, key
):
    device = Device(tmp_path, broker, spawn)
    good, shifted = device.mark(VISITS[0]), device.mark((49, 55))
    device.shares(2)
    assert "no device has a camera named gate" in train("curate", *device.flags, "--cameras=gate", code=2)
    report = train("curate", *device.flags)
    assert (report["kept"], report["disputed"], report["texts"], report["left_out"]) == (1, 1, {BALL: 5}, {})

    dispute, *new = device.ask("reviews")["reviews"]
    assert (dispute["sample_id"], dispute["teachers"]) == (shifted, report["teachers"])
    assert iou(device.span(dispute["proposal"]), VISITS[1]) > 0.8
    assert [review["original"] for review in new] == [None] * 5
    assert min(map(iou, (device.span(review["proposal"]) for review in new), VISITS[1:])) > 0.8

    # What a person has settled is not raised again.
    device.shares(7)
    for review, decision in ((dispute, "delete"), (new[0], "delete"), (new[1], "keep"), (new[2], "keep")):
        device.ask("review", review_id=review["review_id"], decision=decision)
    device.shares(5)
    assert train("curate", *device.flags)["new"] == 0
    assert device.ask("reviews")["waiting"] == 2

    flags = ["--devices=shop-1", f"--broker={broker.url}", f"--key={key}", f"--base={TINY}", *QUICK]
    (report,) = train("refresh", *flags)["reports"]
    word = report["words"]["red ball"]
    assert (report["model_labelled"], word["judged_by"], word["trained"]) == (2, "operator", 3)
    sample = work / "samples/shop-1" / good
    assert train("explain", f"--sample={sample}", f"--base={TINY}", "--out=plot.svg")["iou"] > 0.8

    device.process.terminate()
    device.process.wait()
    broker.sync()
    assert "shop-1: it is offline" in train("curate", *device.flags, code=2)
