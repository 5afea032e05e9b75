# The public names of `graphmill` in release 0.1.0. See test_released.py.

from dataclasses import dataclass
from typing import Any

__version__: str

@dataclass
class Batch:
    blocks: Any
    x: Any
    y: Any
    seeds: Any
    loss_weight: Any
    @property
    def batch_size(self): ...

@dataclass
class Block:
    n_id: Any
    num_dst: Any
    edge_index: Any

class Dataset:
    def __init__(self, path): ...
    @classmethod
    def from_arrays(
        cls,
        edge_index,
        x=None,
        y=None,
        *,
        train=None,
        valid=None,
        test=None,
        num_nodes=None,
        ids=None,
        class_names=None,
        undirected=False,
        path=None,
    ): ...
    @classmethod
    def from_pyg(cls, data, **arguments): ...
    @property
    def path(self): ...
    @property
    def node_types(self): ...
    @property
    def relations(self): ...
    @property
    def labelled_type(self): ...
    @property
    def num_classes(self): ...
    @property
    def class_names(self): ...
    def num_nodes(self, node_type=None): ...
    def num_features(self, node_type=None): ...
    def features(self, node_type=None): ...
    def labels(self): ...
    def split(self, name): ...
    def ids(self, node_type=None): ...
    def edge_index(self, relation=None): ...

class Loader:
    def __init__(
        self,
        data,
        num_neighbors,
        nodes=None,
        *,
        node_type=None,
        batch_size=1024,
        shuffle=False,
        drop_last=False,
        sampler="neighbor",
        layer_dependency=False,
        batch_dependency=1,
        features=True,
        device=None,
        seed=None,
        distributed=None,
        threads=None,
        features_on="auto",
        cpu_cache_size=None,
        cache_policy=None,
        remote_cache_size=None,
        timeout=None,
    ): ...
    @property
    def rank(self): ...
    @property
    def world_size(self): ...
    @property
    def remote_hit_rate(self): ...
    def __iter__(self): ...
    def __len__(self): ...
    @property
    def hit_rate(self): ...
    def set_epoch(self, epoch): ...

class Run:
    def __init__(self, path, *, threads=None): ...
    @property
    def path(self): ...
    @property
    def scores(self): ...
    @property
    def history(self): ...
    @property
    def runs(self): ...
    def evaluate(self, data=None): ...
    def predict(self, ids=None, *, data=None, probabilities=False): ...
    def embeddings(self, ids=None, *, data=None): ...
    def to_pyg(self, data=None): ...

def layerwise_inference(
    layers, data, x=None, *, activation=None, batch_size=4096, device="cpu"
): ...
def open(path): ...
def train(
    data,
    out=None,
    *,
    recipe=None,
    config=None,
    resume=False,
    threads=None,
    progress=True,
    **options,
): ...
