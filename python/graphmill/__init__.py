"""Mini-batch training of graph neural networks on very large graphs.

`train` runs graphmill's own models, and `tune` searches for the best of them. `Loader`, and
the loaders of `graphmill.pyg`, feed yours.
"""

from graphmill import _native
from graphmill._batch import Batch, Block
from graphmill._dataset import Dataset, open
from graphmill._inference import layerwise_inference
from graphmill._loader import Loader
from graphmill._run import Run
from graphmill._training import train, tune

__all__ = [
    "Batch",
    "Block",
    "Dataset",
    "Loader",
    "Run",
    "layerwise_inference",
    "open",
    "train",
    "tune",
]
__version__ = _native.VERSION
