"""Drop-ins for PyG's neighbour loading, which need neither pyg-lib nor torch-sparse."""

import graphmill._import_pyg  # noqa: F401
from graphmill.pyg._link_loader import LinkNeighborLoader
from graphmill.pyg._node_loader import NeighborLoader
from graphmill.pyg._sampler import NeighborSampler
from graphmill.pyg._stores import stores

__all__ = ["LinkNeighborLoader", "NeighborLoader", "NeighborSampler", "stores"]
