"""Pretrained models. They load on first use."""
