"""A Model to a file and back. docs/reference.md describes the format."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from voisin import __version__, learners
from voisin.errors import VoisinError, quoted
from voisin.learners.learner import State
from voisin.locale import Text, msg
from voisin.model.archive import NotAnArchiveError, read_archive, write_archive
from voisin.model.filling import FILLERS
from voisin.model.model import Model
from voisin.model.steps import STEPS
from voisin.notices import Notice
from voisin.recipe.derived import restore_steps
from voisin.recipe.inputs import Inputs, Source
from voisin.recipe.recipe import Recipe
from voisin.recipe.state import expect, floats, labels
from voisin.table.read.sources import located, opened
from voisin.table.write.files import PathLike, replacing

FORMAT = 4
# The fields of a Model that are saved as lists of text.
_WORD_LISTS = ("missing", "not_missing", "row_labels")

# A sharded model is a folder with this file. The functions for it need Dask and build on this module,
# so they are named here, and imported when they are called.
MANIFEST = "shards.json"
_SAVE_SHARDS = "voisin.distributed.saving:save_shards"
_LOAD_SHARDS = "voisin.distributed.saving:load_shards"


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
    """Write a model file, or leave the old one whole. Returns what the user should know about it."""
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
    if not rows:
        message = msg(
            '"{file}" holds traces of the words in {columns}. Share it only with people who may read them.',
            file=file,
            columns=quoted(texts),
        )
        notices = [Notice("text-in-model", message)] if texts else []
        if model.recipe.filler is None:
            return notices
        message = msg(
            '"{file}" contains {count} training rows, to fill missing cells from. '
            "Share it only with people who may see them.",
            file=file,
            count=len(model.recipe.filler),
        )
        return [Notice("rows-in-model", message), *notices]
    message = msg(
        '"{file}" contains the {count} training rows. Share it only with people who may see them.',
        file=file,
        count=rows,
    )
    if named := [str(model.identifier)] * bool(model.row_labels and model.identifier) + texts:
        message = msg(
            "{notice} That includes the names or text in {columns}, which --drop leaves out.",
            notice=message,
            columns=quoted(named),
        )
    return [Notice("rows-in-model", message)]


def read_model(path: PathLike) -> Model:
    """Read a model file. Nothing in it is run, and all of it is checked before use."""
    name = Path(path).name
    with opened(path) as file:
        try:
            content = read_archive(file, lambda head: _check_format(head, name))
            state = content["model"] if content["format"] >= 3 else _as_format_3(content["model"])
            return restore_model(state if content["format"] >= 4 else _as_format_4(state))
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


def model_state(model: Model) -> State:
    learner = model.learner
    # The number of threads belongs to a machine, and not to a model.
    names = [name for name in learner.parameter_names() if name != "n_jobs"]
    # The recipe makes the prepared rows again from the raw ones.
    learned = {key: value for key, value in learner.state().items() if key != "X" or not learner.keeps_rows}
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
        learned["X"] = recipe.matrix(training)
    learner = learner.with_params(parameters).restore(learned)
    expect(learner.n_features_in_ == recipe.width, "the number of columns")
    if classes:
        numbers = learner.classes_
        expect(numbers.dtype.kind in "iu" and np.isin(numbers, np.arange(len(classes))).all(), "the classes")
    expect(all(isinstance(state[name], list) for name in _WORD_LISTS), "a list of words")
    words: State = {name: tuple(state[name]) for name in _WORD_LISTS}
    expect(all(isinstance(word, str) for own in words.values() for word in own), "a list of words")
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
    # Format 1 has none of the lists of words, and format 2 no labels.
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
