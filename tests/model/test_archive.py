import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from voisin.model import archive


def test_threads_take_turns_to_parse_a_header(monkeypatch):
    """Python 3.11 mixes up the depths of two threads that are in its parser at once."""
    file, parse = io.BytesIO(), archive.npy.read_array_header_1_0
    archive.write_archive(file, {"array": np.arange(3)})
    inside, most = [], []

    def slowly(entry):
        inside.append(entry)
        time.sleep(0.005)
        most.append(len(inside))
        inside.remove(entry)
        return parse(entry)

    monkeypatch.setattr(archive.npy, "read_array_header_1_0", slowly)
    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda _: archive.read_archive(io.BytesIO(file.getvalue()), len), range(8))
        assert [content["array"].tolist() for content in read] == [[0, 1, 2]] * 8
    assert most == [1] * 8
