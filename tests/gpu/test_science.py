"""The evidence that the fast path leaves the science unchanged, on every benchmark system and feature.

It takes about three minutes on a large card with 16 processor cores. With -s it prints every figure.
"""

import multiprocessing
import os

import numpy
import pytest
from bench import inputs
from support import evidence, mps
from support.fast_path import HAS_CARD

pytestmark = pytest.mark.skipif(not HAS_CARD, reason="there is no NVIDIA GPU")

SYSTEMS = [name for name in (*inputs.BENCHMARKS, *inputs.FEATURES) if inputs.is_available(name)]
SWITCHED = ("hybrid", "alchemical")
each_system = pytest.mark.parametrize("name", SYSTEMS)
each_precision = pytest.mark.parametrize("precision", evidence.PRECISIONS)
# With 14 degrees of freedom, chance passes this once in 5,000 comparisons.
MOST_STANDARD_ERRORS = 5


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Starts every measurement. Under MPS they run side by side. Gives a function that waits for one."""
    folder = tmp_path_factory.mktemp("states")
    kinds = [
        *((evidence.ensemble, path) for path in ("stock", "fast")),
        *((evidence.accuracy, precision) for precision in evidence.PRECISIONS),
        (evidence.drift,),
        (evidence.resumption,),
    ]
    # The largest system takes longest.
    tasks = sorted(
        ((name, *kind) for kind in kinds for name in SYSTEMS), key=lambda task: task[0] != "apoa1x4"
    )
    tasks += [(name, evidence.switching_work, path) for name in SWITCHED for path in ("stock", "fast")]
    with mps.service():
        pool = multiprocessing.get_context("spawn").Pool(min(os.cpu_count(), 16))
        results = {task: pool.apply_async(task[1], (task[0], folder, *task[2:])) for task in tasks}
        pool.close()
        yield lambda *task: results[task].get()
        pool.join()


@each_system
@each_precision
def test_forces_and_energy_are_as_near_to_references_as_stocks_are(measured, name, precision):
    found = measured(name, evidence.accuracy, precision)

    for kind in ("force", "energy"):
        figures = ", ".join(f"{key} {error:.2g}" for key, error in found[kind].items())
        print(f"\n{name}, {precision}: {kind} error on {figures}", end="")
    assert found["pme"]["fast"] == pytest.approx(found["pme"]["stock"], rel=1e-12)
    for errors in (found["force"], found["energy"]):
        assert max(errors["old list"], errors["fast"]) <= 2 * errors["stock"]


@each_system
@each_precision
def test_constraints_hold_as_well_as_stocks(measured, name, precision):
    found = measured(name, evidence.accuracy, precision)["constraints"]

    print(
        f"\n{name}, {precision}: largest constraint error {found['fast']:.1g}, stock {found['stock']:.1g}",
        end="",
    )
    assert found["fast"] <= found["stock"]


@each_system
def test_the_energy_drifts_no_more_than_twice_as_fast_as_stocks(measured, name):
    found = measured(name, evidence.drift)
    (fast, fast_error), (stock, stock_error) = found["fast"], found["stock"]

    print(
        f"\n{name}: drift over {found['ps']:.0f} ps {fast:.2g} ± {fast_error:.1g}, "
        f"stock {stock:.2g} ± {stock_error:.1g}",
        end="",
    )
    assert abs(fast) <= 2 * abs(stock) + 3 * numpy.hypot(fast_error, stock_error)


def differences(measured, name, measurement=evidence.ensemble):
    """For each quantity: stock's mean, what the fast path adds to it, and the standard error of that."""
    fast, stock = (measured(name, measurement, path) for path in ("fast", "stock"))
    for quantity in fast:
        variance = sum(numpy.var(path[quantity], ddof=1) for path in (fast, stock)) / evidence.REPLICAS
        mean = numpy.mean(stock[quantity])
        yield quantity, mean, numpy.mean(fast[quantity]) - mean, variance**0.5


@pytest.mark.parametrize(
    ("name", "measurement"),
    [
        *((name, evidence.ensemble) for name in SYSTEMS),
        *((name, evidence.switching_work) for name in SWITCHED),
    ],
)
def test_temperature_density_potential_energy_and_work_are_stocks(measured, name, measurement):
    found = list(differences(measured, name, measurement))

    print(
        f"\n{name}:",
        "; ".join(f"{what} {mean:.6g} {more:+.2g} ± {error:.2g}" for what, mean, more, error in found),
        end="",
    )
    assert all(abs(more) < MOST_STANDARD_ERRORS * error for _, _, more, error in found)


def test_no_quantity_leans_one_way_over_all_systems(measured):
    scores = numpy.array(
        [[more / error for _, _, more, error in differences(measured, name)] for name in SYSTEMS]
    )
    leanings = scores.sum(axis=0) / len(SYSTEMS) ** 0.5

    print(
        f"\nin standard errors: root mean square {numpy.sqrt((scores**2).mean()):.2f}, "
        f"pooled {leanings.round(1)}",
        end="",
    )
    assert abs(leanings).max() < 4


@each_system
def test_a_resumed_run_is_the_unbroken_one(measured, name):
    assert measured(name, evidence.resumption) == 0
