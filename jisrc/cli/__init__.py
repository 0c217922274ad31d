"""The `jisrc` command: arguments, progress and messages."""
