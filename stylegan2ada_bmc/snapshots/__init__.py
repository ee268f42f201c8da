"""Saving and loading trained networks."""

from .locate import NAMED_NETWORKS, load_snapshot, pending_download
from .native import write_snapshot
from .snapshot import Snapshot, StoredNetwork

__all__ = ["NAMED_NETWORKS", "Snapshot", "StoredNetwork", "load_snapshot", "pending_download", "write_snapshot"]
