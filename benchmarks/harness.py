"""Timing, peak memory and Markdown tables, for every benchmark."""

import gc
import math
import platform
import threading
import time
from pathlib import Path

import psutil

from voisin import parallel


def best_time(run, repeats=20, seconds=1.0):
    """The best time of ``run()`` in seconds, and its result. Stops repeating after ``seconds``.

    Call ``run`` once beforehand, on a small input if need be, when it has anything to compile.
    """
    best, began = math.inf, time.perf_counter()
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        now = time.perf_counter()
        best = min(best, now - start)
        if now - began > seconds:
            break
    return best, result


def peak_memory(run):
    """The most resident memory, in bytes, that ``run()`` added to this process. Sampled each millisecond."""
    process = psutil.Process()
    gc.collect()
    _return_freed_memory()
    before = peak = process.memory_info().rss
    done = threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = run()
        after = process.memory_info().rss
        del result
    finally:
        done.set()
        watcher.join()
    return max(peak, after) - before


def _return_freed_memory():
    """glibc keeps freed pages, and a run that reused them would seem to need none."""
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL("libc.so.6").malloc_trim(0)


def geometric_mean(ratios):
    ratios = list(ratios)
    return math.exp(sum(map(math.log, ratios)) / len(ratios))


def milliseconds(seconds):
    """Three significant digits, without an exponent."""
    value = seconds * 1e3
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def megabytes(size):
    return f"{size / 1e6:,.0f}"


def table_row(cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def print_table(header, rows):
    """Print a Markdown table. ``rows`` may be a generator: each row shows as soon as it is measured."""
    print(table_row(header), table_row(["---"] * len(header)), sep="\n", flush=True)
    for row in rows:
        print(table_row(row), flush=True)


def machine():
    """The hardware, to print above a table."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text("utf-8").splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    name = names[0] if names else platform.processor() or platform.machine()
    return f"{name}, {parallel.threads()} threads, Python {platform.python_version()}"
