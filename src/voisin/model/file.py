"""A Model to a file and back. docs/reference.md describes the format.

A Model's state is nested JSON values and arrays. Its archive is a zip of one JSON file and a .npy file for
each array.
"""

from __future__ import annotations

import json
import math
import os
import pkgutil
import threading
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from voisin import __version__, learners
from voisin.errors import VoisinError, quoted
from voisin.learners.learner import State
from voisin.locale import Text, msg
from voisin.model.filling import FILLERS
from voisin.model.model import Model
from voisin.model.steps import STEPS
from voisin.notices import Notice
from voisin.recipe.derived import restore_steps
from voisin.recipe.inputs import Inputs, Source
from voisin.recipe.recipe import Recipe
from voisin.recipe.state import expect, floats, labels
from voisin.table.options import most_unpacked
from voisin.table.read.sources import located, opened
from voisin.table.write.files import PathLike, replacing

FORMAT = 4
# The fields of a Model that are saved as lists of text.
_WORD_LISTS = ("missing", "not_missing", "row_labels")

# A sharded model is a folder with this file. The functions for it need Dask and build on this module,
# so they are named here, and imported when they are called.
MANIFEST = "shards.json"
_SAVE_SHARDS = "voisin.distributed.saving:save_shards"
_LOAD_SHARDS = "voisin.distributed:load_shards"

INDEX = "model.json"
# JSON takes many times its size in memory, so it may not swell as the arrays may.
_FREE_INDEX_SIZE = 16_000_000
_NUMBER_TYPES = frozenset(["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
_LONGEST_EMPTY_AXIS = 1 << 22
# Bytes that stay in the processor's cache between their checksum and their copy.
_PIECE = 1 << 18
# NumPy reads a header with Python's own parser, which in some releases fails if two threads use it at once.
_parsing = threading.Lock()


class _NotAnArchiveError(Exception):
    pass


class _NewerFormatError(VoisinError):
    pass


def save(model: Any, path: PathLike) -> list[Notice]:
    """Write a Model or a Study's, or leave the old one whole. Returns what the user should know about it."""
    model = getattr(model, "model", model)
    if isinstance(model, Model) and model.learner.sharded:
        notices: list[Notice] = pkgutil.resolve_name(_SAVE_SHARDS)(model, located(path), MANIFEST)
        return notices
    return write_model(model, path)


def load(path: PathLike) -> Model:
    """Read a saved model. Nothing in it is run, and all of it is checked before use."""
    if _holds_shards(path):
        model: Model = pkgutil.resolve_name(_LOAD_SHARDS)(located(path), MANIFEST)
        return model
    return read_model(path)


def write_model(model: Model, path: PathLike) -> list[Notice]:
    if not isinstance(model, Model):
        raise VoisinError(
            msg("Only a Model can be saved, not this {kind}. Pass study.model.", kind=type(model).__name__)
        )
    content = {"format": FORMAT, "voisin": __version__, "model": model_state(model)}
    with replacing(path) as draft, draft.open("wb") as file:
        write_archive(file, content)
    return contents_notices(model, Path(path).name, len(model.training or ()))


def contents_notices(model: Model, file: str, rows: int) -> list[Notice]:
    """What a saved model reveals, given how many training rows it holds."""
    texts = [source.name for source in model.recipe.sources if source.role in ("text", "many levels")]
    named = [str(model.identifier)] * bool(model.row_labels and model.identifier) + texts
    values = {"file": file, "count": rows or len(model.recipe.filler or ()), "columns": quoted(named)}
    if rows:
        text = msg(
            '"{file}" contains the {count} training rows. Share it only with people who may see them.',
            **values,
        )
        more = msg(
            "{notice} That includes the names or text in {columns}, which --drop leaves out.",
            notice=text,
            **values,
        )
        return [Notice("rows-in-model", more if named else text)]
    filling = msg(
        '"{file}" contains {count} training rows, to fill missing cells from. '
        "Share it only with people who may see them.",
        **values,
    )
    traces = msg(
        '"{file}" holds traces of the words in {columns}. Share it only with people who may read them.',
        **values,
    )
    found = ((values["count"], Notice("rows-in-model", filling)), (texts, Notice("text-in-model", traces)))
    return [notice for holds, notice in found if holds]


def read_model(path: PathLike) -> Model:
    name = Path(path).name
    with opened(path) as file:
        try:
            content = read_archive(file, lambda head: _check_format(head, name))
            state = content["model"] if content["format"] >= 3 else _as_format_3(content["model"])
            return restore_model(state if content["format"] >= 4 else _as_format_4(state))
        except _NotAnArchiveError:
            text = msg(
                '"{file}" is not a voisin model, or is cut short. Make one with voisin study --save.',
                file=name,
            )
            raise VoisinError(text) from None
        except (_NewerFormatError, MemoryError):
            raise
        # Whatever a file from elsewhere makes go wrong, the fault is the file's.
        except Exception as error:
            text = msg(
                'The model file "{file}" is damaged ({reason}). Save it again.',
                file=name,
                reason=_reason(error),
            )
            raise VoisinError(text) from error


def model_state(model: Model) -> State:
    learner = model.learner
    # The number of threads belongs to a machine, and not to a model.
    names = [name for name in learner.parameter_names() if name != "n_jobs"]
    learned = dict(learner.state())
    # The recipe makes the prepared rows again from the raw ones, unless texts would make that slow.
    if learner.keeps_rows and all(source.role != "text" for source in model.recipe.sources):
        learned.pop("X", None)
    return {
        "family": model.family,
        "classic": learners.is_classic(model.family, model.task, learner),
        "target": model.target,
        "classes": list(model.classes),
        "positive": model.positive,
        **{kind.key: None for kind in STEPS},
        **{step.key: step.state() for step in model.steps},
        **{name: list(getattr(model, name)) for name in _WORD_LISTS},
        "identifier": model.identifier,
        "derived": list(map(asdict, model.derived)),
        "recipe": model.recipe.state(),
        "parameters": {name: _plain(name, getattr(learner, name)) for name in names},
        "learner": learned,
        "training": None if model.training is None else model.training.state(),
    }


def restore_model(state: State) -> Model:
    """A bad state raises ValueError, TypeError or KeyError."""
    classes, positive = labels(state["classes"]), state["positive"]
    expect(isinstance(state["target"], str) and isinstance(state["family"], str), "the target or the family")
    expect(positive is None or positive in classes, "the positive class")
    position = None if positive is None else classes.index(positive)
    kinds = [kind for kind in STEPS if state[kind.key] is not None]
    steps = tuple(kind.restore(state[kind.key], len(classes), position) for kind in kinds)
    recipe = Recipe.restore(state["recipe"], FILLERS)
    parameters = {name: _original(value) for name, value in dict(state["parameters"]).items()}
    expect(type(state["classic"]) is bool, "the form of the family")
    learner = learners.create(
        state["family"], "classification" if classes else "regression", state["classic"]
    )
    learned, training = dict(state["learner"]), None
    if learner.keeps_rows:
        training = Inputs.restore(state["training"], recipe.sources)
        shape = len(training), recipe.width
        learned["X"] = floats(learned["X"], shape) if "X" in learned else recipe.matrix(training)
    learner = learner.with_params(parameters).restore(learned)
    expect(learner.n_features_in_ == recipe.width, "the number of columns")
    if classes:
        numbers = learner.classes_
        expect(numbers.dtype.kind in "iu" and np.isin(numbers, np.arange(len(classes))).all(), "the classes")
    lists = [state[name] for name in _WORD_LISTS]
    expect(all(type(own) is list and set(map(type, own)) <= {str} for own in lists), "a list of words")
    words: State = dict(zip(_WORD_LISTS, map(tuple, lists), strict=True))
    expect(len(words["row_labels"]) in (0, len(training or ())), "the labels of the rows")
    expect(isinstance(state["identifier"], str | None), "the column that names the rows")
    words |= {"identifier": state["identifier"], "derived": restore_steps(state.get("derived", []))}
    return Model(
        state["family"], recipe, learner, state["target"], classes, positive, steps, training, **words
    )


def check_savable(name: str, value: Any) -> None:
    _plain(name, value)


def _as_format_4(state: State) -> State:
    """A model of format 3. Its family had only what is now its classic form."""
    recipe = state["recipe"]
    # A scale that was learned from the target bends at its knots, as ranks do.
    scale = "rank" if recipe["scale"] == "learned" else recipe["scale"]
    steps = {"calibration": None, "conformal": state["calibration"], "intervals": None, "target_scale": None}
    recipe = recipe | {"scale": scale, "fill": "median"}
    return state | steps | {"classic": True, "identifier": None, "recipe": recipe}


def _as_format_3(state: State) -> State:
    """A model of format 1 or 2, as format 3 would hold it.

    Their recipe had one array for each figure of all the numeric columns, and lists for the categories.
    """
    recipe = state["recipe"]
    roles = [Source.restore(column).role for column in recipe["columns"]]
    count = len(roles) - roles.count("category")
    scaling = {
        name: floats(recipe[name], (count,)).tolist() for name in ("fill", "offset", "unit", "low", "high")
    }
    numbers = _records(scaling | {"knots": recipe["knots"] or [None] * count})
    categories = _records({"levels": recipe["levels"], "effects": recipe["effects"]})
    expect(len(numbers) + len(categories) == len(roles), "the columns")
    columns = [
        column | {"encoder": role, "learned": (categories if role == "category" else numbers).pop(0)}
        for column, role in zip(recipe["columns"], roles, strict=True)
    ]
    # Format 1 has the prepared rows and none of the lists of words, and format 2 no labels.
    state["learner"].pop("X", None)
    return {name: [] for name in _WORD_LISTS} | state | {"recipe": recipe | {"columns": columns}}


def _records(lists: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _plain(name: str, value: Any) -> Any:
    """JSON has no infinity, and only text as keys."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {"pairs": [[_plain(name, key), _plain(name, item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise VoisinError(
        msg(
            "The parameter {name} is a Python object, which a model file cannot hold. Use a built-in choice.",
            name=name,
        )
    )


def _original(value: Any) -> Any:
    if isinstance(value, dict):
        if "float" in value:
            return float(value["float"])
        return {key: _original(item) for key, item in value["pairs"]}
    return [_original(item) for item in value] if isinstance(value, list) else value


def _holds_shards(path: PathLike) -> bool:
    try:
        return (located(path) / MANIFEST).is_file()
    except (OSError, ValueError):
        return False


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


def write_archive(file: IO[bytes], content: Mapping[str, Any]) -> None:
    """Entries are undated, so one model always gives the same bytes, and stored, so none swells."""
    arrays: dict[str, NDArray[Any]] = {}
    index = json.dumps(_encode(content, arrays), allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(INDEX), index)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 1 << 30) as entry:
                npy.write_array(entry, np.asarray(array, order="C"), (1, 0))


def read_archive(file: IO[bytes], check: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    """``check`` sees the bare JSON before any array is read."""
    size = file.seek(0, os.SEEK_END)
    if not zipfile.is_zipfile(file):
        raise _NotAnArchiveError
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename: entry for entry in archive.infolist()}
        if INDEX not in entries:
            raise _NotAnArchiveError
        _check_sizes(entries, size)
        with archive.open(INDEX) as entry:
            index = json.loads(entry.read(entries[INDEX].file_size), parse_constant=_refuse_constant)
        check(index)
        # Each entry serves once, so the arrays together are no larger than was checked.
        return dict(_decode(index, lambda name: _read_array(archive, entries.pop(name))))


def _check_sizes(entries: Mapping[str, zipfile.ZipInfo], size: int) -> None:
    # zipfile unpacks its other methods without a bound.
    if any(
        entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries.values()
    ):
        raise ValueError("unknown compression")
    unpacked = sum(entry.file_size for entry in entries.values())
    if unpacked > most_unpacked(size) or entries[INDEX].file_size > max(_FREE_INDEX_SIZE, size):
        raise ValueError(f"it unpacks to {unpacked // 1_000_000} MB, past the limit for its size")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _encode(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.str[1:] not in _NUMBER_TYPES:
            raise TypeError(f"A model file cannot hold an array of {value.dtype}.")
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        # A key may be a user's column name, which must not pass for a marker.
        return {"$" * key.startswith("$") + key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    return {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _decode(value: Any, read: Callable[[str], NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [_decode(item, read) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return read(value["$array"])
    if "$float" in value:
        return float(value["$float"])
    return {key.removeprefix("$"): _decode(item, read) for key, item in value.items()}


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NDArray[Any]:
    """np.load would allocate whatever shape the header claims."""
    with archive.open(entry) as file:
        if npy.read_magic(file) != (1, 0):
            raise ValueError(f"{entry.filename} is not in .npy format 1.0")
        with _parsing:
            shape, by_columns, dtype = npy.read_array_header_1_0(file)
        size = math.prod(shape) * dtype.itemsize
        # An empty array may claim any length along its other axes, at no cost in the file.
        endless = min(shape, default=0) < 0 or max(shape, default=0) > max(size, _LONGEST_EMPTY_AXIS)
        if dtype.str[1:] not in _NUMBER_TYPES or size != entry.file_size - file.tell() or endless:
            raise ValueError(f"the type or shape of {entry.filename} is wrong")
        data = np.empty(size, np.uint8)
        for start in range(0, size, _PIECE):
            piece = data[start : start + _PIECE]
            piece.data[:] = file.read(len(piece))
    values = data != 0 if dtype.kind == "b" else data.view(dtype).astype(dtype.newbyteorder("="), copy=False)
    return values.reshape(shape, order="F" if by_columns else "C")
