"""A Recipe and a Learner: the only thing that is saved, or given raw rows."""

from voisin.model.model import Model, Predicted

__all__ = ["Model", "Predicted"]
