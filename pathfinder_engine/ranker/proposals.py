"""Turns scored pairs into merge proposals."""

from collections.abc import Iterator

import numpy as np

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import float3
from pathfinder_engine.core.proposal import Evidence, Kind, Proposal, expected_gain
from pathfinder_engine.core.snapping import points_inside
from pathfinder_engine.core.table import Table

# Covers the seams that were closed and the coarseness of the model's grid.
TOUCHING_WITHIN_NM = 100.0


def merge_proposals(pairs: Table, lengths_nm: np.ndarray, dataset: Dataset, source: str) -> list[Proposal]:
    """`pairs` are candidates, shortcuts or loose ends, and `lengths_nm` is (pair, 2)."""
    points_nm = np.stack([points_inside(dataset, pairs[side], pairs[f"point_{side}_nm"]) for side in "ab"], axis=1)
    gains = expected_gain(pairs["probability"], lengths_nm).tolist()
    columns = (pairs["a"].tolist(), pairs["b"].tolist(), points_nm, pairs["probability"].tolist(), lengths_nm.round())
    return [
        Proposal(
            Kind.MERGE, (a, b), tuple(map(float3, points)), probability, source, evidence, gain, tuple(lengths.tolist())
        )
        for a, b, points, probability, lengths, evidence, gain in zip(
            *columns, _evidence(pairs, points_nm), gains, strict=True
        )
    ]


def _evidence(pairs: Table, points_nm: np.ndarray) -> Iterator[Evidence]:
    apart_nm = np.linalg.norm(points_nm[:, 0] - points_nm[:, 1], axis=1)
    if "via" in pairs:
        rows = zip(pairs["via"].tolist(), apart_nm.round().tolist(), strict=True)
        return ({"via": str(via), "gap_nm": gap_nm} for via, gap_nm in rows)
    if "aim" in pairs:
        rows = zip(pairs["aim"].clip(0).round(3).tolist(), apart_nm.round().tolist(), strict=True)
        return ({"aim": aim, "gap_nm": gap_nm} for aim, gap_nm in rows)
    has_contact = pairs["faces"] > 0  # Perhaps only once the supervoxels are trimmed.
    measured = {
        "sense_ab": pairs["overlap"][:, 0],
        "sense_ba": pairs["overlap"][:, 1],
        "shape": pairs["shape"],
        "dasv": pairs.get("dasv", np.full(len(apart_nm), np.nan)),
        "affinity": np.where(has_contact, pairs["affinity"], np.nan),
        "gap_nm": np.where(has_contact & (apart_nm <= TOUCHING_WITHIN_NM), np.nan, apart_nm),
        "cable_nm": pairs["cable_nm"].min(axis=1),
    }
    values = np.stack(list(measured.values()), axis=1).round(3).tolist()
    return ({name: it for name, it in zip(measured, row, strict=True) if not np.isnan(it)} for row in values)
