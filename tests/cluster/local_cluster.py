"""Ray nodes on this machine."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

import ray
from ray.cluster_utils import Cluster

SILERO: dict[str, Any] = dict(auto_state=True, context={"input": 64}, bound_inputs={"sr": 16000})
NODE = {"num_cpus": 2, "object_store_memory": 100 << 20}


@contextlib.contextmanager
def local_cluster(nodes: int) -> Iterator[tuple[Any, list[Any]]]:
    """A head that runs no replica, and so many nodes that do."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if "NESTRNN_ISOLATED" not in os.environ or any(x.startswith(("e", "w")) for x in interfaces):
        raise RuntimeError(
            "Ray contacts outside addresses: run this through tests/cluster/isolated"
        )
    head = NODE | {"num_cpus": 0, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        workers = [cluster.add_node(**NODE) for _ in range(nodes)]
        ray.init(address=cluster.address, log_to_driver=False)
        yield cluster, workers
    finally:
        ray.shutdown()
        cluster.shutdown()
