"""The searches for a few sub-tensors that matter, rather than all of them."""
