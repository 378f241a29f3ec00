import pytest
from hypothesis import given
from hypothesis import strategies as st

from voisin.document.text import shorten, shorten_all, width_of, wrap

TEXTS = st.text("ab _-.東\u00a0", max_size=60)


@given(TEXTS, st.integers(2, 30))
def test_wrapping_keeps_every_letter_within_the_room(text, room):
    lines = wrap(text, room)
    assert max(map(width_of, lines)) <= room
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


@given(TEXTS, st.integers(2, 30))
def test_a_cut_name_fits(text, room):
    assert width_of(shorten(text, room)) <= room


def test_a_long_name_breaks_after_an_underscore():
    assert wrap("the storm_force_diameter", 14) == ["the storm_", "force_diameter"]


@pytest.mark.parametrize(
    ("names", "cut"),
    [
        (["Answer given: yes", "Answer given: yet to come"], ["…yes", "…yet to come"]),
        (["Type a", "Type b"], ["Type a", "Type b"]),
        (["Answer given: yes"], ["Answer g…yes"]),
        (["Answer given", "Answer given late"], ["…given", "…given late"]),
    ],
)
def test_names_lose_the_words_they_share_before_any_other(names, cut):
    assert shorten_all(names, 12) == cut
