"""Tables whose runs were not set up alike get the right labels, or are refused."""

import math

import numpy
import pandas
import pleat
import pytest


def table(*rows):
    return pandas.DataFrame([{"time": 1.0, "kT": 2.5, **row} for row in rows])


def test_a_row_is_labelled_by_its_parameters_whatever_the_order_of_its_runs_states():
    energies = table(
        {"parameter(a)": 1, "state": 0, "u(a=0)": 5, "u(a=1)": 6},
        {"parameter(a)": 0, "state": 0, "u(a=0)": 7, "u(a=1)": 8},
    )

    labelled = pleat.u_nk(energies)

    assert list(labelled.index.get_level_values("a-lambda")) == [0, 1]
    assert labelled.to_numpy().tolist() == [[7, 8], [5, 6]]


def test_rows_that_differ_in_a_parameter_that_the_states_leave_out_are_refused():
    rows = ({"parameter(a)": 0, "parameter(b)": b, "state": 0, "u(a=0)": 1, "u(a=1)": 2} for b in (0, 1))

    with pytest.raises(ValueError, match="the rows differ in b, which energyStates leaves out"):
        pleat.u_nk(table(*rows))


def test_a_path_that_alchemlyb_would_walk_in_another_order_is_refused():
    def along(*path):
        return table(*({"parameter(a)": a, "parameter(b)": b, "du/d(a)": 3, "du/d(b)": 4} for a, b in path))

    assert pleat.dhdl(along((1, 1), (0, 1), (0, 0))).to_numpy().tolist() == [[3, 4]] * 3
    with pytest.raises(ValueError, match="b goes back and forth"):
        pleat.dhdl(along((0, 1), (1, 1), (1, 0)))


def test_alchemlyb_finds_the_free_energy_along_two_parameters():
    """A spring whose reduced energy is (1 + a + 2 b) x^2 / 2, sampled exactly."""
    estimators = pytest.importorskip("alchemlyb.estimators")
    subsampling = pytest.importorskip("alchemlyb.preprocessing.subsampling")
    states = [(0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1)]
    random, windows = numpy.random.default_rng(1), []
    for number, (a, b) in enumerate(states):
        half_squares = random.normal(0, (1 + a + 2 * b) ** -0.5, 4000) ** 2 / 2
        columns = {"time": range(4000), "kT": 2.5, "parameter(a)": a, "parameter(b)": b, "state": number}
        columns |= {"du/d(a)": half_squares, "du/d(b)": 2 * half_squares}
        columns |= {f"u(a={a} b={b})": (1 + a + 2 * b) * half_squares for a, b in states}
        windows.append(pandas.DataFrame(columns))
    u_nk = pandas.concat(subsampling.decorrelate_u_nk(pleat.u_nk(window)) for window in windows)
    dhdl = pandas.concat(subsampling.decorrelate_dhdl(pleat.dhdl(window)) for window in windows)

    for fitted in (estimators.MBAR().fit(u_nk), estimators.BAR().fit(u_nk), estimators.TI().fit(dhdl)):
        assert fitted.delta_f_.iloc[0, -1] == pytest.approx(math.log(4) / 2, abs=0.04)
