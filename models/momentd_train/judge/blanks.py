"""Pictures of nothing: a covered lens, an unlit room, a recorder's "no signal".

The encoder finds them fairly like every query, and more like "a person" than an empty scene is.
"""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional

# Black, greys and white; a recorder's blue; a decoder's green; a hand over the lens.
SHADES = ((0, 0, 0), (24, 24, 24), (128, 128, 128), (255, 255, 255), (0, 0, 255), (0, 135, 0), (110, 40, 30))
SIZE = (640, 360)
# What someone who wants such pictures asks for.
PHRASES = (
    *("a black screen", "a blue screen", "a green screen", "a white screen", "a blank picture", "darkness"),
    *("the lights are off", "the camera is covered", "no signal", "static noise"),
)
# Each pair is where a share begins to rise from 0, and where it reaches 1.
LIKENESS = (0.86, 0.91)  # cosine to the nearest blank picture
LIFT = (0.005, 0.025)  # by how much the query fits a look better than it fits any of them
ASKED = (0.5, 0.6)  # cosine to the nearest phrase, once the usual text is taken off both


def pictures() -> Iterator[Image.Image]:
    """Each shade clean, grainy, dark at the corners and under a camera's clock; then snow."""
    grain = np.random.default_rng(0).normal(size=(*SIZE[::-1], 1))
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in SIZE[::-1]), indexing="ij")
    falloff = 1 - 0.3 * (down**2 + across**2)[..., None]

    def picture(shade: tuple[int, int, int], noise: float, light: np.ndarray | float = 1) -> Image.Image:
        return Image.fromarray((np.array(shade) * light + noise * grain).clip(0, 255).astype(np.uint8))

    for shade in SHADES:
        dated, ink = picture(shade, 0), "black" if min(shade) > 200 else "white"
        ImageDraw.Draw(dated).text((16, 12), "2024-03-01 21:45:07", ink, font_size=20)
        yield from (picture(shade, 0), picture(shade, 12), picture(shade, 2, falloff), dated)
    yield picture((128, 128, 128), 90)


def _share(value: Tensor, rise: tuple[float, float]) -> Tensor:
    return ((value - rise[0]) / (rise[1] - rise[0])).clamp(0, 1)


class Blanks(nn.Module):
    pictures: Tensor
    phrases: Tensor

    def __init__(self, pictures: Tensor, phrases: Tensor) -> None:
        """The embeddings of `pictures()` and of `PHRASES`."""
        super().__init__()
        self.register_buffer("pictures", pictures.half())
        self.register_buffer("phrases", phrases.half())

    def forward(self, query: Tensor, looks: Tensor, usual_text: Tensor) -> Tensor:
        """For each look, from 0 to 1: how surely it is blank, with no trace of what the query asks for."""
        pictures, looks = self.pictures.float(), functional.normalize(looks, dim=-1)
        blank = _share((looks @ pictures.T).amax(1), LIKENESS)
        trace = _share(looks @ query - (pictures @ query).amax(), LIFT)
        texts = functional.normalize(torch.cat([query[None], self.phrases.float()]) - usual_text, dim=-1)
        return blank * (1 - trace) * (1 - _share((texts[1:] @ texts[0]).amax(), ASKED))
