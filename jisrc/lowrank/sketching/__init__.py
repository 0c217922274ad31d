"""Approximate a matrix from a few directions, rows or columns.

These methods are a few large products each, so concrete data stays in NumPy and compiles nothing.
A matrix with holes is completed first.
"""
