"""Around a search for closed patterns: choosing its parameters, and going back to the data."""
