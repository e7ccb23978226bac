"""`momentd-train chain`, from labels to a signed bundle that a real daemon installs and runs."""

import json
import subprocess
from functools import partial

import pytest
import torch
from conftest import MOMENTD, TINY, film_ball, free_port

from momentd_train import cli
from momentd_train.captioner import prompt
from momentd_train.captioner.lora import LoraCaptioner
from momentd_train.chain import captions, preference
from momentd_train.chain.settings import Settings
from momentd_train.data.library import Library

pytestmark = pytest.mark.slow
# No untrained captioner would say this of a red ball.
CAPTION = "Purple trolley arrives"
SETTINGS = """device = "depot"
data_dir = "data"
[inference]
base_bundle = "{base}"
[mqtt]
url = "{url}"
[http]
listen = "127.0.0.1:{port}"
[keys.fleet]
public_key_file = "fleet.key.pub"
scope = "fleet"
[cameras.yard]
source = "yard.mov"
"""


def test_a_daemon_installs_the_bundle_and_says_what_it_was_taught(
    broker, spawn, tmp_path, monkeypatch, capsys
):
    def momentd(*arguments):
        done = subprocess.run([MOMENTD, *arguments, "--json"], stdout=subprocess.PIPE)
        assert done.returncode == 0, done.stdout
        return json.loads(done.stdout)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("momentd_train.cli.captioner.Library", partial(Library, base=TINY))
    film_ball(tmp_path / "yard.mov", 40, [(16, 24)])
    (tmp_path / "labels.txt").write_text(f"yard 7.75 11.75##{CAPTION.lower()}.\n")
    momentd("fleet", "keys", "generate", "fleet.key")
    size = ["--head-steps=2", "--caption-steps=16", "--dpo-steps=1", "--pictures=1"]
    flags = ["--labels=labels.txt", "--out=bundle", "--name=depot-1", "--key=fleet.key", *size]
    assert cli.main(["chain", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["events"] == 1

    (tmp_path / "momentd.toml").write_text(SETTINGS.format(url=broker.url, port=free_port(), base=TINY))
    spawn(MOMENTD, "serve", "--config=momentd.toml")
    broker.wait("momentd/depot/status", lambda status: status["cameras"]["yard"]["state"] == "finished")
    momentd("model", "install", "bundle", "--config=momentd.toml")
    answer = momentd("describe", "--config=momentd.toml")
    assert answer["model"] == "depot-1"
    assert [event["caption"] for event in answer["events"]] == [CAPTION]

    (tmp_path / "yard.json").write_text(json.dumps(answer))
    assert cli.main(["score", "labels.txt", "yard.json"]) == 0
    assert json.loads(capsys.readouterr().out)["soda_c"] > 80

    assert cli.main(["export-captioner", "bundle"]) == 2
    assert "has a LoRA" in capsys.readouterr().err


def test_m_dpo_makes_the_better_caption_likelier(monkeypatch):
    torch.manual_seed(0)
    asked = prompt.Prompt(prompts=[[1, 9519, 9531, 42]], lead="", stops=[30], most_tokens=8)
    captioner = LoraCaptioner(asked, 1, torch.device("cpu"))
    captioner._embed = lambda _, more=(): captioner.text.embed_tokens(
        torch.tensor([[*asked.tokens(1), *more]])
    )
    drawn = captioner.sample(None, preference.SAMPLES, 1.0)
    assert len(set(map(tuple, drawn))) > 1
    assert all(30 not in answer[:-1] and (answer[-1] == 30 or len(answer) == 8) for answer in drawn)

    answers = [captions.answer(text, asked) for text in ("a cat sleeps", "a dog runs")]
    monkeypatch.setattr(captioner, "sample", lambda *_: answers)
    packed = captioner.pack(None, answers)
    before = captioner.log_likelihoods(packed).diff().item()
    lessons = [captions.CaptionExample(None, ("a dog runs",))]
    assert captions.align(captioner, lessons, Settings(dpo_steps=2, gamma=100)) == 0
    assert captioner.log_likelihoods(packed).diff().item() == pytest.approx(before)
    assert captions.align(captioner, lessons, Settings(dpo_steps=2)) == 1
    assert captioner.log_likelihoods(packed).diff().item() > before + 0.01
