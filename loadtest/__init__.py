"""lakepoint's benchmarks. docs/performance.md gives the method."""

import os
import sys
from pathlib import Path

# The store, the lake's generator and the right answers are the tests' own, and the client is this clone's.
sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "client/src")]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
