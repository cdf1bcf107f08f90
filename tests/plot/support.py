"""Reading back what was drawn."""

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg


class _Recorder(RendererAgg):
    def draw_text(self, gc, x, y, s, prop, angle, ismath=False, mtext=None):
        self.texts += [s] * (not ismath)


def rendered_texts(figure):
    """The strings that reach the renderer as plain text."""
    recorder = _Recorder(*figure.bbox.size.astype(int), figure.dpi)
    recorder.texts = []
    figure.draw(recorder)
    return recorder.texts


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def tick_texts(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def marked(ax, marker):
    """The (x, y) of all points with this marker."""
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def rings(ax):
    return next(line.get_xydata() for line in ax.lines if line.get_fillstyle() == "none")
