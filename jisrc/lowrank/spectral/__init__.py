"""The engines that change a matrix's singular values in each step, and their driver."""

from jisrc.lowrank.spectral.driver import Method, run

__all__ = ["Method", "run"]
