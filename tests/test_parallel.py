import threading
import time

import pytest

from voisin import parallel


def test_nested_work_keeps_order_and_stays_within_the_budget():
    seen = set()

    def inner(number):
        seen.add(threading.get_ident())
        time.sleep(0.002)
        return number

    with parallel.budget(3):
        sums = parallel.run(lambda n: sum(parallel.run(inner, range(n))), range(8))
    assert sums == [sum(range(n)) for n in range(8)]
    assert 1 < len(seen) <= 3


def test_a_failure_stops_the_other_tasks_however_deep():
    started, done = threading.Event(), []

    def slow(number):
        started.set()
        time.sleep(0.005)
        done.append(number)

    def task(number):
        if number:
            return parallel.run(slow, range(2000))
        started.wait()
        raise KeyboardInterrupt

    with parallel.budget(2), pytest.raises(KeyboardInterrupt):
        parallel.run(task, [0, 1])
    assert len(done) < 2000
