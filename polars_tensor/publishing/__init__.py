"""Publishing a result: readers see the old one or the new one, and nothing is lost."""
