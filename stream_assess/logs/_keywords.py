"""Messages name the commands' flags. Callers in Python are told the keywords instead."""

import contextlib
import re
from collections.abc import Iterator

_SWITCHES = ("skip-bad-rows", "unique-ids", "higher-is-better", "blend")
_VALUE = r"""[.,](?= |$)|""|(?:0|y|f1|cutoff|filename|folder)\b|\S+(?= needs | is of )"""
# The first choice passes over what is quoted, which is the user's own text.
_FLAG = re.compile(rf"(?<!\w)'[^']*'|(?<![^ (])--([a-z]+(?:-[a-z]+)*)(?: ({_VALUE}))?")


def in_keywords(message: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        flag, value = found.groups("")
        if not flag:
            return found[0]
        if value not in ("", "0", '""'):
            value = f'"{value}"'
        return f"{flag.replace('-', '_')}={'True' if flag in _SWITCHES else value}"

    return _FLAG.sub(keyword, message)


@contextlib.contextmanager
def naming_keywords() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (in_keywords(error.args[0]),)
        raise
