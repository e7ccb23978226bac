"""Teaches one adapter all of the study's test tasks, and scores it with `momentd eval`, on video files."""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import adapter_data as data
import numpy as np
import torch

from momentd_train.adapter import refresh
from momentd_train.adapter.settings import Settings
from momentd_train.arrays import runs
from momentd_train.data.composed import Part, Question
from momentd_train.data.corpus import Visit
from momentd_train.data.library import Library
from momentd_train.data.video import TICK_S
from momentd_train.files import json_lines

SCORES = ("queries", "miou", "r1_05", "present_found", "absent_rejected", "f1_05", "tdd")
Groups = dict[str, list[Question]]


def _rendered(library: Library, work: Path, index: int, videos: Path) -> Iterator[tuple[str, Question]]:
    """Writes the site's later visits as videos, and gives questions composed of them, with their groups."""
    place, rng = data.site(library, work, index), np.random.default_rng([12, index])
    idle, filmed, filmed_others = data.film(work, index)
    later = place.visits[data.TAUGHT_VISITS :] + place.others[data.OTHERS_SEEN :]
    ticks = [data.paced(visit, rng) for visit in later]
    data.write_video(videos / f"{index}-idle.mp4", [idle[-3]] * data.LONGEST_PAUSE, crf="18")
    for number, (_, shots) in enumerate(filmed[data.TAUGHT_VISITS :] + filmed_others[data.OTHERS_SEEN :]):
        data.write_video(
            videos / f"{index}-{number}.mp4", [shots[tick].image for tick in ticks[number]], crf="18"
        )

    def question(text: str, cast: list[int], wanted: Visit, kind: str) -> Question:
        def pause() -> Part:
            return Part(f"{index}-idle", TICK_S * int(rng.integers(3, data.LONGEST_PAUSE)))

        parts = [pause()]
        for number in rng.permutation(cast):
            visit, own = later[number], ticks[number]
            events = runs(data.shown(visit, own, kind) & (wanted.names[0] in visit.names))
            # A tick is centred on its frame.
            windows = tuple((max(0, first - 0.5) * TICK_S, (end - 0.5) * TICK_S) for first, end in events)
            parts += [Part(f"{index}-{number}", (len(own) - 0.5) * TICK_S, windows), pause()]
        return Question(text, parts)

    def others(count: int) -> list[int]:
        return rng.choice(range(data.LATER_VISITS, len(later)), count, replace=count > data.OTHERS).tolist()

    casts = [[number] for number in range(data.LATER_VISITS)] + [[], []]
    for kind, group in data.GROUPS.items():
        for cast in casts:
            yield group, question(place.text(index, kind), cast + others(3), later[0], kind)
    for kind in ("word", "arrives"):
        for cast in casts[::2]:
            long = question(place.text(index, kind), cast + others(data.MANY_VISITS), later[0], kind)
            yield f"{data.GROUPS[kind]}, 4 hours", long
    everyone = list(range(data.LATER_VISITS - 1, len(later)))
    for visit in later[data.LATER_VISITS - 1 :]:
        yield "rendered, general", question(visit.names[0], everyone, visit, "is in view")


def _groups(library: Library, work: Path, footage: Path, videos: Path) -> Groups:
    groups: Groups = defaultdict(list)
    for index in data.SITES["test"]:
        for group, question in _rendered(library, work, index, videos):
            groups[group].append(question)
    _, test = data.fall_clips(footage)
    for text, group in data.FALL_GROUPS.items():
        groups[group] = data.fall_questions(text, test)
        many = data.MANY_CLIPS, data.MANY_CLIPS + 1
        groups[f"{group}, 4 hours"] = data.fall_questions(text, test, 1, many)
    return groups


def _labels(path: Path, group: str, questions: list[Question]) -> Path:
    sensitive = {"time_sensitive": ", sensitive" in group}
    path.write_bytes(json_lines(question.line(qid) | sensitive for qid, question in enumerate(questions, 1)))
    return path


def _evaluate(momentd: Path, labels: Path, videos: Path, *more: str | Path) -> dict[str, object]:
    command = [momentd, "eval", labels, "--videos", videos, "--method", "head", "--json", *more]
    scores = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {name: value for name, value in scores.items() if name.startswith(SCORES)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the folder that holds falls/ and fixed-camera/")
    parser.add_argument("--momentd", type=Path, default=Path("target/release/momentd"))
    parser.add_argument("--group", default="", help="only the groups whose name holds this")
    parser.add_argument(
        "--work", type=Path, default=data.BASE.with_name("work"), help="caches the embeddings"
    )
    arguments = parser.parse_args()
    footage, work = arguments.footage, arguments.work
    for needed in (footage / "falls/labels.jsonl", footage / "fixed-camera/labels.jsonl", arguments.momentd):
        if not needed.is_file():
            parser.error(f"{needed} does not exist")
    torch.set_flush_denormal(True)
    library, adapter = Library(work), work / "adapter"
    samples = [sample for task in data.tasks(library, work, footage, "test") for sample in task.samples]
    report = refresh.run(data.BASE, samples, Settings(), adapter, adapter / "bundle", "study", None)
    print(json.dumps(report), flush=True)
    if not report["promoted"]:
        raise SystemExit(report["reason"])
    with tempfile.TemporaryDirectory() as folder:
        videos = Path(folder)
        sets = {
            group: (_labels(videos / f"{group}.jsonl", group, own), footage if "falls" in group else videos)
            for group, own in _groups(library, work, footage, videos).items()
        }
        sets["fixed-camera, general"] = footage / "fixed-camera/labels.jsonl", footage / "fixed-camera"
        for group in sorted(name for name in sets if arguments.group in name):
            base = _evaluate(arguments.momentd, *sets[group])
            site = _evaluate(arguments.momentd, *sets[group], "--bundle", adapter / "bundle")
            print(json.dumps({"group": group, "base": base, "site": site}), flush=True)


if __name__ == "__main__":
    main()
