import doctest

import pytest


@pytest.mark.parametrize(
    "page", ["exercises.md", "linear.md", "logistic.md", "bayes.md", "describe.md", "overfitting.md"]
)
def test_the_output_on_the_page_is_real(page, examples, monkeypatch):
    monkeypatch.chdir(examples.parent)
    text = (examples.parent / "docs" / page).read_text(encoding="utf-8")
    # doctest ends an output at a blank line, where a page ends it at the next prompt or fence.
    lines, inside = [], False
    for line in text.splitlines():
        inside = line == "```pycon" or (inside and line != "```")
        lines.append((line or "<BLANKLINE>") if inside else "")
    test = doctest.DocTestParser().get_doctest("\n".join(lines), {}, page, page, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted and not outcome.failed
