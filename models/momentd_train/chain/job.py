"""From labelled timelines to a captioner bundle."""

import json
import tempfile
from pathlib import Path

import torch

from momentd_train.captioner import export
from momentd_train.captioner.runtime import DEFAULT, Captioner
from momentd_train.chain import captions, times
from momentd_train.chain.data import Story
from momentd_train.chain.settings import Settings
from momentd_train.events import files as event_files
from momentd_train.workstation import bundles
from momentd_train.workstation.signing import Signer


def run(
    stories: list[Story],
    settings: Settings,
    *,
    out: Path,
    name: str,
    signer: Signer | None,
    work: Path,
    device: torch.device,
) -> dict[str, object]:
    """Starts from the default bundle's event head, and from the publisher's captioner.

    A bundle that is already in `out` stays whole until the new one is ready.
    """
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary)
        head = event_files.load(DEFAULT).to(device)
        times.supervise(head, stories, settings)
        pairs = {"times": times.align(head, stories, settings)}
        event_files.write(head, staged)
        if not json.loads((staged / "events.json").read_bytes())["events"]:
            raise ValueError(
                "the trained head finds no event in its reference window, so devices would refuse it: "
                "label more events, or lower --head-steps"
            )
        lessons = captions.lessons(stories, Captioner(DEFAULT, work), settings)
        writer = captions.writer(settings, device)
        captions.supervise(writer, lessons, settings)
        pairs["captions"] = captions.align(writer, lessons, settings)
        export.write(staged, name, writer.prompt, writer.model, writer.lora())
        bundle = bundles.read(staged, "captioner")
        bundle.copy(out, signer.signature(bundle) if signer else None)
    return {
        "bundle": str(out),
        "signed": signer is not None,
        "timelines": len(stories),
        "events": sum(len(story.events) for story in stories),
        "pictures": len(lessons),
        "pairs": pairs,
    }
