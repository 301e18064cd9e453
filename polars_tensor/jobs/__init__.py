"""Searches that are cut into shards, so that they can resume and run on many workers."""
