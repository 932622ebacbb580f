"""Readers for files of runs."""
