"""Saving and loading trained networks."""

from .locate import load_snapshot, pending_download
from .native import write_snapshot
from .published import NAMED_NETWORKS
from .snapshot import Snapshot, StoredNetwork

__all__ = ["NAMED_NETWORKS", "Snapshot", "StoredNetwork", "load_snapshot", "pending_download", "write_snapshot"]
