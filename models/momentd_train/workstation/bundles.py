"""Reads bundle folders, and copies them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from momentd_train.encoder import checkpoint
from momentd_train.workstation import files
from momentd_train.workstation.wire import Named, Space

MANIFEST = "manifest.json"
SIGNATURE = f"{MANIFEST}.minisig"
# Links to the repository's bundles, which a wheel has as copies.
SHIPPED = Path(__file__).parents[1] / "shipped"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: dict[str, Any]
    named: Named

    @property
    def space(self) -> Space:
        """A base's embeddings, named as the daemon names them."""
        encoder = self.manifest["encoder"]
        image = encoder["image"]
        mean, std = (np.format_float_positional(np.float32(image[key]), trim="-") for key in ("mean", "std"))
        return Space(
            encoder=f"sha256:{encoder['weights']['sha256']}",
            preprocessing=f"{image['resize']}-{image['size']}/{mean}/{std}",
            dimensions=encoder["dimensions"],
        )

    def copy(self, folder: Path, signature: bytes | None = None) -> None:
        for path in self.folder.iterdir():
            if path.is_file() and path.name not in (MANIFEST, SIGNATURE):
                files.write(folder / path.name, path.read_bytes())
        if signature:
            files.write(folder / SIGNATURE, signature)
        else:
            (folder / SIGNATURE).unlink(missing_ok=True)
        # The manifest goes last, so a copy that was cut short is made again.
        files.write(folder / MANIFEST, (self.folder / MANIFEST).read_bytes())


def read(folder: Path, slot: str) -> Bundle:
    content = (folder / MANIFEST).read_bytes()
    try:
        manifest = json.loads(content)
        named = Named(name=manifest["name"], id=hashlib.sha256(content).hexdigest())
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{folder / MANIFEST} is not a bundle's manifest") from None
    if manifest.get("slot") != slot:
        raise ValueError(f"{folder} holds a bundle that is not for the {slot} slot")
    return Bundle(folder.resolve(), manifest, named)


def read_base(folder: Path) -> Bundle:
    base = read(folder, "base")
    if not (folder / "checkpoint.pt").is_file():
        raise ValueError(f"{folder} has no checkpoint.pt, which training needs")
    encoder = base.manifest.get("encoder", {})
    if (encoder.get("repository"), encoder.get("revision")) != (checkpoint.REPOSITORY, checkpoint.REVISION):
        raise ValueError(f"{folder} has another encoder than this trainer's, {checkpoint.REPOSITORY}")
    return base
