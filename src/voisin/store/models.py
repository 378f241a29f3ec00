"""A Model to a file and back. The file names a family of the one table, and never a class."""

from __future__ import annotations

from pathlib import Path

from voisin import __version__, families
from voisin.errors import VoisinError
from voisin.locale import Text, msg
from voisin.model import Model
from voisin.model.state import model_state, restore_model
from voisin.notices import Notice
from voisin.store.archive import NotAnArchiveError, read_archive, write_archive
from voisin.table.output import PathLike, replacing
from voisin.table.sources import opened

FORMAT = 3


def save(model: Model, path: PathLike) -> list[Notice]:
    """Write a model file, or leave the old one whole. Returns what the user should know about it."""
    if not isinstance(model, Model):
        raise VoisinError(
            msg("Only a Model can be saved, not this {kind}. Pass study.model.", kind=type(model).__name__)
        )
    content = {"format": FORMAT, "voisin": __version__, "model": model_state(model)}
    with replacing(path) as draft, draft.open("wb") as file:
        write_archive(file, content)
    if model.training is None:
        return []
    message = msg(
        '"{file}" contains the {count} training rows. Share it only with people who may see them.',
        file=Path(path).name,
        count=len(model.training),
    )
    return [Notice("rows-in-model", message)]


def load(path: PathLike) -> Model:
    """Read a model file. Nothing in it is run, and all of it is checked before use."""
    name = Path(path).name
    with opened(path) as file:
        try:
            content = read_archive(file, lambda head: _check_format(head, name))
            return restore_model(content["model"], families.create)
        except NotAnArchiveError:
            raise VoisinError(
                msg(
                    '"{file}" is not a voisin model, or is cut short. Make one with voisin study --save.',
                    file=name,
                )
            ) from None
        except (_NewerFormatError, MemoryError):
            raise
        # Whatever a file from elsewhere makes go wrong, the fault is the file's.
        except Exception as error:
            raise VoisinError(
                msg(
                    'The model file "{file}" is damaged ({reason}). Save it again.',
                    file=name,
                    reason=_reason(error),
                )
            ) from error


class _NewerFormatError(VoisinError):
    pass


def _check_format(head: dict[str, object], name: str) -> None:
    number = head.get("format")
    if type(number) is not int or number < 1:
        raise ValueError("no format number")
    if number > FORMAT:
        raise _NewerFormatError(
            msg(
                '"{file}" has format {number}, and this voisin reads up to format {known}. Upgrade voisin.',
                file=name,
                number=number,
                known=FORMAT,
            )
        )


def _reason(error: Exception) -> Text:
    if isinstance(error, KeyError):
        return msg("{name} is missing", name=str(error)[:80])
    return " ".join(str(error).split())[:160].rstrip(".") or type(error).__name__
