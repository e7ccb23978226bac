"""The openly licensed pictures that scenes are rendered from, taken from Debian packages."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

PACKAGES = ("tuxpaint-stamps-default", "tuxpaint-data", "opencv-doc")
OPENCV_DATA = Path("usr/share/doc/opencv-doc/examples/data")
OPENCV_BACKGROUNDS = (
    *("graf1.png", "rubberwhale1.png", "leuvenA.jpg", "aloeL.jpg", "basketball1.png", "building.jpg"),
    *("aero1.jpg", "aero3.jpg", "home.jpg", "stuff.jpg", "ela_original.jpg", "left.jpg"),
)
# Folder of stamps -> the words that name any of them.
FAMILIES = {
    "animals/birds": "a bird",
    "animals/mammals": "an animal",
    "animals/fish": "a fish",
    "animals/insects": "an insect",
    "vehicles": "a vehicle",
    "clothes": "a piece of clothing",
    "people": "a person",
    "food": "something to eat",
    "household": "a household object",
    "hobbies/music": "a musical instrument",
}
SMALLEST_SPRITE = 80


@dataclass(frozen=True)
class Sprite:
    """A cut-out with a transparent background."""

    path: Path
    noun: str
    family: str


def unpack(folder: Path) -> Path:
    """Downloads and unpacks the packages under `folder`, once, without installing them."""
    if not folder.exists():
        if not shutil.which("apt-get"):
            raise FileNotFoundError(f"apt-get is missing: unpack {', '.join(PACKAGES)} into {folder}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            subprocess.run(["apt-get", "download", *PACKAGES], cwd=scratch, check=True)
            for package in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg-deb", "-x", package.name, "root"], cwd=scratch, check=True)
            Path(scratch, "root").rename(folder)
    return folder


def backgrounds(root: Path) -> list[Path]:
    photos = sorted((root / "usr/share/tuxpaint/templates").glob("*.jpg"))
    return photos + [root / OPENCV_DATA / name for name in OPENCV_BACKGROUNDS]


def sprites(root: Path) -> list[Sprite]:
    """The stamps whose own description is a plain noun phrase, such as "A fire truck."."""
    found = []
    for folder, family in FAMILIES.items():
        for path in sorted((root / "usr/share/tuxpaint/stamps" / folder).rglob("*.png")):
            description = path.with_suffix(".txt")
            if not description.exists() or max(Image.open(path).size) < SMALLEST_SPRITE:
                continue
            line = description.read_text(encoding="utf-8").splitlines()[0].strip().lower()
            match = re.fullmatch(r"an? ((?:[a-z]+ ){0,2}[a-z]+)\.", line)
            if match and (folder != "people" or match[1] == "fireman"):
                found.append(Sprite(path, "person" if folder == "people" else match[1], family))
    return found
