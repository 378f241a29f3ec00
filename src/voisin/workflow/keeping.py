"""Saving and loading a Model: as one file or, when its rows are in shards, as a folder."""

from __future__ import annotations

from typing import Any

from voisin import store
from voisin.model import Model
from voisin.notices import Notice
from voisin.table.output import PathLike
from voisin.table.sources import located

MANIFEST = "shards.json"


def save(model: Any, path: PathLike) -> list[Notice]:
    """Write a Model or a Study's, or leave the old one whole. Returns what the user should know about it."""
    model = getattr(model, "model", model)
    if isinstance(model, Model) and model.learner.sharded:
        from voisin.distributed.saving import save_shards

        return save_shards(model, located(path), MANIFEST)
    return store.save(model, path)


def load(path: PathLike) -> Model:
    """Read a saved model. Nothing in it is run, and all of it is checked before use."""
    if holds_shards(path):
        from voisin.distributed.saving import load_shards

        return load_shards(located(path), MANIFEST)
    return store.load(path)


def holds_shards(path: PathLike) -> bool:
    try:
        return (located(path) / MANIFEST).is_file()
    except (OSError, ValueError):
        return False
