"""Flags the supervoxels that a membrane runs through. SHAPE's flags strengthen those, and seldom stand alone."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from pathfinder_engine.core.geometry import float3
from pathfinder_engine.core.proposal import Evidence, Kind, Proposal
from pathfinder_engine.core.settings import MergerSettings
from pathfinder_engine.core.table import Table, take

# The log-odds that a seam parts two neurons, fitted on real supervoxels of mouse cortex.
BIAS, PER_AFFINITY, PER_LOG_VOLUME, WITH_SHAPE = 3.8, -10.5, 0.45, 1.0
UNIT_NM3 = 1e6
SHAPE_ALONE = 0.15  # Of SHAPE's flags with no membrane near, about this share is real.
SAME_PLACE_NM = 600.0


def membrane_flags(seams: Table, by_shape: list[Proposal], settings: MergerSettings, source: str) -> list[Proposal]:
    """`seams` has `id`, `point_nm`, `affinity` and `stray_nm3`. Of several at one place, the weightiest stays."""
    seams = take(seams, seams["stray_nm3"] >= settings.smallest_stray_um3 * 1e9)
    shaped: dict[int, list[Proposal]] = {}
    for flag in by_shape:
        shaped.setdefault(flag.supervoxels[0], []).append(flag)
    flags = []
    columns = (seams[name].tolist() for name in ("id", "point_nm", "affinity", "stray_nm3"))
    for supervoxel, point_nm, affinity, stray_nm3 in zip(*columns, strict=True):
        agreeing = [it for it in shaped.get(supervoxel, ()) if math.dist(it.points_nm[0], point_nm) <= SAME_PLACE_NM]
        odds = (
            BIAS + PER_AFFINITY * affinity + PER_LOG_VOLUME * np.log(stray_nm3 / UNIT_NM3) + WITH_SHAPE * any(agreeing)
        )
        evidence: Evidence = {"membrane": round(1 - affinity, 3), "stray_um3": round(stray_nm3 / 1e9, 4)}
        evidence |= agreeing[0].evidence if agreeing else {}
        if (probability := float(expit(odds))) >= settings.least_probability:
            priority = probability * math.sqrt(stray_nm3 / UNIT_NM3)
            flags.append(
                Proposal(Kind.MERGER, (supervoxel,), (float3(point_nm),), probability, source, evidence, priority)
            )
    for flag in by_shape:
        if float(flag.evidence["shape"]) < settings.alone_below:
            probability = SHAPE_ALONE * (flag.probability or 0)
            flags.append(replace(flag, probability=probability, priority=probability))
    kept: dict[int, list[Proposal]] = {}
    for flag in sorted(flags, key=lambda it: -it.priority):
        own = kept.setdefault(flag.supervoxels[0], [])
        if all(math.dist(it.points_nm[0], flag.points_nm[0]) > SAME_PLACE_NM for it in own):
            own.append(flag)
    return [flag for own in kept.values() for flag in own]
