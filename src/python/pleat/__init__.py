"""Steers a Pleat lab's projects and reads their results. docs/python.md is the manual."""

from .connection import ApiError
from .inputs import Run, Start
from .lab import Lab
from .project import Project, UnitsFailed
from .results import Result
from .tables import dhdl, u_nk

__all__ = ["ApiError", "Lab", "Project", "Result", "Run", "Start", "UnitsFailed", "dhdl", "u_nk"]
