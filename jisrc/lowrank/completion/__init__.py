"""Matrix completion: the methods, and the offsets and held-out scores that `complete` adds."""
