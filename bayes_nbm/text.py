"""Users' text, made safe to show."""

import re

# Control characters drive a terminal, and direction overrides reorder the text that follows.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """On one line, with each control character spelled out, such as ``\\x1b``."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
