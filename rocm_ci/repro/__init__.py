"""Reproducing, measuring and shrinking crashes."""
