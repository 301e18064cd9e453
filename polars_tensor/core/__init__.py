"""What every part shares: the tensor model, names, labels, grids, degrees and errors."""
