"""Items in baskets, on grids and in logs: checking a frame, and encoding it for the kernel."""
