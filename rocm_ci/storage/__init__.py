"""Runs and wheels in S3."""
