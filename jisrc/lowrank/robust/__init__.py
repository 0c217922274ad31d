"""Robust PCA: separate a matrix into a part of low rank and sparse gross errors."""
