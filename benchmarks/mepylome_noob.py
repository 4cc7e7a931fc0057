"""Noob and pOOBAH by mepylome. Prints the median seconds for a pair. Usage: mepylome_noob.py MANIFEST DIRECTORY"""

import statistics
import sys
import time
from pathlib import Path

from mepylome import Manifest, MethylData, RawData

manifest, durations = Manifest(raw_path=Path(sys.argv[1]).resolve()), []
for green in sorted(Path(sys.argv[2]).glob("*_Grn.idat")):
    start = time.perf_counter()
    data = MethylData(RawData(str(green).removesuffix("_Grn.idat"), manifest=manifest), prep="noob")
    assert len(data.betas) > 480_000 and len(data.poobah()) > 480_000
    durations.append(time.perf_counter() - start)
print(statistics.median(durations))
