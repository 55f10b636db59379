"""Decision trees and their ensembles. All are grown by `grower.py` and walked by `walking.py`."""
