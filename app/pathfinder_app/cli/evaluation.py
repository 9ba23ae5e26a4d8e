"""The commands that score a project, its tracing and its queue against a reference."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_app.names import Device, Variant

BUDGETS = (250, 500, 1000, 2000, 5000)

TruthOption = Annotated[str, typer.Option(metavar="SOURCE", help="Labels on the project's voxels, or SWC skeletons.")]
TruthClassesOption = Annotated[
    str | None, typer.Option(metavar="SOURCE|TABLE", help="The reference's classes. [default: the SWC types]")
]
SwcUnitOption = Annotated[str, typer.Option(metavar="NM|X,Y,Z", help="One unit of the SWC files, in nm.")]


def evaluate(
    project: options.ProjectArgument,
    truth: TruthOption,
    merge_nodes: Annotated[int, typer.Option(min=1, help="Skeleton nodes of a second neuron that make a merge.")] = 10,
    only_class: Annotated[str | None, typer.Option(metavar="NAME", help="Score one class, such as axon.")] = None,
    truth_classes: TruthClassesOption = None,
    border_nm: Annotated[float, typer.Option(min=0, help="Segments that stay this near a face are not splits.")] = 0,
    node_spacing_nm: Annotated[
        float | None, typer.Option(min=100, help="Subsample the reference's nodes to this mean separation.")
    ] = None,
    tip_erosion_nm: Annotated[float, typer.Option(min=0, help="Shorten the reference's tips by this length.")] = 0,
    swc_unit: SwcUnitOption = "1000",
    plot: Annotated[Path | None, typer.Option(help="For the trade-off. [default: PROJECT/trade-off.png]")] = None,
    axes: options.AxesOption = None,
    as_json: options.JsonOption = False,
    config: options.ConfigOption = "default",
) -> None:
    """Score each state and stage, the split suspects and the merger flags against a reference."""
    from pathfinder_app.config import load_config
    from pathfinder_app.jobs.evaluate import evaluate
    from pathfinder_app.project import Project
    from pathfinder_engine.metrics.reference import Protocol

    protocol = Protocol(merge_nodes, axes, options.parse_unit(swc_unit), only_class, truth_classes, border_nm)
    with shown_progress("Nothing was changed.") as progress:
        report = evaluate(
            Project(project), truth, protocol, load_config(config), plot, progress, node_spacing_nm, tip_erosion_nm
        )
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))


def evaluate_tracing(
    project: options.ProjectArgument,
    truth: TruthOption,
    variant: Annotated[
        list[Variant] | None, typer.Option(case_sensitive=False, help="Repeat for more. [default: default]")
    ] = None,
    neurons: Annotated[int, typer.Option(min=1, help="Those with most nodes outside their seed.")] = 20,
    every: Annotated[int, typer.Option(min=1, help="Trace only every so many of those.")] = 1,
    offset: Annotated[int, typer.Option(min=0, help="Index of the first of those to trace.")] = 0,
    most_supervoxels: Annotated[int, typer.Option(min=2, help="Larger neurons are left out.")] = 40,
    most_verdicts: Annotated[int | None, typer.Option(min=1, help="Stop a trace after this many.")] = None,
    seed_class: Annotated[str | None, typer.Option(metavar="NAME", help="Seed in a class, such as soma.")] = None,
    truth_classes: TruthClassesOption = None,
    swc_unit: SwcUnitOption = "1000",
    axes: options.AxesOption = None,
    as_json: options.JsonOption = False,
    config: options.ConfigOption = "default",
    device: options.DeviceOption = Device.AUTO,
    models: options.ModelsOption = None,
) -> None:
    """Trace neurons of a reference from one seed each, and score the traces. This stores nothing."""

    opened, settings = options.opened_with_models(project, config, models)
    with shown_progress("Nothing was changed.") as progress:
        from pathfinder_app.jobs.evaluate_tracing import Trial, evaluate_tracing
        from pathfinder_engine.metrics.reference import Protocol

        unit_nm = options.parse_unit(swc_unit)
        protocol = Protocol(axes=axes, swc_unit_nm=unit_nm, classes=truth_classes, seed_class=seed_class)
        trial, variants = Trial(neurons, every, most_supervoxels, most_verdicts, offset), variant or [Variant.DEFAULT]
        report = evaluate_tracing(opened, truth, protocol, trial, variants, settings, device, progress)
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(_tracing_lines(report)))


def evaluate_mergers(
    project: options.ProjectArgument,
    truth: Annotated[str, typer.Option(metavar="SOURCE", help="Labels on the project's voxels.")],
    plant: Annotated[int, typer.Option(min=0, help="Also plant so many mergers, in a scratch copy.")] = 0,
    axes: options.AxesOption = None,
    as_json: options.JsonOption = False,
    config: options.ConfigOption = "default",
    device: options.DeviceOption = Device.AUTO,
    models: options.ModelsOption = None,
) -> None:
    """Score the merger flags, and the cut that is proposed at each. This stores nothing."""
    opened, settings = options.opened_with_models(project, config, models)
    with shown_progress("Nothing was changed.") as progress:
        from pathfinder_app.jobs.evaluate_mergers import evaluate_mergers
        from pathfinder_engine.metrics.reference import Protocol

        report = evaluate_mergers(opened, truth, Protocol(axes=axes), plant, settings, device, progress)
    header = "Mergers   Count  Flagged  Found  At the junction  Cuts  Right  Clean  Mended"
    row = "{:<8}{mergers:7}{flagged:9}{real:7}{at_the_junction:17}{cuts:6}{right:7}{clean:7}{mended:8}"
    lines = [header, *(row.format(name, **scores) for name, scores in report.items())]
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines))


def simulate(
    project: options.ProjectArgument,
    truth: TruthOption,
    decisions: Annotated[int, typer.Option(min=1, help="Stop after so many.")] = 5000,
    error_rate: Annotated[float, typer.Option(min=0, max=1, help="The share of answers that are wrong.")] = 0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    plot: Annotated[Path | None, typer.Option(help="[default: PROJECT/simulation.png]")] = None,
    keep: Annotated[Path | None, typer.Option(help="A new project that gets the queue's answers.")] = None,
    swc_unit: SwcUnitOption = "1000",
    axes: options.AxesOption = None,
    as_json: options.JsonOption = False,
    config: options.ConfigOption = "default",
) -> None:
    """Play a proofreader from a reference through the queue of merges, and plot nERL against decisions."""
    from pathfinder_app.config import load_config
    from pathfinder_app.jobs.simulate import Player, simulate
    from pathfinder_app.project import Project
    from pathfinder_engine.metrics.reference import Protocol

    protocol, player = (
        Protocol(axes=axes, swc_unit_nm=options.parse_unit(swc_unit)),
        Player(decisions, error_rate, seed),
    )
    with shown_progress("Nothing was changed.") as progress:
        report = simulate(Project(project), truth, protocol, player, load_config(config), plot, progress, keep)
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(_simulation_lines(report)))


def _simulation_lines(report: dict[str, Any]) -> list[str]:
    lines = ["Order           Decisions    nERL   True"]
    for name, run in report["orders"].items():
        shown = (count for count in run["curve"] if count in BUDGETS or count == max(run["curve"]))
        lines += ["{:<15}{:10,}{nerl:8.3f}{true:7.0%}".format(name, count, **run["curve"][count]) for count in shown]
    return [
        *lines,
        "",
        "nERL is {base:.3f} for the supervoxels, {auto:.3f} for auto, and {oracle:.3f} with every true merge.".format(
            **report["nerl"]
        ),
        f"The queue's calibration error is {report['orders']['queue']['calibration_error']:.3f}.",
        f"The curves are plotted in {report['plot']}.",
    ]


def _tracing_lines(report: dict[str, Any]) -> list[str]:
    lines = ["Variant          Recall  Precision     F1  Links (true)  Doubtful (true)  Cut short  Verified  ms each"]
    row = "{:<16}{recall:7.3f}{precision:11.3f}{f1:7.3f}{links:7} ({true_links:4}){doubtful:10} ({true_doubtful:4})"
    row += "{cut_short:11}{verified:10}{:9.0f}"
    return lines + [
        row.format(name, 1000 * it["seconds"] / max(it["verified"], 1), **it) for name, it in report.items()
    ]


def _score_table(title: str, rows: dict[str, dict[str, float]]) -> list[str]:
    header = f"{title:<18}  nERL  Splits  Merges  Omitted nodes"
    row = "{:<18}{nerl:6.3f}{splits:8}{merges:8}{omitted_nodes:15.1%}"
    if all("vi" in scores for scores in rows.values()):
        header += "      VI  (split + merge)  Omitted voxels"
        row += "{vi:8.3f}  ({vi_split:.3f} + {vi_merge:.3f}){omitted_voxels:16.1%}"
    return [header, *(row.format(name, **scores) for name, scores in rows.items())]


def _lines(report: dict[str, Any]) -> list[str]:
    lines = _score_table("State", report["states"])
    if "stages" in report:
        lines += ["", *_score_table("Stage", report["stages"])]
    protocol = [f"Merge tolerance: {report['merge_nodes']} nodes."]
    protocol += [f"Class: {report['only_class']}."] if report["only_class"] else []
    protocol += [f"Border: {report['border_nm']:g} nm."] if report["border_nm"] else []
    protocol += [f"Node spacing: {report['node_spacing_nm']:g} nm."] if report["node_spacing_nm"] else []
    protocol += [f"Tip erosion: {report['tip_erosion_nm']:g} nm."] if report["tip_erosion_nm"] else []
    lines.append(" ".join(protocol))
    if "suspects" in report:
        lines += ["", "State      Suspects      Listed    Real  At the cut  Share of true splits"]
        row = "{:<11}{:<12}{listed:8}{real:8}{at_the_cut:12}{splits_found:22.1%}"
        for state, kinds in report["suspects"].items():
            lines += [row.format(state, kind, **scores) for kind, scores in kinds.items()]
        mergers = (
            "The {flagged} flagged supervoxels include {real} of the {mergers} real mergers,"
            " {at_the_junction} of them at the junction."
        )
        lines += ["", mergers.format(**report["mergers"])]
    if "recall" in report:
        recall = (
            "The candidates reach {all:.1%} of the cable that merges can add, and the touching ones {touching:.1%}."
        )
        lines.append(recall.format(**report["recall"]))
    return lines + ([f"The split-merge trade-off is plotted in {report['plot']}."] if "plot" in report else [])
