"""jisrc beside its peers."""
