"""Lays a core out as its archive has it, or packs such a folder.

CMake runs this with OpenMM's own Python for Linux, and with any for Windows.
"""

import argparse
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).parents[3]
CORE_TYPE = 0x50
GPU_PLATFORMS = ["CUDA", "HIP", "OpenCL"]
LIBRARIES = ["libOpenMM.so", "libOpenMMAmoeba.so", "libOpenMMDrude.so", "libxdrfile.so.4", "libnsl.so.3"]
PLUGINS = ["CPU", "PME", "AmoebaReference", "DrudeReference"] + [
    extension + platform for platform in GPU_PLATFORMS for extension in ("", "Amoeba", "Drude")
]
RUNTIMES = ["libstdc++.so.6", "libgcc_s.so.1"]
CUDA_LIBRARIES = re.compile(r"libnvrtc\.so\.\d+|libnvrtc-builtins\.so\.\d+\.\d+")
# By NVRTC's version: the cards that it compiles for, and the first driver that takes its output.
CUDA_SUPPORT = {
    "12.9": {"min_compute": "5.0", "max_compute": "12.1", "min_driver_release": "575"},
    "13.0": {"min_compute": "7.5", "max_compute": "12.1", "min_driver_release": "580"},
}
# The Debian packages whose code is compiled or linked into the program.
STATIC_PACKAGES = [
    "libarchive",
    "libbz2",
    "libexpat1",
    "libfmt",
    "libpugixml",
    "libssl",
    "nlohmann-json3",
    "zlib1g",
]
WINDOWS_PLUGINS = ["CPU", "PME", "OpenCL"]
# Those of packaging/windows/libraries that the core links in or carries.
WINDOWS_PACKAGES = [
    "bzip2",
    "libarchive",
    "libexpat",
    "libfmt",
    "libzlib",
    "nlohmann-json3",
    "opencl-c-headers",
    "openssl",
    "pugixml",
    "vc14_runtime",
]
FEATURES = ["energies", "binary-state"]
XML_VERSIONS = range(20)


def probe_xml_types() -> dict[str, Any]:
    """Asks the library about each of its classes: it checks an object's version before anything else."""
    import openmm

    def reads(kind: type, name: str, version: int) -> bool:
        try:
            openmm.XmlSerializer.deserialize(f'<{kind.__name__} type="{name}" version="{version}"/>')
        except openmm.OpenMMException as error:
            return not re.search("Unsupported version|no serialization proxy", str(error))
        return True

    kinds = (openmm.Force, openmm.Integrator, openmm.State, openmm.System, openmm.TabulatedFunction)
    types = {
        name: {"versions": [version for version in XML_VERSIONS if reads(kind, name, version)]}
        for name, member in sorted(vars(openmm).items())
        for kind in kinds
        # A core has no Python to run a PythonForce with.
        if isinstance(member, type) and issubclass(member, kind) and name != "PythonForce"
    }
    return {name: entry for name, entry in types.items() if entry["versions"]}


def xml_types_in_source(folder: Path) -> dict[str, Any]:
    """For each proxy that is registered: the versions that it lets through, and the names that it spells."""
    registration = (folder / "SerializationProxyRegistration.cpp").read_text()
    registered = re.findall(r"registerProxy\(typeid\((\w+)\)", registration)
    sources = "".join(path.read_text() for path in sorted(folder.glob("*.cpp")))
    code = re.sub(r"(?s:/\*.*?\*/)|//.*|#include.*", "", sources)
    _, *pieces = re.split(r'SerializationProxy\("(\w+)"\)', code)
    code_of = dict(zip(pieces[::2], pieces[1::2], strict=True))
    types = {}
    for name in sorted(registered):
        check = re.search(r'if \((.*)\)\s*throw OpenMMException\("Unsupported version', code_of[name])
        if not check:
            raise SystemExit(f"cannot tell which versions of {name} OpenMM reads. Adapt {__file__}")
        limits = [int(number) for number in re.findall(r"\d+", check[1])]
        names = {word.rstrip("0123456789") for word in re.findall(r'"(\w+)"', code_of[name])}
        types[name] = {"versions": list(range(min(limits), max(limits) + 1)), "names": sorted(names)}
    return types


def write_manifest(folder: Path, options: argparse.Namespace, xml: dict[str, Any], **members: Any) -> None:
    common = {"format": 1, "type": CORE_TYPE, "version": options.version, "variant": options.variant}
    text = json.dumps(common | members | {"features": FEATURES}, indent=2).removesuffix("\n}")
    lines = ",\n".join(f"    {json.dumps(name)}: {json.dumps(entry)}" for name, entry in xml.items())
    (folder / "core.json").write_text(f'{text},\n  "xml": {{\n{lines}\n  }}\n}}\n')


def conda_package(prefix: Path, name: str) -> dict[str, Any]:
    for path in prefix.glob(f"conda-meta/{name}-[0-9]*.json"):
        record: dict[str, Any] = json.loads(path.read_text())
        return record
    raise SystemExit(f"{prefix} lacks the conda package {name}")


def place(source: Path, destination: Path, strip: str | None) -> None:
    """Copies first: the prefix's files are hard links into conda's package cache."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
    destination.chmod(0o755)
    if strip:
        subprocess.run([strip, "--strip-unneeded", destination], check=True)


def least_glibc(folder: Path) -> str:
    files = [path for path in folder.rglob("*") if path.is_file()]
    binaries = [path for path in files if not CUDA_LIBRARIES.fullmatch(path.name)]
    minors = [int(minor) for path in binaries for minor in re.findall(rb"GLIBC_2\.(\d+)", path.read_bytes())]
    return f"2.{max(minors)}"


def hip_major(folder: Path) -> int:
    plugin = (folder / "lib/plugins/libOpenMMHIP.so").read_bytes()
    return int(re.findall(rb"libamdhip64\.so\.(\d+)", plugin)[0])


def add_licences(folder: Path, prefix: Path, packages: list[str]) -> None:
    licences = folder / "licenses"
    shutil.copytree(prefix / "licenses", licences / "openmm")
    shutil.copyfile(SOURCE / "LICENSE", licences / "pleat.txt")
    index = []
    for name in packages:
        record = conda_package(prefix, name)
        index.append(f"{name} {record['version']}: {record.get('license', 'see its folder')}\n")
        if (texts := Path(record["extracted_package_dir"]) / "info/licenses").is_dir():
            shutil.copytree(texts, licences / name, dirs_exist_ok=True)
    shutil.copytree(prefix / "share/licenses/libstdc++", licences / "libstdcxx", dirs_exist_ok=True)
    (licences / "bundled.txt").write_text("".join(index))
    for name in STATIC_PACKAGES:
        if (text := Path(f"/usr/share/doc/{name}-dev/copyright")).exists():
            shutil.copyfile(text, licences / f"{name}.txt")


def stage(options: argparse.Namespace) -> None:
    prefix: Path = options.prefix
    folder: Path = options.folder.with_name(options.folder.name + ".part")
    bundled = options.variant != "slim"
    shutil.rmtree(folder, ignore_errors=True)

    place(options.launcher, folder / f"FahCore_{CORE_TYPE:02x}", options.strip)
    place(options.program, folder / "libexec/pleat-core", options.strip)
    place(options.fast_path, folder / "lib/plugins/libOpenMMPleatCUDA.so", options.strip)
    for name in LIBRARIES + [f"plugins/libOpenMM{plugin}.so" for plugin in PLUGINS]:
        place(prefix / "lib" / name, folder / "lib" / name, options.strip)
    for name in RUNTIMES:
        place(prefix / "lib" / name, folder / "runtime" / name / name, options.strip)
    for library in (prefix / "lib").iterdir():
        if bundled and CUDA_LIBRARIES.fullmatch(library.name):
            # NVIDIA's licence allows passing them on only unchanged.
            place(library, folder / "lib" / library.name, None)
    if bundled:
        place(options.cufft, folder / "lib" / options.cufft.name, options.strip)

    cuda = conda_package(prefix, "cuda-version")["version"]
    if cuda not in CUDA_SUPPORT:
        raise SystemExit(f"{prefix} has CUDA {cuda}; add its limits to CUDA_SUPPORT in {__file__}")
    write_manifest(
        folder,
        options,
        probe_xml_types(),
        os="linux",
        openmm=conda_package(prefix, "openmm")["version"],
        min_glibc=least_glibc(folder),
        platforms=[*GPU_PLATFORMS, "CPU", "Reference"],
        cuda={**CUDA_SUPPORT[cuda], "min_driver": cuda, "bundled": bundled},
        hip={"major": hip_major(folder)},
    )
    packages = ["openmm", "xdrfile", "libnsl", "libstdcxx", "libgcc"]
    add_licences(folder, prefix, packages + (["cuda-nvrtc"] if bundled else []))

    shutil.rmtree(options.folder, ignore_errors=True)
    folder.rename(options.folder)


def stage_windows(options: argparse.Namespace) -> None:
    """The DLLs lie beside the program, where Windows looks first."""
    prefix: Path = options.prefix
    folder: Path = options.folder.with_name(options.folder.name + ".part")
    shutil.rmtree(folder, ignore_errors=True)

    place(options.program, folder / f"FahCore_{CORE_TYPE:02x}.exe", options.strip)
    for name in (f"lib/plugins/OpenMM{plugin}.dll" for plugin in WINDOWS_PLUGINS):
        place(prefix / name, folder / name, None)
    runtimes = options.mingw / "x86_64-w64-mingw32/lib"
    binaries = [path for path in folder.rglob("*") if path.is_file()]
    sources = [prefix / "bin", options.libraries / "bin", runtimes]
    subprocess.run([SOURCE / "packaging/windows/dlls", folder, *binaries, "--", *sources], check=True)
    for library in runtimes.glob("*.dll"):
        if (folder / library.name).exists():
            place(library, folder / library.name, options.strip)

    write_manifest(
        folder,
        options,
        xml_types_in_source(prefix / "share/serialization"),
        os="win32",
        openmm=(prefix / "share/version.txt").read_text(),
        platforms=["OpenCL", "CPU", "Reference"],
    )
    licences = folder / "licenses"
    shutil.copytree(prefix / "licences", licences)
    shutil.copytree(options.mingw / "share/licenses/gcc", licences / "gcc")
    shutil.copyfile(SOURCE / "LICENSE", licences / "pleat.txt")
    for name in WINDOWS_PACKAGES:
        (texts,) = (options.libraries / "licences").glob(name + "*")
        shutil.copytree(texts, licences / texts.name)

    shutil.rmtree(options.folder, ignore_errors=True)
    folder.rename(options.folder)


def neutral(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """The same files give the same archive, whoever packs them and when."""
    executable = entry.isdir() or entry.mode & 0o100
    entry.mode = 0o755 if executable else 0o644
    entry.mtime = entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def pack(options: argparse.Namespace) -> None:
    folder: Path = options.folder
    draft = folder.with_name(folder.name + ".tar.bz2.part")
    with tarfile.open(draft, "w:bz2", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
        archive.add(folder, folder.name, filter=neutral)
    draft.rename(draft.with_suffix(""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command, run, paths in (
        ("stage", stage, ("--launcher", "--fast-path", "--cufft")),
        ("stage-windows", stage_windows, ("--libraries", "--mingw")),
    ):
        staging = commands.add_parser(command)
        staging.set_defaults(run=run)
        for name in ("folder", "--prefix", "--program", *paths):
            staging.add_argument(name, type=Path)
        for name in ("--version", "--variant", "--strip"):
            staging.add_argument(name)
    packing = commands.add_parser("pack")
    packing.set_defaults(run=pack)
    packing.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
