"""The entry point of the command."""

import gc

from jisrc.cli.app import app


def main() -> None:
    """Collecting garbage among the libraries' objects would take a fifth of a short run."""
    gc.set_threshold(500_000)
    try:
        app(prog_name="jisrc")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
