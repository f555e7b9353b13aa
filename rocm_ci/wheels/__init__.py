"""Configuring, building, auditing and repairing wheels."""
