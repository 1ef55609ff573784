"""Checks the includes in src/, include/ and cores/ against the layers of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the lowest up. A module may use only those of earlier rows.
LAYERS = [
    "base",
    "base/archive base/crypto base/option_xml",
    "system/gpuapi system/io",
    "system/net system/sandbox",
    "contracts/coreapi contracts/protocol",
    "contracts/unitfile",
    "host",
    "client/config client/doctor server",
    "client/engine",
    "client/control client/runner client/store",
    "client/web",
    "client/daemon",
    "apps/pleat-idle apps/pleat-server apps/pleat-tray apps/pleatctl apps/pleatd",
]
LAYER_OF = {module: number for number, row in enumerate(LAYERS) for module in row.split()}
# Whatever the layers allow, these never meet.
KEPT_APART = {("client", "server"), ("cores", "client"), ("cores", "server"), ("cores", "host")}

MAY_CALL_THE_SYSTEM = ("system", "host")
ADD_AN_INTERFACE = "only the system and host wings may call the operating system; add an interface there"
# Elsewhere a header is C++'s own or one of these libraries', all of which Windows has too.
PORTABLE = re.compile(
    r"(?!csignal$)[a-z_]+|pugixml\.hpp"
    r"|(archive|archive_entry|bzlib|cuda|expat|libpq-fe|OpenMM|sqlite3|utf8|zlib)\.h"
    r"|(boost|CLI|curl|date|fmt|lepton|nlohmann|openmm|openssl|spdlog|SQLiteCpp|utf8|xdrfile)/.*"
)


def module_of(path: str) -> str:
    """`path` is relative to src/ or to include/pleat/. A folder that is no module is its wing's."""
    return next(
        (name for name in sorted(LAYER_OF, reverse=True) if path.startswith(name + "/")), wing_of(path)
    )


def wing_of(module: str) -> str:
    return module.split("/")[0]


def declared_uses(root: Path, module: str) -> list[str]:
    found = re.search(r"USES([^)]*?)(LINKS|\))", (root / "src" / module / "CMakeLists.txt").read_text())
    return found[1].split() if found else []


def fault_in_use(root: Path, module: str, used: str) -> str | None:
    if (wing_of(module), wing_of(used)) in KEPT_APART:
        return f"{wing_of(module)} must not use {wing_of(used)}"
    if used == module or module not in LAYER_OF:
        return None
    if LAYER_OF[used] >= LAYER_OF[module]:
        return f"{used} is not in a lower layer than {module}"
    if Path(used).name not in declared_uses(root, module):
        return f"add {Path(used).name} to USES in src/{module}/CMakeLists.txt"
    return None


def fault_in_include(root: Path, module: str, header: str) -> str | None:
    name = header[1:-1]
    if header.startswith("<"):
        if wing_of(module) in MAY_CALL_THE_SYSTEM or PORTABLE.fullmatch(name):
            return None
        return ADD_AN_INTERFACE
    if name.startswith("pleat/system/windows/"):
        return None if wing_of(module) in MAY_CALL_THE_SYSTEM else ADD_AN_INTERFACE
    if name.startswith("pleat/"):
        return fault_in_use(root, module, module_of(name.removeprefix("pleat/")))
    return "name a private header from its module's folder" if name.startswith("../") else None


def faults(root: Path) -> Iterator[str]:
    for top in ("src", "include/pleat", "cores"):
        for path in sorted((root / top).rglob("*")):
            if path.suffix not in (".c", ".cpp", ".h"):
                continue
            module = "cores" if top == "cores" else module_of(str(path.relative_to(root / top)))
            for number, line in enumerate(path.read_text().splitlines(), 1):
                include = re.match(r'\s*#\s*include\s*([<"].*?[>"])', line)
                if include and (fault := fault_in_include(root, module, include[1])):
                    yield f"{path.relative_to(root)}:{number}: {include[1]}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
