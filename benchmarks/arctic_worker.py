"""ArcticDB's side of the write cases. It needs pandas 2, so it runs in an environment of its own.

It reads the trades from a Parquet file, and then does one job for each line of its input.
"""

import itertools
import sys

import arcticdb
import pandas as pd

trades = pd.read_parquet(sys.argv[1]).set_index("time")
small = [trades.iloc[first : first + 100] for first in range(0, 100_000, 100)]
library = arcticdb.Arctic(f"lmdb://{sys.argv[2]}?map_size=20GB").get_library("l", True)
for number, job in zip(itertools.count(), sys.stdin):
    if job.strip() == "write":
        library.write(f"t{number}", trades)
    else:
        for rows in small:
            library.append(f"t{number}", rows)
    print(library.get_description(f"t{number}").row_count, flush=True)
