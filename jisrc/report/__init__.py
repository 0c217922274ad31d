"""The pictures and pages that the commands write."""
