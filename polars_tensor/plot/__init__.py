"""Pictures of patterns, summaries and rules."""
