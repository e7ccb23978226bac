"""From labelled descriptions to a captioner bundle."""

import json
import tempfile
from pathlib import Path

import torch

from momentd_train import bundles
from momentd_train.captioner import export
from momentd_train.captioner.runtime import DEFAULT, Captioner
from momentd_train.chain import captions, times
from momentd_train.chain.data import DescribedVideo
from momentd_train.chain.settings import Settings
from momentd_train.events import files as event_files
from momentd_train.signing import Signer


def run(
    videos: list[DescribedVideo],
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
        times.supervise(head, videos, settings)
        pairs = {"times": times.align(head, videos, settings)}
        event_files.write(head, staged)
        if not json.loads((staged / "events.json").read_bytes())["events"]:
            raise ValueError(
                "the trained head finds no event in its reference window, so devices would refuse it: "
                "label more events, or lower --head-steps"
            )
        examples = captions.examples(videos, Captioner(DEFAULT, work), settings)
        captioner = captions.untrained(settings, device)
        captions.supervise(captioner, examples, settings)
        pairs["captions"] = captions.align(captioner, examples, settings)
        export.write(staged, name, captioner.prompt, captioner.model, captioner.lora())
        bundle = bundles.read(staged, "captioner")
        bundle.copy(out, signer.signature(bundle) if signer else None)
    return {
        "bundle": str(out),
        "signed": signer is not None,
        "timelines": len(videos),
        "events": sum(len(described.events) for described in videos),
        "pictures": len(examples),
        "pairs": pairs,
    }
