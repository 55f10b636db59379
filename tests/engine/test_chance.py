import numpy as np
from scipy import stats

from splaydb.engine.chance import normal
from splaydb.engine.jit import kernel


@kernel
def draw(stream: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = normal(0, stream, i)


def test_normal_numbers_are_standard_and_independent():
    x, e = np.empty((2, 10_000))
    draw(0, x)
    draw(1, e)
    assert stats.kstest(x, "norm").pvalue > 0.01
    assert abs(np.corrcoef(x, e)[0, 1]) < 0.03 and abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.03
