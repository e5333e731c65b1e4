"""Figures to PNG, on every core where processes can be forked."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from psychoval.numerics.forks import cores, in_background
from psychoval.plotting import STYLE, styled
from psychoval.progress import track
from psychoval.report.document import Figure

FIGURES_A_WORKER = 3  # fewer don't repay the start of a process


@dataclass(frozen=True)
class Picture:
    png: bytes
    width: float  # inches
    height: float


def load_matplotlib() -> None:
    """Before workers are forked, so that it is loaded once."""
    import matplotlib.backends.backend_agg
    import matplotlib.figure  # noqa: F401


def draw_all(figures: Sequence[Figure], dpi: int) -> list[Picture]:
    if not figures:
        return []
    load_matplotlib()
    workers = min(cores(), len(figures) // FIGURES_A_WORKER)
    with in_background([partial(_draw, figure, dpi) for figure in figures], workers) as drawn:
        return [picture() for picture in track(drawn, "Figures", len(figures))]


def _draw(figure: Figure, dpi: int) -> Picture:
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    with matplotlib.rc_context(STYLE):
        drawing = styled(figure.draw)()
        drawing.set_dpi(dpi)
        for axis in (axis for panel in drawing.axes for axis in (panel.xaxis, panel.yaxis)):
            if not axis.get_label_text():
                axis.set_label_coords(0, 0)  # or it is placed thrice, each time by measuring every tick
        canvas = FigureCanvasAgg(drawing)
        canvas.draw()  # savefig would walk the figure twice
        pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
        extents = [part.get_window_extent() for part in (*drawing.legends, *drawing.texts)]
        if any(extent.x0 < -1 or extent.x1 > pixels.width + 1 for extent in extents):
            uncut = io.BytesIO()  # long labels made a legend wider than the page
            drawing.savefig(uncut, format="png", dpi=dpi, bbox_inches="tight")
            pixels = Image.open(uncut)
    png = io.BytesIO()
    pixels.convert("RGB").save(png, "png", dpi=(dpi, dpi), compress_level=3)
    return Picture(png.getvalue(), pixels.width / dpi, pixels.height / dpi)
