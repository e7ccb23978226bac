"""What the captioner is asked, and where its answer ends."""

from collections.abc import Sequence
from functools import cache

from pydantic import BaseModel, Field
from tokenizers import Tokenizer

from momentd_train.captioner import checkpoint

QUESTION = "Write a short caption for this image."
# The answer is made to start so. Left free, it often starts "The image shows".
LEAD = "A"
PICTURES = 1
MOST_TOKENS = 32
STOPS = (".", '."', "\n", "<end_of_utterance>")
# The publisher's model tends to invent what follows its first clause. A comma before the verb ends none.
LATE_STOPS, VERBS = (",",), (" is", " are")


@cache
def tokenizer(literal: bool = False) -> Tokenizer:
    loaded = Tokenizer.from_file(str(checkpoint.fetch(checkpoint.TOKENIZER)))
    loaded.encode_special_tokens = literal
    return loaded


def words(text: str) -> list[int]:
    """The tokens of a user's text, in which "<image>" is text and not a control token."""
    return tokenizer(literal=True).encode(text).ids


class Prompt(BaseModel):
    """The part of a bundle's manifest that steers decoding."""

    prompts: list[list[int]] = Field(min_length=1)  # for one picture, for two, and so on
    lead: str
    stops: list[int] = Field(min_length=1)
    late_stops: list[int] = []  # they end only a caption that has one of the `verbs`
    verbs: list[int] = []
    most_tokens: int = Field(gt=0)

    def ends(self, token: int, before: Sequence[int]) -> bool:
        return token in self.stops or (
            token in self.late_stops and any(verb in before for verb in self.verbs)
        )

    def tokens(self, pictures: int) -> list[int]:
        if not 1 <= pictures <= len(self.prompts):
            raise ValueError(f"the captioner takes 1 to {len(self.prompts)} pictures, not {pictures}")
        return self.prompts[pictures - 1]

    def caption(self, answer: Sequence[int]) -> str:
        return " ".join((self.lead + tokenizer().decode(list(answer))).split())


def _tokens(texts: Sequence[str]) -> list[int]:
    return [token for text in texts for token in tokenizer().encode(text).ids]


def default(lead: str = LEAD, late_stops: Sequence[str] = LATE_STOPS) -> Prompt:
    """The publisher's chat template, with each picture whole and not also in tiles."""
    edge = "<fake_token_around_image>"
    picture = f"{edge}<global-img>{'<image>' * checkpoint.IMAGE_TOKENS}{edge}"
    chats = [
        f"<|im_start|>User:{picture * count}{QUESTION}<end_of_utterance>\nAssistant: {lead}".rstrip()
        for count in range(1, PICTURES + 1)
    ]
    return Prompt(
        prompts=[tokenizer().encode(chat).ids for chat in chats],
        lead=lead,
        stops=_tokens(STOPS),
        late_stops=_tokens(late_stops),
        verbs=_tokens(VERBS),
        most_tokens=MOST_TOKENS,
    )
