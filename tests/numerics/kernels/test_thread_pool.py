import threading

import pytest

from polywise.numerics.kernels import thread_pool

SLOW_ITEM_NANOSECONDS = 5e6  # one item per chunk


@pytest.fixture(params=[1, 2, 5], autouse=True)
def worker_count(request, monkeypatch):
    monkeypatch.setattr(thread_pool, "WORKER_COUNT", request.param)
    thread_pool._get_executor.cache_clear()
    yield request.param
    thread_pool._get_executor.cache_clear()


def test_each_chunk_runs_once_and_results_are_in_order():
    calls = []
    results = thread_pool.map_chunks(lambda start, stop: calls.append(start) or start, 200, SLOW_ITEM_NANOSECONDS)
    assert list(results) == sorted(calls) == list(range(200))


def test_nested_calls_finish():
    def sum_row(row, _):
        return sum(thread_pool.map_chunks(lambda column, _: row * column, 20, SLOW_ITEM_NANOSECONDS))

    assert sum(thread_pool.map_chunks(sum_row, 20, SLOW_ITEM_NANOSECONDS)) == sum(range(20)) ** 2


def test_the_error_of_the_first_chunk_is_raised_though_a_later_one_fails_sooner(worker_count):
    has_later_failed = threading.Event()

    def raise_error(start, _):
        if start:
            has_later_failed.set()
        elif worker_count > 1:
            assert has_later_failed.wait(60)
        raise ValueError(f"chunk {start}")

    with pytest.raises(ValueError, match="chunk 0"):
        thread_pool.run_chunks(raise_error, 4, SLOW_ITEM_NANOSECONDS)
