"""A sharded model as a folder. Each worker writes and reads its own shards."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from voisin.distributed.estimators import KNeighborsClassifier, KNeighborsRegressor, ShardedAdjustedNeighbors
from voisin.distributed.search import Shard, opened
from voisin.distributed.tasks import compute, task
from voisin.errors import VoisinError
from voisin.learners.adjusted.estimators import AdjustedNeighbors
from voisin.locale import msg
from voisin.model.file import contents_notices, read_archive, read_model, write_archive, write_model
from voisin.model.model import Model
from voisin.notices import Notice
from voisin.recipe.state import expect, floats
from voisin.table.write.files import replacing, writing_in

FORMAT = 1
_HEAD = "head.voisin"


def sharded_like(model: Model) -> Any:
    """The learner of a model of neighbours, ready for ``take_shards``."""
    learner: Any = ShardedAdjustedNeighbors()
    if not isinstance(model.learner, AdjustedNeighbors):
        kind = KNeighborsClassifier if model.classes else KNeighborsRegressor
        learner = kind(**model.learner.get_params(deep=False))
    learner.on_sample, learner.sample_rows = model.learner, model.training
    return learner


def save_shards(model: Model, folder: Path, manifest: str) -> list[Notice]:
    """The files get new names, and the manifest is replaced last, so a failure leaves the old model whole."""
    learner: Any = model.learner
    folder, stamp = folder.resolve(), secrets.token_hex(4)
    if folder.exists() and not (folder / manifest).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise VoisinError(
            msg('"{path}" exists, and is not a sharded model. Choose another name.', path=str(folder))
        )
    files = [folder / f"{stamp}-{number:06}.shard" for number in range(len(learner.shards_))]
    content = {
        "format": FORMAT,
        "stamp": stamp,
        "rows": learner.shard_sizes_,
        "class_sizes": None if learner.class_sizes_ is None else learner.class_sizes_.tolist(),
    }
    with _adding_to(folder, manifest, stamp):
        write_model(
            replace(model, learner=learner.on_sample, training=learner.sample_rows),
            folder / f"{stamp}-{_HEAD}",
        )
        compute(task(_write, source, file) for source, file in zip(learner.shards_, files, strict=True))
        with replacing(folder / manifest) as draft:
            draft.write_text(json.dumps(content), "utf-8")
    return contents_notices(model, folder.name, learner.n_samples_fit_)


def load_shards(folder: Path, manifest: str) -> Model:
    folder = folder.resolve()
    try:
        content = json.loads((folder / manifest).read_bytes())
        expect(content["format"] == FORMAT, "the format number")
        stamp, sizes = content["stamp"], content["rows"]
        expect(
            stamp.isalnum() and sizes and all(type(size) is int and size > 0 for size in sizes), "the shards"
        )
        head = read_model(folder / f"{stamp}-{_HEAD}")
        classes, width = len(head.classes), head.recipe.width
        class_sizes = floats(np.array(content["class_sizes"], float), (classes,)) if classes else None
        learner = sharded_like(head)
    except VoisinError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, OSError, RecursionError) as error:
        raise _damaged(folder / manifest, error) from error
    sources = [
        partial(
            _read, folder / f"{stamp}-{number:06}.shard", size, width, classes, head.recipe.plan.coding.fill
        )
        for number, size in enumerate(sizes)
    ]
    return replace(head, learner=learner.take_shards(sources, sizes, width, class_sizes), training=None)


def _write(source: Any, path: Path) -> None:
    shard = opened(source)
    with replacing(path) as draft, draft.open("wb") as file:
        write_archive(file, {"X": shard.X, "y": shard.y})


def _read(path: Path, rows: int, width: int, n_classes: int, filled: bool) -> Shard:
    try:
        with path.open("rb") as file:
            content = read_archive(file, lambda _: None)
        X, y = floats(content["X"], (rows, width)), content["y"]
        expect(not (np.isinf(X) | (filled & np.isnan(X))).any() and y.shape == (rows,), "the rows")
        expect(np.isin(y, np.arange(n_classes)).all() if n_classes else np.isfinite(y).all(), "the targets")
    # Whatever a file from elsewhere makes go wrong, the fault is the file's.
    except Exception as error:
        raise _damaged(path, error) from error
    return Shard(X, y)


@contextmanager
def _adding_to(folder: Path, manifest: str, stamp: str) -> Iterator[None]:
    """However the block ends, the folder then holds only the model that its manifest names."""
    with writing_in(folder):
        try:
            yield
        finally:
            saved = False
            with suppress(OSError):
                saved = stamp.encode() in (folder / manifest).read_bytes()
            for path in [*folder.glob("*.shard"), *folder.glob(f"*-{_HEAD}")]:
                # The draft of a worker that died begins with a dot.
                unwanted = (stamp in path.name) != saved or (saved and path.name.startswith("."))
                # On Windows a file that is being read stays, until the next save.
                with suppress(OSError):
                    if unwanted:
                        path.unlink()


def _damaged(path: Path, error: Exception) -> VoisinError:
    reason = getattr(error, "strerror", None) or str(error)[:160] or type(error).__name__
    return VoisinError(
        msg('The model file "{file}" is damaged ({reason}). Save it again.', file=path.name, reason=reason)
    )
