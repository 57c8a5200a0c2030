"""The `tunnelmap` command's signals, errors and exit status. It imports the rest once those are set up."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a fault, 2 bad input, 128 + the signal when interrupted."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> NoReturn:
        # Noted here, because a library that the interrupt meets may raise another error in its place.
        received.append(number)
        raise KeyboardInterrupt

    for number in (
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
    ):
        # nohup, or a shell's background job, says to go on.
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A batch job's log may be ASCII, and a path need not be text at all.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Commands only write files, and a notebook that starts one names a back end that may not load here.
    os.environ["MPLBACKEND"] = "agg"
    try:
        return _status_of(argv, received)
    except BaseException as error:
        if not (received or isinstance(error, KeyboardInterrupt)):
            raise
        print("\ninterrupted; a sweep resumes when you run the same command again", file=sys.stderr)
        return 128 + (received[-1] if received else signal.SIGINT)


def _status_of(argv: Sequence[str] | None, received: list[int]) -> int:
    from tunnelmap.commands.parser import parsed
    from tunnelmap.errors import FaultError, InputError, InputWarning

    try:
        arguments = parsed(argv)
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, InputWarning, warnings.showwarning)
            arguments.run(arguments)
    except BrokenPipeError:
        # The reader has what it wanted, as `head` does. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, FaultError, OSError) as error:
        if received:
            raise
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _show_warning(
    ours: type, usual: Callable[..., None], message: object, category: type, *place: Any
) -> None:
    if issubclass(category, ours):
        print(f"warning: {message}", file=sys.stderr)
    else:
        usual(message, category, *place)
