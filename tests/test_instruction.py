import pytest

from surehand.goal import instruction_of, parse_goals

PLACES = ("bin", "kit tray", "tote", "left tray", "tray 2", "tray a")


@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("put two red cans in the kit tray", "put 2 red cans in the kit tray"),
        ("clear the table", "put everything in the bin"),
        ("the red can, then the blue one", "put the red can in the bin, then put the blue can in the bin"),
    ],
)
def test_orders_are_understood(text, understood):
    assert instruction_of(parse_goals(text, PLACES)) == understood
