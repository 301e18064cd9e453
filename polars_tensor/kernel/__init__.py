"""The bridge to the C kernel, and the only importer of cffi: encode, search, decode."""

from pkgutil import extend_path

# Python run from a clone imports the clone, whose compiled part is only in the installed copy.
__path__ = extend_path(__path__, __name__)
