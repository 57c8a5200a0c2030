"""W&B in a process of its own, where its waits can be cut short and its tracebacks reach no terminal."""

import json
import os
import pickle
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from tunnelmap.errors import FaultError
from tunnelmap.tracking import writer


class WriterProcess:
    """Calls the methods of a `Writer`, in order. Their arguments must be of Python's own types."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._scratch = TemporaryDirectory(prefix="wandb-", ignore_cleanup_errors=True)
        environment = os.environ | variables | {"TMPDIR": self._scratch.name}
        # That is the caller's own W&B service, which is not ours to end.
        environment.pop("WANDB_SERVICE", None)
        self._process = psutil.Popen(
            [sys.executable, "-P", writer.__file__, self._scratch.name],
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=environment,
            # Ctrl-C must leave it the time to close the run.
            start_new_session=True,
        )
        self._answers: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
        self._unanswered = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, method: str, **arguments: Any) -> None:
        """Make a call without waiting for it."""
        self._process.stdin.write(pickle.dumps((method, arguments)))
        self._process.stdin.flush()
        self._unanswered += 1

    def wait(self, seconds: float) -> Any:
        """The last call's result, or the first fault once all are done. Each open call has this long."""
        answers = []
        while self._unanswered:
            try:
                answer = self._answers.get(timeout=seconds)
            except Empty:
                raise TimeoutError(f"no answer in {seconds:g} s") from None
            if answer is None:
                raise FaultError("its process has ended")
            answers.append(answer)
            self._unanswered -= 1
        if faults := [answer["fault"] for answer in answers if "fault" in answer]:
            raise FaultError(faults[0])
        return answers[-1]["result"]

    def close(self) -> None:
        with suppress(psutil.Error):
            for process in [*self._process.children(recursive=True), self._process]:
                with suppress(psutil.Error):
                    process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        self._process.wait()
        self._scratch.cleanup()

    def _listen(self) -> None:
        with self._process.stdout as lines:
            for line in lines:
                # The interpreter's own start-up may print.
                with suppress(ValueError):
                    self._answers.put(json.loads(line))
        self._answers.put(None)
