"""A Dask cluster of two worker processes that listens only on loopback."""

import logging
from contextlib import contextmanager
from importlib import import_module

from distributed import Client, LocalCluster


@contextmanager
def loopback_cluster():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # The scheduler opens this port even with no dashboard.
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster) as client:
        client.run(lambda: import_module("tml").__name__)
        yield client
