"""Saving and loading trained networks."""

from .locate import load_snapshot, pending_download
from .native import write_snapshot
from .snapshot import Snapshot, StoredNetwork

__all__ = ["Snapshot", "StoredNetwork", "load_snapshot", "pending_download", "write_snapshot"]
