"""The errors that users see, and the parts of their messages."""

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A setting, file or argument cannot be used. The message is one line and names the cause."""


class InputWarning(UserWarning):
    """Input is used, but may not do what was meant. The message is one line."""


class FaultError(RuntimeError):
    """Work failed through no fault of its input."""


def shown(value: object) -> str:
    """A user's value as it appears in a message: on one line, and short."""
    text = " ".join(repr(value).splitlines())
    return text if len(text) <= 60 else f"{text[:57]}..."


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def cause_of(error: BaseException) -> str:
    """Of a failure in the user's code."""
    return f"it calls sys.exit({shown(error.code)})" if isinstance(error, SystemExit) else first_line(error)


def last_line(error: BaseException) -> str:
    """Of an error from another process, whose text ends with the cause."""
    return str(error).strip().rpartition("\n")[2][:200]


@contextmanager
def exit_refused(culprit: str) -> Iterator[None]:
    """A `sys.exit()` in the user's code would end the command as if all were done."""
    try:
        yield
    except SystemExit as error:
        # Without the frame of the built-in `exit`.
        *_, (frame, line) = (x for x in traceback.walk_tb(error.__traceback__) if "<frozen" not in repr(x[0]))
        # That is how these two stop a worker that got a signal, and its trial must run again.
        if frame.f_globals.get("__name__", "").partition(".")[0] in ("ray", "pytorch_lightning"):
            raise
        code = "" if error.code is None else shown(error.code)
        raise InputError(
            f"{culprit} called sys.exit({code}) in {frame.f_code.co_filename}, line {line}"
        ) from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A 'did you mean' clause for a dotted name, or nothing when no known name is close."""
    by_spelling = {spelling: name for name in known for spelling in (name, name.rpartition(".")[2])}
    for attempt in (word, word.rpartition(".")[2]):
        if close := difflib.get_close_matches(attempt, by_spelling, n=1, cutoff=0.7):
            return f"; did you mean {by_spelling[close[0]]}?"
    return ""


# What a user can do when a worker's code is not that of the sweep's own process.
SAME_CODE = (
    "a worker imports your modules afresh, so pass a value that you set in one through model.args, "
    "and if a file has changed, start Python again"
)
