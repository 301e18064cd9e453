"""Write the C function that gives a digest of the listed sources: `fingerprint.py LIST OUT.c`."""

import hashlib
import sys
from pathlib import Path

listing, output = map(Path, sys.argv[1:])
sources = map(Path, listing.read_text("utf-8").splitlines())
# Neither a checkout's place nor its line endings may count, so that all platforms agree.
texts = sorted(source.read_text("utf-8") for source in sources)
digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
output.write_text(f'const char *pt_fingerprint(void) {{ return "{digest}"; }}\n')
