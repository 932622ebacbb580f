"""The rules of learning, as pure functions."""
