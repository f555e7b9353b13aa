"""Reads JUnit files, whoever wrote them and however they end."""
