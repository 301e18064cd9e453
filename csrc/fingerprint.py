"""Write, to the file named on the command line, the C function that gives the build's fingerprint.

An unfinished job holds the names of tasks. What those mean depends on the C, and on the Python that
numbers the labels and sets up the search.
"""

import hashlib
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("core", "kernel", "engine", "patterns", "events", "rules")
SOURCES = ("csrc/**/*.[ch]", *(f"polars_tensor/{folder}/*.py" for folder in FOLDERS))

# Neither a checkout's place nor its line endings may count, so that all platforms agree.
texts = sorted(file.read_text("utf-8") for pattern in SOURCES for file in ROOT.glob(pattern))
digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
code, output = f'const char *pt_fingerprint(void) {{ return "{digest}"; }}\n', Path(sys.argv[1])
if not output.exists() or output.read_text() != code:  # else there is nothing to link again
    output.write_text(code)
