"""Model files. docs/model-file.md describes the format."""

from voisin.store.models import load, save

__all__ = ["load", "save"]
