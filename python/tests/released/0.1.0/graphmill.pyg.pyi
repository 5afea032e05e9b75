# The public names of `graphmill.pyg` in release 0.1.0. See test_released.py.

import torch_geometric.loader

class NeighborLoader(torch_geometric.loader.NeighborLoader):
    def __init__(
        self,
        data,
        num_neighbors,
        input_nodes=None,
        input_time=None,
        replace=False,
        subgraph_type="directional",
        disjoint=False,
        temporal_strategy="uniform",
        time_attr=None,
        weight_attr=None,
        transform=None,
        transform_sampler_output=None,
        is_sorted=False,
        filter_per_worker=None,
        neighbor_sampler=None,
        directed=True,
        *,
        batch_size=1,
        shuffle=False,
        drop_last=False,
        pin_memory=False,
        generator=None,
        input_id=None,
        seed=None,
        distributed=False,
        threads=None,
        features_on="auto",
        cpu_cache_size=None,
        cache_policy=None,
        **others,
    ): ...
    def enable_cpu_affinity(self, loader_cores=None): ...
    def __iter__(self): ...
    def __len__(self): ...
    @property
    def hit_rate(self): ...
    def set_epoch(self, epoch): ...
