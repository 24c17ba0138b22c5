"""A real scheduler, with worker processes on loopback."""

import json
import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import polywise as pw
from polywise.cli import main


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def frame():
    """Sorted, so that partitions share no range, with a base level that only the last one has."""
    random = np.random.default_rng(0)
    x, z = np.sort(random.uniform(1990, 2024, 40_000)), random.normal(size=40_000)
    kind = np.where(x > 2023, "a", random.choice(["b", "c"], len(x)))
    y = (x - 2000) ** 2 / 100 + x * z / 2000 + (kind == "b") + random.normal(size=len(x))
    return pd.DataFrame({"x": x, "z": z, "kind": kind, "y": y})


def assert_same(spread, local):
    assert (spread.terms, spread.n) == (local.terms, local.n)
    assert spread.coef == pytest.approx(local.coef, rel=1e-10)
    assert spread.stderr == pytest.approx(local.stderr, rel=1e-10)


@pytest.mark.parametrize("options", [{"degree": 3}, {"max_degree": 4}])
def test_a_dask_frame_gives_the_one_machine_answer(client, frame, options):
    spread = dd.from_pandas(frame, npartitions=7)
    spread, local = spread[spread.x > 1996], frame[frame.x > 1996]  # the first partition is empty
    assert_same(pw.fit(y="y", data=spread, **options), pw.fit(y="y", data=local, **options))


def test_a_worker_killed_in_mid_run_changes_nothing(client, frame, tmp_path):
    def die_once(part):
        if part.index[0] > 20_000 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return part

    spread = dd.from_pandas(frame, npartitions=8).map_partitions(die_once, meta=frame.head(0))
    assert_same(pw.fit(["x", "z", "kind"], "y", 2, data=spread), pw.fit(y="y", degree=2, data=frame))
    assert (tmp_path / "died").exists()


def test_the_command_line_sends_files_to_the_scheduler(client, frame, tmp_path, capsys):
    for index in range(4):
        frame[index * 10_000 : (index + 1) * 10_000].to_csv(tmp_path / f"part{index}.csv", index=False)
    tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    flags = ["--y", "y", "--degree", "2", "--json", "--scheduler", client.scheduler.address]
    assert main(["fit", str(tmp_path / "part*.csv"), *flags]) == 0
    coef = json.loads(capsys.readouterr().out)["coef"]
    assert coef == pytest.approx(pw.fit(y="y", degree=2, data=frame).coef, rel=1e-10)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= tasks + 4


def test_a_fault_names_its_partition(client, frame):
    broken = frame.assign(z=np.where(frame.index == 30_001, np.inf, frame.z))
    with pytest.raises(pw.InputError, match=r"Partition 4: Column 'z', row 2,"):
        pw.fit("z", "y", 1, data=dd.from_pandas(broken, npartitions=4))
