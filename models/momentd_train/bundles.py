"""Reads, writes and copies bundle folders."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from momentd_train import files
from momentd_train.encoder.checkpoint import WIDTH
from momentd_train.parsing import Message, Name

FORMAT = 1
MANIFEST = "manifest.json"
SIGNATURE = f"{MANIFEST}.minisig"
# Links to the repository's bundles, which a wheel has as copies.
SHIPPED = Path(__file__).parent / "shipped"


class Space(Message):
    encoder: str
    preprocessing: str
    dimensions: Annotated[int, Field(gt=0)]


class Named(Message):
    name: Name
    id: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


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
        named = Named(name=manifest["name"], id=files.sha256(content))
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{folder / MANIFEST} is not a bundle's manifest") from None
    if manifest.get("slot") != slot:
        raise ValueError(f"{folder} holds a bundle that is not for the {slot} slot")
    return Bundle(folder.resolve(), manifest, named)


def read_base(folder: Path) -> Bundle:
    base = read(folder, "base")
    if not (folder / "checkpoint.pt").is_file():
        raise ValueError(f"{folder} has no checkpoint.pt, which training needs")
    if base.manifest.get("encoder", {}).get("dimensions") != WIDTH:
        raise ValueError(f"{folder} has an encoder that does not give this trainer's {WIDTH} dimensions")
    return base


def file_entry(name: str, path: Path) -> dict[str, str | int]:
    """How a manifest names a model's weights or tokenizer."""
    return {"name": name, "bytes": path.stat().st_size, "sha256": files.sha256(path)}


def write(
    folder: Path,
    name: str,
    slot: str,
    fields: dict[str, Any],
    contents: dict[str, bytes],
    present: Iterable[str] = (),
) -> None:
    """Writes `contents`, and a manifest with `fields`. It also lists the files that are `present` already."""
    for file, content in contents.items():
        files.write(folder / file, content)
    hashes = {file: files.sha256(folder / file) for file in sorted([*contents, *present])}
    # The manifest goes last: until then its hashes mark the folder as incomplete.
    files.write_json(
        folder / MANIFEST, {"format": FORMAT, "name": name, "slot": slot, **fields, "files": hashes}
    )
