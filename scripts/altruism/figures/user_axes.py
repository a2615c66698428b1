"""Plots on the caller's axes: a legend that covers no data, and a colour for each sweep."""

import itertools
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from altruism.errors import AltruismError
from altruism.figures.chart import measure_panel
from altruism.figures.style import (
    ASPIRATION_COLOUR,
    DONATION_COLOUR,
    MARKERS,
    NEUTRAL_COLOUR,
    get_font_size,
    get_small_font_size,
    wrap_text,
)
from altruism.parameters import ParameterValue

_LAYER_COLOURS = (DONATION_COLOUR, ASPIRATION_COLOUR, "#009e73", "#000000", "#cc79a7", "#e6c200")
_LEGEND_MARGIN = 1.25  # The caller's layout can still make the axes smaller.
_MAX_LEGEND_FRACTION = 0.7


class _Layer(Artist):
    """Records what one call of a plot function drew. It is removed with that by `Axes.clear`."""

    def __init__(self, ax: Axes, descriptions: Sequence[str], artists: Sequence[Artist]) -> None:
        super().__init__()
        self.descriptions, self.artists = descriptions, artists
        self.top, self.x_label = ax.get_ylim()[1], ax.get_xlabel()
        self.set_in_layout(False)


class _Categories(Artist):
    """Records the values at x = 0, 1 and so on. A numeric axis has none."""

    def __init__(self, values: Sequence[ParameterValue]) -> None:
        super().__init__()
        self.values = values
        self.set_in_layout(False)


def add_categories(ax: Axes, values: Sequence[ParameterValue]) -> list[ParameterValue]:
    """The categories of earlier plots on `ax`, and then those of `values` that are new."""
    earlier = [artist.values for artist in ax.artists if isinstance(artist, _Categories)]
    if earlier and bool(earlier[0]) != bool(values):
        raise AltruismError(
            "ax cannot hold both a sweep over numbers and one over categories or with no axis. "
            "Draw them on separate axes."
        )
    ax.add_artist(_Categories(values))
    return list(dict.fromkeys(itertools.chain(*earlier, values)))


def list_data_artists(ax: Axes) -> list[Artist]:
    return [*ax.lines, *ax.collections, *ax.patches]


def add_layer(ax: Axes, descriptions: Sequence[str], artists: Sequence[Artist]) -> None:
    """Finish the plot of `artists`. An overlay is named by the `descriptions` that set it apart."""
    ax.add_artist(_Layer(ax, descriptions, artists))
    layers = [artist for artist in ax.artists if isinstance(artist, _Layer)]
    handles = {str(handle.get_label()): handle for handle in ax.get_legend_handles_labels()[0]}
    series_count, font_size = len(handles), get_small_font_size()
    width = measure_panel(ax).width
    if len(layers) > 1:
        ax.set_title("")  # It described the last layer alone.
        ax.set_xlabel(" / ".join(dict.fromkeys(layer.x_label for layer in layers if layer.x_label)))
        ax.set_ylim(top=max(ax.dataLim.y1, *(layer.top for layer in layers)))
        ax.set_xlim(min(ax.get_xlim()[0], ax.dataLim.x0), max(ax.get_xlim()[1], ax.dataLim.x1))
        layer_handles = _distinguish_layers(ax, layers)
    else:
        layer_handles = []
        ax.set_title(wrap_text(ax.get_title(), width, get_font_size("axes.titlesize")))
    labels = [*handles, *(str(handle.get_label()) for handle in layer_handles)]
    if not labels:
        return
    legend = ax.legend(
        [*handles.values(), *layer_handles],
        [wrap_text(label, width - 4 * font_size, font_size) for label in labels],
        loc="upper right",
        fontsize=font_size,
        frameon=False,
        borderaxespad=0,
        labelspacing=0.2,
    )
    own_labels = {artist.get_label() for artist in artists}
    own_labels |= {bars.get_label() for bars in ax.containers}
    for label, handle in zip(labels[:series_count], legend.legend_handles, strict=False):
        if layer_handles and handle and label in own_labels:
            handle.set(color=NEUTRAL_COLOUR)
    fraction = _LEGEND_MARGIN * legend.get_window_extent().height / ax.bbox.height
    bottom, top = ax.get_ylim()
    data_top = bottom + (ax.dataLim.y1 - bottom) / (1 - min(fraction, _MAX_LEGEND_FRACTION))
    ax.set_ylim(top=max(top, data_top))


def _distinguish_layers(ax: Axes, layers: Sequence[_Layer]) -> list[Patch]:
    """Give each layer a colour, while line styles still mark the series. Returns the handles."""
    shared = set.intersection(*(set(layer.descriptions) for layer in layers))
    styles = zip(itertools.cycle(_LAYER_COLOURS), itertools.cycle(MARKERS))
    handles = []
    for bars in ax.containers:  # Bars overlap, so those of aspirations become outlines.
        for bar in bars if bars.get_label() in ("Aspirations", "Donations") else ():
            bar.set(fill=bars.get_label() == "Donations", alpha=0.7, linewidth=0.8)
    for index, (layer, (colour, marker)) in enumerate(zip(layers, styles, strict=False)):
        for artist in layer.artists:
            if isinstance(artist, Line2D) and artist.get_marker() == "o":
                artist.set_marker(marker)
            artist.set(color=colour)
        label = ", ".join(text for text in layer.descriptions if text not in shared)
        handles.append(Patch(color=colour, label=label or f"Sweep {index + 1}"))
    return handles
