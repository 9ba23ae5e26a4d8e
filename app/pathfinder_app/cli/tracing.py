"""The command that traces neurons in a batch."""

import json
from functools import partial
from typing import Annotated, Any

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_app.names import Device
from pathfinder_engine.core.errors import InputError


def trace(
    project: options.ProjectArgument,
    seed: Annotated[list[str] | None, typer.Option(metavar="ID", help="A supervoxel; repeat for more.")] = None,
    point: Annotated[list[str] | None, typer.Option(metavar="X,Y,Z", help="In voxels; repeat for more.")] = None,
    seeds: Annotated[str | None, typer.Option(metavar="TABLE", help="A file of IDs or points.")] = None,
    one_tip: Annotated[bool, typer.Option("--one-tip", help="Start only from the tip nearest each point.")] = False,
    training_free: Annotated[bool, typer.Option("--training-free", help="Leave out SENSE and SHAPE.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the traces, and store nothing.")] = False,
    as_json: options.JsonOption = False,
    config: options.ConfigOption = "default",
    device: options.DeviceOption = Device.AUTO,
    models: options.ModelsOption = None,
) -> None:
    """Trace neurons with Probe-EM, and put the links into the review queue."""
    from pathfinder_engine.core.precedence import run_as_batch

    run_as_batch()
    from pathfinder_app.jobs.seeds import read_seeds, seed_from
    from pathfinder_app.review.ledger import Ledger
    from pathfinder_engine.core.labels import parse_id

    opened, settings = options.opened_with_models(project, config, models)
    ledger = Ledger.of(opened)
    dataset = ledger.dataset(opened.dataset)
    starts = [seed_from(dataset, ledger.cuts.today(parse_id(text)), None, one_tip) for text in seed or ()]
    starts += [seed_from(dataset, None, options.parse_point(text), one_tip) for text in point or ()]
    starts += read_seeds(seeds, dataset, one_tip, ledger.cuts, partial(typer.echo, err=True)) if seeds else []
    if not starts:
        raise InputError("Say where to start, with --seed, --point or --seeds.")
    with shown_progress("Nothing was stored." if dry_run else "The traces that had finished are stored.") as progress:
        from pathfinder_app.jobs.tracing import trace_seeds

        reports = trace_seeds(opened, ledger, starts, settings, device, training_free, not dry_run, progress)
    typer.echo(json.dumps({"traces": reports}, indent=2) if as_json else "\n".join(_lines(reports, dry_run)))


def _lines(reports: list[dict[str, Any]], dry_run: bool) -> list[str]:
    lines = []
    for report in reports:
        followed, doubtful = report["links"], report["doubtful"]
        lines.append(f"Seed {report['seed']}: {len(followed)} followed, {len(doubtful)} doubtful. {report['ending']}")
        for links, note in ((followed, ""), (doubtful, "  doubtful")):
            lines += [f"  {it['a']} -> {it['b']}  {it['evidence']['method']}  {it['score']:.2f}{note}" for it in links]
    return lines if dry_run else [*lines, "The links wait in the Merges queue, and in the page's Trace tab."]
