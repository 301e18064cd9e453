"""Closed noise-tolerant patterns, and what turns many of them into an answer."""
