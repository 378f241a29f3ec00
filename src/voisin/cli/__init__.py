"""The command line. Each command parses, calls and prints, and imports the heavy parts late."""

from __future__ import annotations

import gc
import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from voisin import __version__
from voisin.cli.common import Common
from voisin.cli.parser import GROUPS, TranslatedHelp, asked_language, reword
from voisin.locale import speaking

_COMMANDS = {
    "describe": "Take a first look at a table: its columns, gaps and correlations.",
    "study": "Tune a model, test it once, and summarise.",
    "predict": "Predict each row of a table with a saved model.",
    "explain": "Work through the prediction for one row.",
    "evaluate": "Score a file of predictions, from voisin or any other tool.",
    "similar": "List the rows most like a row, match two files, or find unusual rows.",
    "partition": "Measure, compare or find groups of rows.",
    "app": "Do all this by clicking, in a page of your browser.",
}
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def run() -> int:
    """``main``, as a whole process."""
    # Imports make a million lasting objects. Searching them for garbage, as they come and again at exit,
    # would take a quarter of a small study's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        # Windows gives a file or a pipe its local code page, which lacks most of the world's letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    with speaking(asked_language(words)):
        return _status(words)


def _status(words: list[str]) -> int:
    app = App(
        name="voisin",
        help="Learn from a table: a tuned model, an honest score, and the reason for each prediction.",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        group_parameters=GROUPS["Parameters"],
        help_format="plaintext",
        help_formatter=TranslatedHelp(),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"voisin.cli.commands:{name}", name=name, help=summary, sort_key=position)
    try:
        try:
            app(words, exit_on_error=False, print_error=False)
        except CycloptsError as error:
            Common().refuse(reword(error, _COMMANDS))
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python would otherwise fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return 0
