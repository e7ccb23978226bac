"""Renders fixed-camera scenes: things enter a still background, linger and leave."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from momentd_train.data.sources import Sprite

SIZE = (400, 260)
COLOURS = {
    "red": (200, 30, 30),
    "blue": (30, 70, 200),
    "green": (30, 150, 50),
    "yellow": (230, 210, 40),
    "black": (28, 28, 30),
    "white": (235, 235, 235),
    "grey": (130, 130, 132),
}
PAINTABLE = {"a vehicle", "a piece of clothing", "a person", "a household object"}
IDLE_FRAMES = 6
ENTERING, LINGERING, LEAVING = 0, 1, 2


@dataclass(frozen=True)
class Actor:
    sprite: Sprite
    colour: str | None

    @property
    def names(self) -> list[str]:
        """What is true of the actor, most specific first."""
        nouns = [self.sprite.noun]
        if self.colour:
            person = self.sprite.noun == "person"
            nouns.insert(0, f"person dressed in {self.colour}" if person else f"{self.colour} {nouns[0]}")
        phrases = [f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}" for noun in nouns]
        return list(dict.fromkeys([*phrases, self.sprite.family]))

    def picture(self, size: float) -> Image.Image:
        image = Image.open(self.sprite.path).convert("RGBA")
        if self.colour:
            tone = COLOURS[self.colour]
            shades = ImageOps.autocontrast(image.convert("L"))
            dark, light = tuple(c // 3 for c in tone), tuple(min(255, c + 60) for c in tone)
            painted = ImageOps.colorize(shades, dark, light, mid=tone, midpoint=100).convert("RGBA")
            painted.putalpha(image.getchannel("A"))
            image = painted
        return ImageOps.contain(image, (int(size * 1.3), int(size)))


@dataclass(frozen=True)
class Shot:
    image: Image.Image
    phase: int
    visible: float


def cast(sprites: list[Sprite], count: int, rng: np.random.Generator) -> list[Actor]:
    """A scene's visitors. Most scenes draw on one family, so that most wrong visitors are near misses."""
    families = sorted({sprite.family for sprite in sprites})
    weights = np.array([3.0 if family in ("a person", "a vehicle") else 1.0 for family in families])
    family = rng.choice(families, p=weights / weights.sum())
    share = rng.choice([1.0, 0.6, 0.0], p=[0.5, 0.3, 0.2])
    kin = [sprite for sprite in sprites if sprite.family == family]
    actors = []
    for _ in range(count):
        pool = kin if rng.random() < share else sprites
        sprite = pool[rng.integers(len(pool))]
        plain = not set(sprite.noun.split()) & {*COLOURS, "pink", "silver", "colorful"}
        painted = sprite.family in PAINTABLE and plain
        actors.append(Actor(sprite, str(rng.choice(list(COLOURS))) if painted else None))
    return actors


class Camera:
    """One view of a background, with its own blur, noise and compression."""

    def __init__(self, background: Path, rng: np.random.Generator) -> None:
        self.rng = rng
        photo = Image.open(background).convert("RGBA")
        zoom = rng.uniform(0.45, 1.0)
        left, top = rng.random(2) * (1 - zoom) * photo.size
        view = photo.resize(SIZE, box=(left, top, left + zoom * photo.width, top + zoom * photo.height))
        # Indoor and street views are duller than the photographs at hand.
        view = ImageEnhance.Color(view).enhance(rng.uniform(0.2, 1.0))
        self.view = ImageEnhance.Contrast(view).enhance(rng.uniform(0.4, 1.0))
        self.blur, self.noise = rng.uniform(0.0, 0.9), rng.uniform(0.5, 4.0)
        self.quality = int(rng.integers(40, 90))

    def place(self, actor: Actor) -> None:
        """Makes `actor` part of the background."""
        picture = actor.picture(self.rng.uniform(0.25, 0.5) * SIZE[1])
        left, top = self.rng.random(2) * np.subtract(SIZE, picture.size)
        self.view.alpha_composite(picture, (int(left), int(top)))

    def _expose(self, scene: Image.Image, gain: float) -> Image.Image:
        array = np.asarray(scene.convert("RGB").filter(ImageFilter.GaussianBlur(self.blur)), np.float32)
        array = array * gain + self.rng.normal(0, self.noise, array.shape)
        file = io.BytesIO()
        Image.fromarray(array.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=self.quality)
        return Image.open(file)

    def idle(self) -> list[Image.Image]:
        """The empty scene, from dim to bright."""
        return [self._expose(self.view, gain) for gain in np.linspace(0.8, 1.15, IDLE_FRAMES)]

    def visit(self, actor: Actor) -> Iterator[Shot]:
        rng = self.rng
        picture = actor.picture(rng.uniform(0.3, 0.95) * SIZE[1])
        spot = (0.25 + 0.5 * rng.random(2)) * SIZE

        def crossing() -> list[np.ndarray]:
            """Where the actor is as it comes over an edge: first a sliver of it, then most of it."""
            axis, far_side = int(rng.random() < 0.3), rng.random() < 0.5
            half_way = [rng.uniform(0.3, 0.7)] if rng.random() < 0.6 else []
            points = []
            for share in [rng.uniform(0.06, 0.3), *half_way, rng.uniform(0.6, 1.2)]:
                point, depth = spot.copy(), (share - 0.5) * picture.size[axis]
                point[axis] = SIZE[axis] - depth if far_side else depth
                points.append(point)
            return points

        path = [(ENTERING, point) for point in crossing()]
        path += [(LINGERING, spot + rng.normal(0, 14, 2)) for _ in range(4)]
        path += [(LEAVING, point) for point in crossing()[::-1]]
        for phase, centre in path:
            pose = picture.resize([int(side * rng.uniform(0.85, 1.15)) for side in picture.size])
            pose = pose.rotate(rng.normal(0, 8), Image.Resampling.BILINEAR, expand=True)
            if rng.random() < 0.3:
                pose = ImageOps.mirror(pose)
            if phase != LINGERING and rng.random() < 0.5:
                pose = pose.filter(ImageFilter.BoxBlur((rng.uniform(1, 5), 0)))
            layer = Image.new("RGBA", SIZE)
            layer.paste(pose, (int(centre[0] - pose.width / 2), int(centre[1] - pose.height / 2)))
            visible = np.asarray(layer)[..., 3].sum() / np.asarray(pose)[..., 3].sum()
            scene = Image.alpha_composite(self.view, layer)
            yield Shot(self._expose(scene, rng.uniform(0.92, 1.05)), phase, float(visible))
