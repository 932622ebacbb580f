"""Measurements that the docs quote. Each prints its figures; none is a test."""
