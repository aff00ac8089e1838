"""Feeds the parser damaged files, and sentences of its own grammar.

`python -m text_fuzz --files 100000`, in `tests`, is the long mode.
"""

from plait.dialects.syntax.printer import print_module
from plait.parser import parse
from plait.support.errors import PlaitError


def judge(text):
    """Raises unless the text gives a module that prints and parses back, or a located error."""
    try:
        module = parse(text)
    except PlaitError as error:
        assert error.diagnostic.location is not None and str(error)
        return "refused"
    printed = str(module)
    assert str(parse(printed)) == printed == str(parse(print_module(module, generic=True)))
    return "parsed"
