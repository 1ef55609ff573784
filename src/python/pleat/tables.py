"""Labels a table of energies as alchemlyb's estimators expect. No value is changed."""

from collections.abc import Container, Iterable

import numpy
import pandas

GAS_CONSTANT = 0.00831446261815324


def u_nk(energies: pandas.DataFrame) -> pandas.DataFrame:
    """The reduced potentials, with a column for each state, indexed by time and sampled state."""
    columns = [name for name in energies.columns if name.startswith("u(")]
    if not columns:
        raise ValueError("the table has no reduced potentials. Add energyStates to the runs' settings")
    if energies[columns].isna().any(axis=None):
        raise ValueError("some reduced potentials are missing or NaN. Give every run the same energyStates")
    if (energies["state"] < 0).any():
        raise ValueError("some rows were sampled at none of the energyStates. Leave out those with state -1")
    states = [dict(pair.split("=") for pair in name[2:-1].split()) for name in columns]
    values = [tuple(map(float, state.values())) for state in states]
    _require_alike(
        energies, states[0], "which energyStates leaves out, so they are not of the states that they name"
    )
    # The column "state" counts in each run's own list, whose order may differ.
    reached = energies[[f"parameter({name})" for name in states[0]]].to_numpy()
    numbers = numpy.argmin([abs(reached - value).sum(axis=1) for value in values], axis=0)
    order = numpy.argsort(numbers, kind="stable")
    rows = energies.iloc[order]
    table = rows[columns].set_axis(
        pandas.Index([value if len(value) > 1 else value[0] for value in values], tupleize_cols=False),
        axis="columns",
    )
    sampled = [(time, *values[number]) for time, number in zip(rows["time"], numbers[order], strict=True)]
    table.index = pandas.MultiIndex.from_tuples(sampled, names=_levels(states[0]))
    return _in_kt(table, energies)


def dhdl(energies: pandas.DataFrame) -> pandas.DataFrame:
    """The reduced derivatives, with a column for each parameter, indexed by time and their values."""
    names = [name[len("du/d(") : -1] for name in energies.columns if name.startswith("du/d(")]
    if not names:
        raise ValueError(
            "the table has no whole derivative. Call addEnergyParameterDerivative() on every force that has "
            "the parameter, or use u_nk()"
        )
    _require_alike(
        energies, names, "by which the table has no whole derivative, so an integral would miss its share"
    )
    path = (
        energies[[f"parameter({name})" for name in names]]
        .set_axis(names, axis="columns")
        .round(6)
        .drop_duplicates()
        .sort_values(names)
    )
    for name in names:
        if not (path[name].is_monotonic_increasing or path[name].is_monotonic_decreasing):
            raise ValueError(
                f"alchemlyb sorts the states, and then {name} goes back and forth, so it would integrate "
                "along another path. Choose the rows of one leg at a time, or use u_nk()"
            )
    table = energies[[f"du/d({name})" for name in names]].set_axis(names, axis="columns")
    index = energies[["time", *(f"parameter({name})" for name in names)]]
    table.index = pandas.MultiIndex.from_frame(index, names=_levels(names))
    return _in_kt(table, energies)


def _require_alike(energies: pandas.DataFrame, varied: Container[str], trouble: str) -> None:
    for column in energies.filter(regex=r"^parameter\("):
        name, values = column[len("parameter(") : -1], energies[column]
        # A GPU may hold a parameter in single precision.
        if name not in varied and values.max() - values.min() > 1e-6 * values.abs().max():
            raise ValueError(f"the rows differ in {name}, {trouble}. Choose rows that agree in it")


def _levels(parameters: Iterable[str]) -> list[str]:
    """As alchemlyb's own parsers name them. Its TI fails if a level has the name of a column."""
    return ["time", *(f"{name}-lambda" for name in parameters)]


def _in_kt(table: pandas.DataFrame, energies: pandas.DataFrame) -> pandas.DataFrame:
    low, high = energies["kT"].min(), energies["kT"].max()
    if high - low > 1e-6 * high:
        raise ValueError("the rows are at more than one temperature. Choose the runs of one")
    table.attrs = {"temperature": float(high / GAS_CONSTANT), "energy_unit": "kT"}
    return table
