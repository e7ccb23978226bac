"""What a curation did."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from momentd_train import files
from momentd_train.curation.agreement import Teachers
from momentd_train.workstation import training
from momentd_train.workstation.training import Report


@dataclass
class Tally:
    kept: int = 0
    disputed: int = 0
    events: int = 0
    texts: Counter[str] = field(default_factory=Counter)  # new samples
    left_out: dict[str, str] = field(default_factory=dict)  # why, by sample, event or device


def write(path: Path, teachers: Teachers, tally: Tally) -> Report:
    facts = {"teachers": teachers.names, **vars(tally), "texts": dict(tally.texts.most_common())}
    report = training.report(path.stem, {**facts, "new": tally.texts.total()}, {})
    files.write_json(path, report)
    return report
