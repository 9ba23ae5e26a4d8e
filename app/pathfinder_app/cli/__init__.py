"""The `pathfinder` command. Each command imports what it needs when it runs, so that the light ones start at once."""

import sys

import typer

from pathfinder_app.cli import (
    accounts,
    analysis,
    bench,
    evaluation,
    exchange,
    projects,
    serving,
    tracing,
    training,
    upkeep,
)
from pathfinder_engine.core.errors import InputError, first_line

app = typer.Typer(
    help="Machine-guided proofreading of EM neuron segmentations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    serving.demo,
    projects.init,
    projects.info,
    exchange.import_agglomeration,
    exchange.import_proposals,
    exchange.import_points,
    analysis.precompute,
    serving.serve,
    tracing.trace,
    exchange.export,
    upkeep.backup,
    upkeep.restore,
    upkeep.move_database,
    upkeep.claim_database,
    upkeep.doctor,
    evaluation.evaluate,
    evaluation.evaluate_tracing,
    evaluation.evaluate_mergers,
    evaluation.simulate,
    training.train,
    training.import_ffn,
    projects.generate,
    bench.bench,
):
    app.command()(command)
app.add_typer(accounts.users, name="users")


def main() -> None:
    try:
        app(prog_name="pathfinder")
    except InputError as error:
        sys.exit(str(error))
    except ImportError as error:
        if not isinstance(error.__cause__, KeyboardInterrupt):  # Ctrl-C while a compiled library loads.
            raise
        sys.exit(130)
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
    except Exception as error:
        from sqlalchemy.exc import DatabaseError

        if not isinstance(error, DatabaseError):
            raise
        sys.exit(f"Nothing was saved, because the database reports: {first_line(error.orig)}.")
