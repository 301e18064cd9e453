"""Unattended runs: files that are written safely, and searches cut into shards."""
