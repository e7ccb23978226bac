"""Times a day's similarities to one query in numpy and in FAISS, each free to use every core."""

import statistics
import timeit

import faiss
import numpy as np

DAY, WIDTH = 172_800, 768


def measure() -> dict[str, float]:
    rows = np.random.default_rng(0).standard_normal((DAY, WIDTH), np.float32)
    flat = faiss.IndexFlatIP(WIDTH)
    compact = faiss.IndexScalarQuantizer(WIDTH, faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT)
    compact.train(rows[:1000])
    for index in (flat, compact):
        index.add(rows)
    ways = {
        "scan_numpy_fp32": lambda: rows @ rows[0],
        "scan_faiss_flat_fp32": lambda: flat.search(rows[:1], 20),
        "scan_faiss_flat_8bit": lambda: compact.search(rows[:1], 20),
    }
    return {
        name: 1000 * statistics.median(timeit.repeat(way, number=1, repeat=9)) for name, way in ways.items()
    }
