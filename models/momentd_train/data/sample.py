"""One labelled stretch of a site's footage."""

from dataclasses import dataclass

from momentd_train.arrays import Floats


@dataclass(frozen=True)
class Sample:
    """A frame outside `events` and `unsure` is taken not to show the event."""

    id: str
    text: str
    query: Floats  # (width,): the text's unit embedding
    embeddings: Floats  # (frames, width): unit vectors
    step_s: float  # each frame covers this long
    events: Floats  # (occurrences, 2), in seconds from the first frame's start
    unsure: Floats  # (stretches, 2), likewise: time about which nothing is known
    stream: str  # the camera or video. Samples of one stream may overlap in time.
    start_s: float  # on the stream's clock
    time_sensitive: bool = False  # the text would be untrue of the event played backwards
    model_labelled: bool = False  # no person has made or confirmed it
    is_verdict: bool = False  # an operator gave it on a device, and expects answers to follow it
