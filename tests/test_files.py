import pytest

from surehand.files import decode

TEXTS = ["x = 1\n", 'name = "caf\xe9"\n', "# 5 \xb0C, 3 \u20ac\n", "#\xa1DIV/0!\n", "a\n" * 50_000 + "\xe9"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_short_and_long_texts_decode_exactly(encoding, line_end):
    assert [decode(text.replace("\n", line_end).encode(encoding)) for text in TEXTS] == TEXTS


def test_a_comment_in_another_encoding_leaves_the_rest_readable(caplog):
    assert decode("# \u3001\nx = 1\n".encode("shift_jis")).endswith("\nx = 1\n")
    assert decode(b"") == decode("".encode("utf-8-sig")) == ""
    assert not caplog.records
