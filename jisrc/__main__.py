"""The entry point of the command, with what concerns the whole process."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

from jisrc.cli.app import app


def main() -> None:
    # Collecting garbage among the libraries' objects would take a fifth of a short run.
    gc.set_threshold(500_000)
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="jisrc")
    except OSError as error:  # A command names its own errors, so this is from printing the help.
        sys.exit(f"Error: standard output: {error.strerror}")
    finally:
        gc.freeze()
        drain_output()


def stop(number: int, _: object) -> NoReturn:
    """Unwind as after Ctrl-C, which removes unfinished files. A second signal kills at once."""
    signal.signal(number, signal.SIG_DFL)
    sys.exit(128 + number)


def drain_output() -> None:
    """If standard output has failed, Python must not report that again as it exits."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    main()
