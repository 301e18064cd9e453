"""Unattended runs: reading files, writing them safely, and searches cut into shards."""
