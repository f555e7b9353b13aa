"""Bazel: provisioning, command lines and build events."""
