"""Prints the most flops a second that a matrix product reaches on all cores, in float64 and in float32."""

import timeit
from functools import partial

import numpy as np

SIZE = 2000

for dtype in (np.float64, np.float32):
    a, b, product = np.ones((3, SIZE, SIZE), dtype)
    print(2 * SIZE**3 / min(timeit.repeat(partial(np.matmul, a, b, out=product), number=1, repeat=6)))
