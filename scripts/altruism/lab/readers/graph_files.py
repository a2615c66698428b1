"""GraphML, GML and Pajek files, which igraph parses."""

import warnings
from pathlib import Path

import igraph
import numpy as np
import pandas as pd

from altruism.errors import AltruismError


def read_graph_file(path: Path) -> pd.DataFrame:
    """A row for each edge, with its attributes, and a row with no target for each isolate."""
    file_format = {".graphml": "graphml", ".gml": "gml"}.get(path.suffix.lower(), "pajek")
    try:
        # igraph warns of each attribute that it skips, such as a node's graphics.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            graph = igraph.Graph.Read(str(path), format=file_format)
    except igraph.InternalError as error:
        reason = str(error).split(": ", 1)[-1].strip()
        raise AltruismError(
            f"the file is not valid {file_format} ({reason}). If it is a plain list of edges, "
            "change its extension to .txt."
        ) from None
    names = _choose_node_names(graph)
    sources, targets = np.array(graph.get_edgelist(), int).reshape(-1, 2).T
    attributes = {name: graph.es[name] for name in graph.edge_attributes()}
    edges = pd.DataFrame(attributes | {"source": names[sources], "target": names[targets]})
    isolates = pd.DataFrame({"source": names[np.equal(graph.degree(), 0)]})
    return pd.concat([edges, isolates], ignore_index=True)


def _choose_node_names(graph: igraph.Graph) -> pd.api.extensions.ExtensionArray:
    """The first attribute that tells all nodes apart, or else their numbers from 1."""
    for attribute in filter(graph.vertex_attributes().__contains__, ("name", "label", "id")):
        names = pd.Series(graph.vs[attribute]).astype(str).fillna("").str.removesuffix(".0")
        names = names.str.split().str.join(" ").astype(str)
        if names.is_unique and (names != "").all():
            return names.array
    return pd.RangeIndex(1, graph.vcount() + 1).astype(str).array
