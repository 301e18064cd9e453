"""The bridge to the C kernel, and the only importer of cffi: encode, search, decode."""
