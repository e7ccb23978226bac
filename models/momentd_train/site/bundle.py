"""Writes a site bundle, and reads back the trainer's own checkpoint in one."""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch

from momentd_train.bundle import export
from momentd_train.data.example import context_of
from momentd_train.site import graph, stored
from momentd_train.site.adapter import Skill
from momentd_train.site.model import Model
from momentd_train.site.probe import REACH
from momentd_train.site.split import Mark
from momentd_train.timeple.head import even_anchors
from momentd_train.workstation import bundles, files

FORMAT = 1
CHECKPOINT = "adapter.pt"
REFERENCE_FACTS = (2.0, 0.8, 0.7, 6.0, 0.02)


def base_id(base: Path) -> str:
    return hashlib.sha256((base / "manifest.json").read_bytes()).hexdigest()


def _space(base: Path) -> dict[str, object]:
    return bundles.read(base, "base").space.model_dump()


@torch.no_grad()
def _reference(model: Model, base: Path) -> bytes:
    query = next(iter(model.skills.values())).keys[0]
    window = torch.from_numpy(np.fromfile(base / "reference-window.f32", "<f4")).reshape(-1, len(query))
    look, motion = model.adapter(query)
    context, facts = torch.from_numpy(context_of((window @ look).numpy())), torch.tensor(REFERENCE_FACTS)
    out = model.head(window[None], query[None], context[None], even_anchors(len(window)), torch.tensor(1.0))
    searched = torch.cat([context, torch.tensor([len(window)])])
    reference = {
        "query": query,
        "look": look,
        "motion": motion,
        "context": context,
        "inside": out.inside[0],
        "presence": out.presence[0],
        "facts": facts,
        "confidence": model.judge(query, window[None, :2], facts[None], window, searched)[0],
    }
    lists = {name: value.tolist() for name, value in reference.items()}
    return json.dumps(lists, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def write(model: Model, trained: list[Mark], base: Path, name: str, out: Path) -> None:
    contents = {
        "adapter.onnx": export.graph(model.adapter, {"query": model.bank[0]}, ["look", "motion"], {}),
        "head.onnx": graph.head(model.head),
        "judge.onnx": export.judge_graph(model.judge),
        "reference.json": _reference(model, base),
    }
    manifest = {
        "format": FORMAT,
        "name": name,
        "slot": "site",
        "base": {"name": json.loads((base / "manifest.json").read_bytes())["name"], "id": base_id(base)},
        "scan": {"reach": REACH},
        "files": {file: hashlib.sha256(content).hexdigest() for file, content in contents.items()},
    }
    skills = {word: skill._asdict() for word, skill in model.skills.items()}
    parts = {"base": base_id(base), "space": _space(base), "skills": skills, "trained": trained}
    stored.save(out / CHECKPOINT, parts)
    for file, content in contents.items():
        files.write(out / file, content)
    # The manifest goes last: until then the folder is not a bundle.
    files.write_json(out / "manifest.json", manifest)


def read(folder: Path | None, base: Path) -> tuple[dict[str, Skill], list[Mark]]:
    """The skills, and what they were trained on. They serve any base that has the same embeddings."""
    parts = stored.load(folder / CHECKPOINT) if folder else None
    if not parts or parts.get("space", _space(base)) != _space(base):
        return {}, []
    return {word: Skill(**skill) for word, skill in parts["skills"].items()}, parts["trained"]


def texts(folder: Path | None) -> set[str]:
    return set(stored.load(folder / CHECKPOINT)["skills"]) if folder else set()


def is_for(folder: Path, base: Path) -> bool:
    """A device suspends an adapter that names another base."""
    return bundles.read(folder, "site").manifest["base"]["id"] == base_id(base)
