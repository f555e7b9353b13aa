"""Benchmarks on built wheels, and their comparison."""
