"""The words of the templates, kept in Python so that a missing translation is found."""

from __future__ import annotations

from voisin.locale import msg

# By file: the column to predict, a name and a line.
EXAMPLES = {
    "titanic.csv": ("Survived", "Titanic", msg("891 passengers. Who survived?")),
    "wine.csv": ("cultivar", msg("Wines"), msg("178 chemical analyses. Which grape variety?")),
}

WORDS = {
    # Every page.
    "skip": msg("Go to the content"),
    "open": msg("Open a file"),
    "list": msg("Your files and results"),
    "kept": msg("They are kept until voisin stops. Download what you want to keep."),
    "stopped": msg(
        "voisin has stopped, so this page can no longer change. Your own files and your downloads are safe. "
        "To go on, start voisin again, and use the new page that it opens."
    ),
    "no_script": msg("This page needs JavaScript. Allow it for this address."),
    # Opening a file.
    "welcome": msg("Learn from a table"),
    "promise": msg(
        "Open a table and choose a column. You get a model, its honest score, and the "
        "reason for each prediction."
    ),
    "drop": msg("Drop a file here"),
    "choose": msg("Choose a file"),
    "formats": msg("Excel, CSV, SPSS, Stata, SAS, R or Parquet, or a model saved by voisin."),
    "private": msg("Your file stays on this computer."),
    "examples": msg("Or try an example"),
    # The tabs.
    "study": msg("Study"),
    "description": msg("Description"),
    "similar": msg("Similar rows"),
    "partition": msg("Groups"),
    "reading": msg("Reading the file"),
    "report": msg("Report"),
    "case": msg("Try a case"),
    "predict": msg("Predict a file"),
    "predictions": msg("Predictions"),
    "compare": msg("Compare"),
    "code": msg("Command and Python"),
    # The forms.
    "run_study": msg("Run the study"),
    "run_similar": msg("Find the rows"),
    "run_partition": msg("Find the groups"),
    "pick": msg("Choose a column…"),
    "more": msg("More settings"),
    "columns": msg("Columns"),
    "columns_hint": msg("Untick the columns to leave out, or correct their types."),
    "all": msg("Tick all"),
    "none": msg("Untick all"),
    "type": msg("Type"),
    "left_out": msg("Left out, unless you choose a type:"),
    "more_columns": msg("The other columns are not listed, and are used as they are."),
    "false_alert": msg("Cost of a false alert"),
    "miss": msg("Cost of a miss"),
    "read_again": msg("Read the file again"),
    "same_columns": msg("It needs the columns that the model uses. It does not need the column to predict."),
    # Rows.
    "row": msg("Row"),
    "rows_hint": msg("Click a row to find the rows most like it."),
    "previous": msg("Previous"),
    "next": msg("Next"),
    # A job that runs, or that failed.
    "cancel": msg("Cancel"),
    "stopping": msg("Stopping"),
    "meanwhile": msg("You can look at your other results meanwhile. The work goes on."),
    "running": msg("under way"),
    "cancelled": msg("cancelled"),
    "failed": msg("not done"),
    "question": msg("One question first"),
    "again": msg("Run it again"),
    "change": msg("Change the settings"),
    "other_file": msg("Choose another file"),
    # Results.
    "pdf": msg("Download the PDF"),
    "model": msg("Download the model"),
    "table": msg("Download the table"),
    "test_rows": msg("Click a test row, which the model has never seen, and then change its values."),
    "new_case": msg("Type a new case"),
    "own_case": msg("New case"),
    "empty": msg("An empty field is a missing value."),
    "reset": msg("Undo the changes"),
    "other_columns": msg("Other columns"),
    "k": msg("Number of neighbours, K"),
    "command": msg("The command"),
    "folder": msg("Run either in the folder that holds your file."),
    "copy": msg("Copy"),
    "copied": msg("Copied"),
}
