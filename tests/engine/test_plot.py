import numpy as np
from PIL import Image

from pathfinder_engine.metrics.plot import plot_review


def test_the_review_plot_draws_its_curve_in_color(tmp_path):
    curves = {"queue": {0: {"nerl": 0.2}, 50: {"nerl": 0.5}}}
    plot_review(curves, {"base": 0.2, "auto": 0.6, "oracle": 0.9}, "cortex", tmp_path / "review.png")
    with Image.open(tmp_path / "review.png") as image:
        saturation = np.asarray(image.convert("RGB").convert("HSV"))[..., 1]
    assert (saturation > 100).any(axis=0).mean() > 0.5  # The axes and levels are gray; the curve spans the width.
