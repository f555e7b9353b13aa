"""The guard: supervises the processes of one test target and survives their crashes.

This package ships to remote workers under another name. It uses the standard library of
Python 3.9 and relative imports only.
"""
