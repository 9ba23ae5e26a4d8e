"""Topological pruning: glia and mergers have too many tips for a neurite of their extent."""

import numpy as np

from probe_em.settings import SearchSettings

# A bushy supervoxel whose two longest sides are this alike is a sheet or a ball.
LEAST_ELONGATION = 1.5


def is_anomalous(tips_nm: np.ndarray, settings: SearchSettings) -> bool:
    if len(tips_nm) > settings.most_tips:
        return True
    if len(tips_nm) <= settings.dense_from_tips:
        return False
    _, middle_um, longest_um = np.sort(np.ptp(tips_nm, axis=0)) / 1000
    return bool(len(tips_nm) > settings.most_tips_per_um * longest_um or longest_um < LEAST_ELONGATION * middle_um)
