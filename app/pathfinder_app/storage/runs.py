"""What the latest precompute found. A new run takes the place of the last in one transaction."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pathfinder_app.storage import tables
from pathfinder_app.storage.database import ROWS_AT_ONCE
from pathfinder_engine.core.blocks import fingerprint, write_table
from pathfinder_engine.core.crews import batched
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import StorageError
from pathfinder_engine.core.morphology import Morphology, summarise
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.core.settings import SkeletonSettings
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.core.table import concatenate

AutoLink = tuple[int, int, float]
SKELETON_BATCH_SIZE = 10_000
# Imported points are positions, so they are not among these.
USER_RECORD_TABLES = (
    tables.edits,
    tables.traces,
    tables.assignments,
    tables.samples,
    tables.versions,
    tables.outside_proposals,
)


@dataclass(frozen=True)
class Run:
    id: int | None
    source: str
    proposals: list[Proposal]  # By falling priority.
    morphology: Morphology | None  # None if the cache has been deleted or damaged since.


def save_run(
    database: sa.Engine,
    dataset: Dataset,
    source: str,
    proposals: list[Proposal],
    auto_links: list[AutoLink],
    morphology: Morphology,
) -> None:
    morphology_file = _write_morphology(dataset, source, morphology)
    ranked = sorted(proposals, key=lambda proposal: (-proposal.priority, proposal.key))
    rows: dict[sa.Table, Iterator[dict[str, object]]] = {
        tables.proposals: ({"proposal": tables.PROPOSAL.dump_json(proposal).decode()} for proposal in ranked),
        tables.auto_links: ({"a": a, "b": b, "probability": probability} for a, b, probability in auto_links),
    }
    with database.begin() as connection:
        connection.execute(tables.runs.insert(), {"source": source, "morphology_file": morphology_file})
        for table, values in rows.items():
            connection.execute(table.delete())
            for part in batched(enumerate(values), ROWS_AT_ONCE):
                connection.execute(table.insert(), [row | {"rank": rank} for rank, row in part])


def save_morphology(database: sa.Engine, dataset: Dataset, default_source: str, morphology: Morphology) -> None:
    """Store a run that replaces only the morphology. It keeps the proposals, the automatic result and their source."""
    source = latest_source(database) or default_source
    morphology_file = _write_morphology(dataset, source, morphology)
    with database.begin() as connection:
        connection.execute(tables.runs.insert(), {"source": source, "morphology_file": morphology_file})


def _write_morphology(dataset: Dataset, source: str, morphology: Morphology) -> str:
    """Return the name of the file, in the dataset's cache."""
    file_name = f"morphology-{fingerprint(source)}.safetensors"
    write_table(dataset.cache / file_name, morphology.summary)
    return file_name


def has_user_records(database: sa.Engine) -> bool:
    """Return whether anyone has stored work that would lose its meaning with other supervoxels."""
    with database.begin() as connection:
        return any(connection.scalar(sa.select(table.c.id).limit(1)) is not None for table in USER_RECORD_TABLES)


def delete_runs(database: sa.Engine) -> None:
    """Delete what precompute has stored, and nothing else."""
    with database.begin() as connection:
        for table in (tables.proposals, tables.auto_links, tables.runs):
            connection.execute(table.delete())


def latest_run_id(database: sa.Engine) -> int | None:
    with database.begin() as connection:
        return connection.scalar(sa.select(sa.func.max(tables.runs.c.id)))


def latest_source(database: sa.Engine) -> str | None:
    """The digests of the models and the config that made the proposals."""
    with database.begin() as connection:
        return connection.scalar(sa.select(tables.runs.c.source).order_by(tables.runs.c.id.desc()).limit(1))


def latest_run(database: sa.Engine, dataset: Dataset, skeleton_settings: SkeletonSettings | None = None) -> Run | None:
    """With `skeleton_settings`, a missing or damaged morphology file is rebuilt, if the skeletons are still cached."""
    with database.begin() as connection:
        run = connection.execute(tables.runs.select().order_by(tables.runs.c.id.desc()).limit(1)).first()
        if run is None:
            return None
        stored = connection.scalars(sa.select(tables.proposals.c.proposal).order_by(tables.proposals.c.rank))
        proposals = [tables.PROPOSAL.validate_json(text) for text in stored]
    morphology = _load_morphology(dataset, dataset.cache / run.morphology_file, skeleton_settings)
    return Run(run.id, run.source, proposals, morphology)


def _load_morphology(dataset: Dataset, path: Path, skeleton_settings: SkeletonSettings | None) -> Morphology | None:
    with suppress(FileNotFoundError, SafetensorError, KeyError):
        return Morphology(load_file(path))
    if skeleton_settings is None:
        return None
    skeletons, supervoxels = Skeletons(dataset, skeleton_settings), dataset.index.ids.tolist()
    with suppress(StorageError):  # The skeletons are damaged too; the next precompute makes both.
        if skeletons.is_cached(supervoxels):
            summary = concatenate(summarise(skeletons.of(ids)) for ids in batched(supervoxels, SKELETON_BATCH_SIZE))
            write_table(path, summary)
            return Morphology(summary)
    return None


def read_auto_links(database: sa.Engine) -> list[AutoLink]:
    """The automatic result's joins, in the order in which it made them."""
    with database.begin() as connection:
        rows = connection.execute(tables.auto_links.select().order_by(tables.auto_links.c.rank))
        return [(row.a, row.b, row.probability) for row in rows]
