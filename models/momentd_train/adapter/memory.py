"""What the next adapter takes over from the active one."""

from collections.abc import Collection
from dataclasses import dataclass

from momentd_train.adapter.model import Skill
from momentd_train.adapter.split import SHARED, Mark


@dataclass(frozen=True)
class Memory:
    skills: dict[str, Skill]
    trained: list[Mark]
    # Those that were taught from samples which this refresh lacks, such as a label file's.
    inherited: list[str]


def recall(
    skills: dict[str, Skill], trained: list[Mark], words: Collection[str], devices: Collection[str]
) -> Memory:
    """`words` have samples now, and `devices` have given all that they hold.

    Deleting a word's samples is how a site makes the next adapter forget it. So a word goes only if all that
    taught it came from those devices.
    """
    foreign = {word for word, stream, *_ in trained if stream.partition("/")[0] not in devices}
    inherited = {word if word in skills else SHARED for word in foreign if word not in words} & skills.keys()
    forgotten = skills.keys() - {SHARED, *words, *inherited}
    return Memory(
        {word: skill for word, skill in skills.items() if word not in forgotten},
        [mark for mark in trained if mark[0] not in forgotten],
        sorted(inherited),
    )
