"""The workstation's side of the protocol, against Mosquitto and minisign. The test plays the devices."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from conftest import DEFAULT, MOMENTD, ROOT, TINY, free_port, minisign, wait_for

from momentd_train import bundles, cli, parsing
from momentd_train.arrays import unit
from momentd_train.signing import Signer
from momentd_train.workstation import messages
from momentd_train.workstation.work import Work

BASE = bundles.read_base(TINY)
OTHER_BASE = {"name": "newer", "id": "0" * 64}
QUICK = [f"--base={TINY}", "--llm=none", "--sft-steps=25", "--policy-steps=2"]
JPEG = b"\xff\xd8 a picture \xff\xd9"


def sample(name, number=0, **changes):
    """20 s of one scene, in which a thing appears for 4 s."""
    scene, thing = unit(np.random.default_rng(0).normal(size=(2, 768)))
    rng, first = np.random.default_rng(number + 1), 8 + 3 * (number % 6)
    rows = unit(np.stack([scene, scene + 0.5 * thing, scene]) + rng.normal(0, 0.002, (3, 768)))
    scales = np.abs(rows).max(axis=1) / 127
    return {
        "format": 1,
        "id": name,
        "text": "a widget",
        "camera": "dock",
        "zone": None,
        "space": BASE.space.model_dump(),
        "start": (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=number)).isoformat(),
        "step_s": 0.5,
        "frames": [0] * first + [1] * 8 + [2] * (32 - first),
        "codes": base64.b64encode(np.rint(rows / scales[:, None]).astype(np.int8).tobytes()).decode(),
        "scales": scales.tolist(),
        "events": [[first / 2, first / 2 + 4]],
        "unsure": [],
        **changes,
    }


def request(name, samples, **changes):
    return {
        "format": 1,
        "id": name,
        "base": BASE.named.model_dump(),
        "samples": samples,
        "kept": samples,
        **changes,
    }


def model_state(**site):
    return {"format": 1, "base": {"active": BASE.named.model_dump()}, "site": {"active": None, **site}}


@pytest.fixture
def flags(broker, key, tmp_path):
    return ["refresh", f"--broker={broker.url}", f"--key={key}", f"--work={tmp_path / 'work'}", *QUICK]


def verify(content, signature, key):
    key.with_name("signed").write_bytes(content)
    key.with_name("signed.minisig").write_bytes(signature)
    minisign("-V", "-H", "-m", key.with_name("signed"), "-p", f"{key}.pub")


def take_order(broker, device, key):
    """Checks an order and its bundle as a device would."""
    signed = broker.wait(f"momentd/{device}/model/set/site")
    verify(signed["order"].encode(), signed["signature"].encode(), key)
    order = json.loads(signed["order"])
    assert (order["slot"], order["targets"], order["archive"]["store"]) == ("site", [device], device)
    store = f"momentd/{device}/bundle/{order['archive']['sha256']}"
    chunks = broker.under(f"momentd/{device}/bundle/")
    assert {len(chunks[f"{store}/{n}"]) for n in range(len(chunks) - 1)} == {131072}
    packed = b"".join(chunks[f"{store}/{n}"] for n in range(len(chunks)))
    assert (hashlib.sha256(packed).hexdigest(), len(packed)) == (
        order["archive"]["sha256"],
        order["archive"]["bytes"],
    )
    archive = zipfile.ZipFile(io.BytesIO(packed))
    manifest = archive.read("manifest.json")
    verify(manifest, archive.read("manifest.json.minisig"), key)
    assert hashlib.sha256(manifest).hexdigest() == order["bundle"]["id"]
    assert set(archive.namelist()) == {
        "manifest.json",
        "manifest.json.minisig",
        *json.loads(manifest)["files"],
    }
    return order, packed


@pytest.mark.slow
def test_a_site_is_taught_once_through_a_kill_and_a_broker_that_forgets(
    broker, flags, key, spawn, tmp_path, capsys
):
    work, flags = tmp_path / "work", [*flags, "--devices=a,b,c"]
    ids = {"a": ["s0", "s1", "s2", "bad", "foreign"], "b": ["s3", "s4", "s5"]}  # too few, unless pooled
    odd = {
        "bad": {"scales": [0, 1, 1]},
        "foreign": {"space": {**BASE.space.model_dump(), "encoder": "other"}},
    }
    for device, names in ids.items():
        broker.publish(f"momentd/{device}/refresh/request", request(f"r-{device}", names))
        for name in names:
            number = int(name[1]) if name not in odd else 9
            broker.publish(
                f"momentd/{device}/refresh/sample/{name}", sample(name, number, **odd.get(name, {}))
            )
    broker.publish("momentd/b/model/state", model_state(generation=1 << 40))
    broker.publish("momentd/c/refresh/request", request("r-c", [], base=OTHER_BASE))

    command = [sys.executable, "-m", "momentd_train", *flags, "--serve"]
    service = spawn(*command, stderr=subprocess.PIPE)
    state = broker.wait("momentd/a/refresh/state", lambda state: state["phase"] == "training")
    assert state["have"] == ["foreign", "s0", "s1", "s2"]
    assert cli.main(flags) == 2
    assert "another refresh is running" in capsys.readouterr().err
    checkpoint = wait_for(lambda: next(work.glob("checkpoints/*/sft.pt"), None))
    service.kill()
    service.stderr.read()  # the training has this pipe too, so it has ended as well
    written = checkpoint.stat().st_mtime_ns
    assert not list(work.glob("reports/*"))

    # From here on the devices are away, and the broker has lost all that they said.
    broker.start()
    service = spawn(*command)
    state = broker.wait("momentd/a/refresh/state", lambda state: state["phase"] != "training")
    assert state["phase"] == "promoted", state
    assert (
        broker.wait("momentd/b/refresh/state", lambda state: state["phase"] == "promoted")["request"] == "r-b"
    )
    failed = broker.wait("momentd/c/refresh/state", lambda state: state["phase"] == "failed")
    assert "lacks the base newer" in failed["message"]
    assert checkpoint.stat().st_mtime_ns == written
    (order, packed), (other, _) = (take_order(broker, device, key) for device in "ab")
    assert (other["bundle"], other["generation"]) == (order["bundle"], (1 << 40) + 1)
    assert not broker.under("momentd/c/model/set")
    report = json.loads((work / f"reports/{order['bundle']['name']}.json").read_text())
    assert (report["pushed_to"], list(report["left_out"])) == (["a", "b"], ["a/foreign"])
    kept = bundles.read(work / "bundles" / order["bundle"]["id"], "site")
    assert Signer(key, None).pack(kept) == packed

    broker.start()
    assert take_order(broker, "a", key) == (order, packed)
    assert take_order(broker, "b", key)[0] == other
    taken = {"active": order["bundle"], "generation": order["generation"]}
    broker.publish("momentd/a/model/state", model_state(**taken, phase="active"))
    wait_for(lambda: not broker.under("momentd/a/bundle/"))
    assert broker.under("momentd/b/bundle/")
    service.terminate()
    assert service.wait() == 0

    # A rollback that waits for its device stays, and the same samples do not beat their own adapter.
    rollback = {"order": json.dumps({"generation": other["generation"] + 1}), "signature": ""}
    broker.publish("momentd/b/model/set/site", rollback)
    broker.publish("momentd/a/refresh/request", request("again", ["s0", "s1", "s2"]))
    assert cli.main([*flags, "--devices=a,b"]) == 0
    (report,) = json.loads(capsys.readouterr().out)["reports"]
    assert (report["promoted"], report["compared_with"]) == (False, order["bundle"])
    assert not broker.under("momentd/b/bundle/")
    assert broker.wait("momentd/b/model/set/site") == rollback
    assert broker.wait("momentd/a/refresh/state")["phase"] == "kept"


def test_an_adapter_that_cannot_be_compared_with_stays(broker, flags, tmp_path, capsys):
    broker.publish("momentd/shop/model/state", model_state(active={"name": "theirs", "id": "1" * 64}))
    broker.publish("momentd/shop/refresh/request", request("r1", ["s1"]))
    broker.publish("momentd/shop/refresh/sample/s1", sample("s1"))
    assert cli.main([*flags, "--devices=shop"]) == 2
    assert "lacks the active adapter theirs" in capsys.readouterr().err
    (report,) = (json.loads(path.read_text()) for path in tmp_path.glob("work/reports/*"))
    assert (report["failed"], report["unknown_adapter"]["name"]) == (True, "theirs")
    assert not broker.under("momentd/shop/model/set")


def test_samples_are_mirrored_with_their_pictures_and_waited_for(broker, flags, tmp_path, capsys):
    folder = tmp_path / "work/samples/shop"

    def refresh():
        assert cli.main([*flags, "--devices=shop", "--wait=0"]) == 2
        broker.sync()
        return broker.wait("momentd/shop/refresh/state"), capsys.readouterr().err

    for topic, payload in {
        "picture/s1/0": JPEG,
        "picture/s1/1": b"not a JPEG",
        "picture/s1/..": JPEG,
        "sample/s1": sample("s1"),
        "sample/s2": sample("s2"),
        "sample/s3": sample("another"),
        "sample/..": sample(".."),
        "request": request("r1", ["s1", "s2", "s3", "late", "deleted"], kept=["s1", "s2", "s3", "late"]),
    }.items():
        broker.publish(f"momentd/shop/refresh/{topic}", payload)
    state, error = refresh()
    assert (state["have"], state["request"], state["phase"]) == (["s1", "s2"], "r1", "collecting")
    assert "still to come: 1" in error
    stored = {str(path.relative_to(folder)) for path in folder.parent.rglob("*") if path.is_file()}
    assert stored == {"s1/0.jpg", "s1/sample.json", "s2/sample.json"}

    broker.publish("momentd/shop/refresh/request", request("r2", [], kept=["../s1"]))
    state, error = refresh()
    assert (state["have"], state["phase"]) == (["s1", "s2"], "failed")
    assert "kept.0" in error

    broker.publish("momentd/shop/refresh/request", request("r1", ["s1", "s2", "late"], kept=["s2", "late"]))
    assert refresh()[0]["have"] == os.listdir(folder) == ["s2"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "format"),
        ({"id": "s1\n"}, "id"),
        ({"text": " "}, "text"),
        ({"step_s": float("nan")}, "step_s"),
        ({"scales": [1, float("inf"), 1]}, "scales.1"),
        ({"scales": [1, 1]}, "2304 bytes for 2 rows"),
        ({"codes": "A" * 3072}, "all zeros"),
        ({"codes": "?"}, "base64"),
        ({"codes": "A" * (5 << 20)}, "the limit is"),
        ({"frames": [0, -1]}, "a row that is not there"),
        ({"frames": [0] * 201}, "at most 200"),
        ({"events": [[30, 31]]}, "covers none"),
        ({"unsure": [[3, 2]]}, "ends before it starts"),
        ({"start": "2026-03-01T09:30:00"}, "timezone"),
    ],
)
def test_a_bad_sample_is_refused_with_its_cause(changes, words):
    with pytest.raises(ValueError, match=words):
        parsing.parse(messages.DeviceSample, json.dumps({**sample("s1"), **changes}))


def test_the_login_and_tls_come_from_the_daemons_settings(broker, key, tmp_path, capsys):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    for name in ("broker", "client"):
        identity = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        run("openssl", "req", "-x509", *curve, *identity, "-keyout", f"{name}.key", "-out", f"{name}.pem")
    run("mosquitto_passwd", "-b", "-c", "passwords", "desk", "p@ss #word")
    port = free_port()
    files = {
        "cafile": "client.pem",
        "certfile": "broker.pem",
        "keyfile": "broker.key",
        "password_file": "passwords",
    }
    lines = [f"{option} {tmp_path / name}" for option, name in files.items()]
    broker.start("\n".join([f"listener {port} 127.0.0.1", "require_certificate true", *lines]))

    def refresh(password="p@ss #word", ca="broker.pem"):
        (tmp_path / "password").write_bytes(f"{password}\r\n".encode())
        (tmp_path / "momentd.toml").write_text(
            f"device = 'desk'\n[mqtt]\nurl = 'mqtts://127.0.0.1:{port}'\ntopic_prefix = 'acme/video'\n"
            f"username = 'desk'\npassword_file = 'password'\n"
            f"ca_file = '{ca}'\ncert_file = 'client.pem'\nkey_file = 'client.key'\n"
        )
        paths = [f"--config={tmp_path / 'momentd.toml'}", f"--key={key}", f"--work={tmp_path / 'work'}"]
        return cli.main(["refresh", "--devices=shop", *paths]), capsys.readouterr().err

    code, error = refresh(password="mistyped")
    assert code == 2 and "refused the login" in error and "mistyped" not in error
    code, error = refresh(ca="client.pem")
    assert code == 2 and "certificate verify failed" in error
    assert refresh()[0] == 0
    assert broker.wait("acme/video/shop/refresh/state")["request"] is None


@pytest.mark.slow
def test_an_encrypted_key_needs_its_password(tmp_path):
    key, password = tmp_path / "key", tmp_path / "password"
    password.write_text("sésame\n")
    subprocess.run([MOMENTD, "fleet", "keys", "generate", key, "--password-file", password], check=True)
    verify((TINY / "manifest.json").read_bytes(), Signer(key, password).signature(BASE), key)
    with pytest.raises(ValueError, match="needs --password-file"):
        Signer(key, None)
    with pytest.raises(ValueError, match="not a minisign secret key"):
        Signer(tmp_path / "key.pub", None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--devices=shop"], "--devices needs --key"),
        (["--labels=x", "--out=y", "--serve"], "--serve needs --devices"),
        (["--labels=x", "--out=y", "--features=z"], "--features needs --fps"),
        (["--labels=x", "--out=y", "--llm-url=http://127.0.0.1/v1"], "--llm-url needs --llm"),
        (["--labels=x", "--out=y", "--stage=best"], "must be one of"),
    ],
)
def test_flags_that_do_not_fit_are_named(arguments, words, capsys):
    assert cli.main(["refresh", *arguments]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.slow
def test_an_installed_trainer_has_its_bundles(tmp_path):
    """A wheel holds the package's folder alone, with copies for its links."""
    shutil.copytree(ROOT / "models/momentd_train", tmp_path / "momentd_train")
    code = (
        "from momentd_train.cli import curate, refresh\n"
        "print(refresh.bundles.read_base(refresh.DEFAULT_BASE).folder)\n"
        "print(curate.bundles.read(curate.runtime.DEFAULT, 'captioner').folder)"
    )
    folders = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    assert folders.stdout.decode().count(str(tmp_path.resolve())) == 2


def test_a_later_work_folder_and_a_base_without_weights_are_refused(tmp_path):
    (tmp_path / "ledger.json").write_text('{"format": 2}')
    with pytest.raises(ValueError, match="format"), Work(tmp_path).locked():
        pass
    shutil.copy(DEFAULT / "manifest.json", tmp_path)
    with pytest.raises(ValueError, match=r"no checkpoint\.pt"):
        bundles.read_base(tmp_path)
