import subprocess
import sys


def test_ctrl_c_stops_work_before_any_query_has_run():
    code = """import os, signal, time, polars
from splaydb.engine.parallel import new_stop_flag, parallel_map
def work(_):
    time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
    while not stop[0]:
        time.sleep(0.01)
try:
    parallel_map(work, [0], stop := new_stop_flag())
except KeyboardInterrupt:
    print("stopped")"""
    assert subprocess.check_output([sys.executable, "-c", code], timeout=60).strip() == b"stopped"
