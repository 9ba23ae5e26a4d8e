"""Draws a link's evidence: the sections that were looked at, with the prompts and the masks."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from probe_em.verdict import Panel

SIDE_PX = 160
SEAM_PX = 4
# Colour-blind-safe, and as the page shows a link's two sides.
OWN, CANDIDATE, MASK = (76, 181, 255), (255, 180, 84), (240, 228, 66)
MASK_OPACITY = 0.3


def evidence_picture(panels: Sequence[Panel]) -> bytes:
    """A PNG with the panels side by side."""
    sheet = Image.new("RGB", (max(len(panels) * (SIDE_PX + SEAM_PX) - SEAM_PX, 1), SIDE_PX))
    for number, panel in enumerate(panels):
        sheet.paste(_drawn(panel), (number * (SIDE_PX + SEAM_PX), 0))
    sheet.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()


def _enlarged(plane: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((SIDE_PX, SIDE_PX), Image.Resampling.BILINEAR))


def _drawn(panel: Panel) -> Image.Image:
    pixels = np.clip(128 + 50 * _enlarged(panel.image), 0, 255)[..., None].repeat(3, axis=2)
    pixels += MASK_OPACITY * (_enlarged(panel.mask) > 0.5)[..., None] * (MASK - pixels)
    for profile, colour in ((panel.own, OWN), (panel.candidate, CANDIDATE)):
        inside = _enlarged(profile) > 0.5
        pixels[inside & ~ndimage.binary_erosion(inside, iterations=2)] = colour
    picture = Image.fromarray(pixels.astype(np.uint8))
    pen = ImageDraw.Draw(picture)
    for y, x in (panel.points_yx + 0.5) * SIDE_PX / panel.image.shape:
        pen.circle((x, y), 2.5, "white", "black")
    pen.text((4, 2), panel.caption, "white", font_size=13, stroke_width=2, stroke_fill="black")
    return picture
