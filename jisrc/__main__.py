"""`python -m jisrc` is the `jisrc` command."""

from jisrc.cli.app import app

app(prog_name="jisrc")
