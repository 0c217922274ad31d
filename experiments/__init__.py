"""The paper's figures, the learning experiments and the benchmarks. Run them from the checkout."""
