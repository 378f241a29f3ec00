"""Writes the options and signatures of docs/reference.md, from the code. What it lists is public.

python -m tests.reference
"""

import importlib
import inspect
import re
from pathlib import Path

from cyclopts import App, Parameter

import voisin
from voisin import distributed
from voisin.cli import _COMMANDS
from voisin.cli.parser import GROUPS
from voisin.model.contributions import contributions

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
GUIDES = {
    "describe": "exploring.md",
    "study": "studies.md",
    "predict": "predicting.md",
    "explain": "explaining.md#why-this-prediction",
    "evaluate": "scores.md#score-predictions-from-any-tool",
    "similar": "exploring.md#find-similar-rows",
    "partition": "partitions.md",
    "app": "app.md",
}
METHODS = {
    "Study": "effects validation_curve learning_curve charts chart section in_language text to_dict",
    "Model": "predict predict_proba predict_interval predict_set contributions neighbors prepare score",
}
# The class loads this method only when it is called, and so does not know its signature.
LOADED_LATE = {"contributions": contributions}
# An option of this many commands is listed once for them all.
SHARED = 3


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def arguments(command):
    """Each argument of the command with its help, as the parser knows them."""
    function = getattr(importlib.import_module("voisin.cli.commands"), command)
    app = App(
        default_command=function,
        default_parameter=Parameter(negative=()),
        group_parameters=GROUPS["Parameters"],
    )
    rows = []
    for argument in app.assemble_argument_collection(parse_docstring=True):
        if argument.show:
            meaning = " ".join(argument.parameter.help.split())
            if choices := argument.get_choices():
                meaning += f" Choices: {', '.join(choices)}."
            if argument.required and argument.name.startswith("-"):
                meaning += " Required."
            rows.append((", ".join(f"`{name}`" for name in argument.names), meaning))
    return rows


def commands():
    found = {command: arguments(command) for command in _COMMANDS}
    parts, shared = [], {}
    for command, rows in found.items():
        own = []
        for row in rows:
            takers = tuple(other for other in found if row in found[other])
            if len(takers) >= SHARED and row[0].startswith("`-"):
                shared.setdefault(takers, {})[row] = None
            else:
                own.append(row)
        usage = " ".join(["voisin", command, *(name.strip("`") for name, _ in rows if name[1] != "-")])
        parts += [
            f"### voisin {command}",
            f"`{usage}`: {_COMMANDS[command]} See [its guide]({GUIDES[command]}) and the "
            "[shared options](#shared-options).",
            table(["Argument", "Meaning"], own),
        ]
    parts.append("### Shared options")
    for takers, rows in shared.items():
        names = "every command" if len(takers) == len(found) else ", ".join(f"`{name}`" for name in takers)
        parts.append(table([f"Option of {names}", "Meaning"], rows))
    return parts


def summary(thing):
    return " ".join(inspect.getdoc(thing).split("\n\n")[0].split()).replace("``", "`")


def entry(name, thing, skipped=0):
    parameters = list(inspect.signature(thing).parameters.values())[skipped:]
    bare = [one.replace(annotation=one.empty) for one in parameters]
    return f"`{name}{inspect.Signature(bare)}`", summary(thing)


def python():
    public = {name: getattr(voisin, name) for name in voisin.__all__}
    functions = {name: thing for name, thing in public.items() if not inspect.isclass(thing)}
    errors = {name: public[name] for name in ("VoisinError", "VoisinWarning")}
    estimators = {name: public[name] for name in public if name not in functions | errors | METHODS}
    parts = [
        "### Functions",
        "`**options` stands for the options of the command of the same name, and those that read a file.",
        table(["Function", "What it does"], [entry(*item) for item in functions.items()]),
        "### Results and errors",
        "`vs.study` returns a [Study](studies.md#use-the-result-in-python). Its `model`, like the result of "
        "`vs.load`, is a Model.",
    ]
    rows = []
    for name, methods in METHODS.items():
        rows.append((f"`{name}`", summary(public[name])))
        for method in methods.split():
            rows.append(
                entry(f"{name}.{method}", LOADED_LATE.get(method) or getattr(public[name], method), 1)
            )
    rows += [(f"`{name}`", summary(kind)) for name, kind in errors.items()]
    return [
        *parts,
        table(["Name", "What it is or does"], rows),
        "### Estimators",
        "These follow [scikit-learn's interface](from-scikit-learn.md). The pages on "
        "[neighbours](neighbours.md) and on [the other models](models.md) explain their parameters.",
        table(["Class", "What it is"], [entry(*item) for item in estimators.items()]),
        "### voisin.distributed",
        f"This module has {', '.join(f'`{name}`' for name in distributed.__all__)}. `using(client)` "
        "[spreads work over a cluster](cluster.md). The others take Dask's arrays and dataframes, and the "
        "same parameters as above.",
    ]


def current_page():
    written = {"commands": commands, "python": python}
    return re.sub(
        r"(<!-- generated: (\w+) -->).*?(<!-- end -->)",
        lambda found: "\n\n".join([found[1], *written[found[2]](), found[3]]),
        PAGE.read_text("utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
