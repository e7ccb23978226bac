"""The flags of `momentd-train curate` and `explain`."""

import argparse
from pathlib import Path

from momentd_train import bundles
from momentd_train.adapter import export
from momentd_train.adapter.model import Model
from momentd_train.captioner import runtime
from momentd_train.cli import flags
from momentd_train.curation import devices, folder
from momentd_train.curation.agreement import Teachers
from momentd_train.curation.caption_teacher import CaptionTeacher
from momentd_train.curation.grounding_teacher import GroundingTeacher
from momentd_train.data import labels
from momentd_train.data.footage import Footage
from momentd_train.data.library import Library
from momentd_train.encoder.runtime import DEFAULT_BASE
from momentd_train.events import files as event_files
from momentd_train.workstation.broker import Address
from momentd_train.workstation.work import Work

SINCE, LIMIT = "24h", 200
# Each flag, and one that it needs.
CURATE_NEEDS = [
    *((name, "devices") for name in ("config", "broker", "cameras", "since", "until")),
    *((name, "videos") for name in ("labels", "out")),
    ("videos", "out"),
]
EXPLAIN_NEEDS = [("video", "query"), ("video", "span"), ("query", "video"), ("span", "video")]


def _curate(arguments: argparse.Namespace) -> object:
    flags.check_needs(arguments, CURATE_NEEDS)
    given = labels.read(arguments.labels) if arguments.labels else []
    written = folder.LABELS, folder.REMOVED, folder.REPORT
    if given and arguments.labels.resolve() in [(arguments.out / name).resolve() for name in written]:
        raise ValueError(f"{arguments.labels} would be overwritten: choose another --out")
    address = Address(arguments.config, arguments.broker)
    base, work = bundles.read_base(arguments.base or DEFAULT_BASE), Work(arguments.work)
    library = Library(work.folder, base.folder)
    teachers = Teachers(GroundingTeacher(base, library), CaptionTeacher(arguments.captioner, work.folder))
    if arguments.videos:
        head, footage = event_files.load(arguments.captioner), Footage(arguments.videos, None, library)
        return folder.run(teachers, head, footage, given, arguments.out, arguments.limit)
    scope = devices.Scope(arguments.cameras, arguments.since or SINCE, arguments.until, arguments.limit)
    return devices.run(teachers, base.space, address, arguments.devices, work, scope)


def _explain(arguments: argparse.Namespace) -> object:
    from momentd_train.curation import explain  # matplotlib is slow to import

    flags.check_needs(arguments, EXPLAIN_NEEDS)
    if arguments.out.suffix.lower() not in (".png", ".svg"):
        raise ValueError("--out must end in .png or .svg")
    if arguments.video and not arguments.query.strip():
        raise ValueError("--query is empty")
    if arguments.video and arguments.span[0] >= arguments.span[1]:
        raise ValueError("--span must end after it starts")
    base = bundles.read_base(arguments.base or DEFAULT_BASE)
    adapter = arguments.adapter and bundles.read(arguments.adapter, "site")
    if adapter and adapter.manifest["base"]["id"] != base.named.id:
        raise ValueError(f"{arguments.adapter} was trained for another base: name that with --base")
    model = Model.load(base.folder).knowing(export.read(arguments.adapter, base.folder)[0])
    library = Library(arguments.work, base.folder)
    if arguments.sample:
        labelled = explain.of_sample(arguments.sample, base.space)
    else:
        labelled = explain.of_video(arguments.video, arguments.query, tuple(arguments.span), library)
    return explain.run(model, (adapter or base).named.name, labelled, library, arguments.out)


def _curate_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--devices", type=flags.device_names, metavar="A,B", help="the devices of one site")
    add("--videos", type=Path, metavar="DIR", help="a folder of videos")
    add = parser.add_argument
    most = "the most events to examine, in all the videos or on each device"
    add("--limit", type=flags.at_least(int, 0), default=LIMIT, metavar="N", help=most)
    add("--captioner", type=Path, default=runtime.DEFAULT, metavar="DIR", help="its bundle")

    group = parser.add_argument_group("with --devices")
    flags.add_shared(group, "--config", "--broker")
    add = group.add_argument
    add("--cameras", type=flags.names, metavar="A,B", help="only these cameras")
    add("--since", metavar="T", help=f"an RFC 3339 time, or a span ago ({SINCE})")
    add("--until", metavar="T", help="likewise; by default now")

    add = parser.add_argument_group("with --videos").add_argument
    add("--labels", type=Path, metavar="FILE", help="labels to check, in any layout that refresh reads")
    add("--out", type=Path, metavar="DIR", help="gets the curated labels, the removed ones and the report")


def _explain_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--sample", type=Path, metavar="DIR", help="a sample's folder, such as work/samples/DEVICE/ID")
    add("--video", type=Path, metavar="FILE", help="a video, with --query and --span")
    add = parser.add_argument
    add("--query", metavar="TEXT", help="what the label says")
    add("--span", type=flags.at_least(float, 0), nargs=2, metavar=("START", "END"), help="when, in seconds")
    add("--adapter", type=Path, metavar="DIR", help="a site's adapter, such as work/bundles/ID")
    add("--out", type=Path, required=True, metavar="FILE", help="the plot: a .png or .svg file")


def add_commands(command: flags.AddCommand) -> None:
    curate = command("curate", _curate, "Check labels and make new ones, where two teachers agree.")
    explain = command("explain", _explain, "Plot what the head reads in a sample, and what it believes.")
    _curate_flags(curate)
    _explain_flags(explain)
    for parser in (curate, explain):
        parser.allow_abbrev = False
        parser.add_argument("--base", type=Path, metavar="DIR", help="a base bundle, if not the built-in one")
        flags.add_shared(parser, "--work")
