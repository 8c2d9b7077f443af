"""Each way of installing runs the main job, and all give the same actions."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from tools import FAVOURITES, PROFILE, ROOT, TARGET, WARNINGS, configure, linux_only, needs, run

import experior

CONSUMER = ROOT / "tests/hosts/consumer"
TEMPORARY_AUTHOR = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]


@pytest.fixture(scope="session")
def actions():
    actions = run(sys.executable, CONSUMER / "job.py", FAVOURITES)
    assert len(actions) == 200 and actions[100:].count("7") > 50
    return actions


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    run(ROOT / "scripts/archive", DIST=folder, PROFILE=PROFILE)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "unpacked")
    return next((folder / "unpacked").iterdir())


@pytest.fixture(params=["prefix", "archive"])
def installed(request, monkeypatch):
    """An install, on a machine without Rust."""
    folder = request.getfixturevalue(request.param)
    paths = [
        path for path in os.get_exec_path() if not shutil.which("cargo", path=path) or shutil.which("cc", path=path)
    ]
    monkeypatch.setenv("PATH", os.pathsep.join(paths))
    return folder


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    """A git repository with the files of this checkout."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", *TEMPORARY_AUTHOR, f"--git-dir={folder}", f"--work-tree={ROOT}"]
    for command in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=Snapshot"]):
        run(*git, *command)
    return folder.as_uri()


def run_consumers(folder, actions):
    for kind in ("shared", "static", "experior"):
        assert run(folder / kind, FAVOURITES) == actions


@linux_only
@needs("pkg-config")
def test_c_through_pkg_config(installed, actions):
    def flags(*options):
        return run("pkg-config", *options, "experior", PKG_CONFIG_PATH=installed / "lib/pkgconfig").split()

    assert flags("--modversion") == [experior.__version__]
    run("cc", CONSUMER / "job.c", *flags("--cflags", "--libs"), "-o", "shared")
    assert run("./shared", FAVOURITES, LD_LIBRARY_PATH=installed / "lib") == actions
    run("cc", "-static", CONSUMER / "job.c", *flags("--cflags", "--libs", "--static"), "-o", "static")
    assert run("./static", FAVOURITES) == actions


def test_cpp_through_cmake_with_several_configurations(installed, actions):
    run("cmake", "-S", CONSUMER, "-B", "build", "-G", "Ninja Multi-Config", f"-DCMAKE_PREFIX_PATH={installed}")
    run("cmake", "--build", "build", "--config", "RelWithDebInfo")
    run_consumers(Path("build/RelWithDebInfo"), actions)


@needs("go")
@needs("pkg-config")
def test_go_through_cgo(prefix):
    paths = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "LD_LIBRARY_PATH": prefix / "lib", "GOCACHE": Path.cwd()}
    pulls = re.findall(r"\d+", run("go", "run", ROOT / "examples/go/main.go", FAVOURITES, **paths))
    assert len(pulls) == 8 and int(pulls[1]) > 800


@pytest.mark.slow
@pytest.mark.parametrize(("generator", "folder"), [("Unix Makefiles", "."), ("Ninja Multi-Config", "Debug")])
def test_cpp_through_fetch_content(url, actions, generator, folder):
    configure(CONSUMER, "build", "-G", generator, f"-DSOURCE_URL={url}")
    run("cmake", "--build", "build")
    run_consumers(Path("build") / folder, actions)


@pytest.mark.slow
def test_pip_from_git(url, actions):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", f"git+{url}", CARGO_TARGET_DIR=TARGET)
    assert run("venv/bin/python", CONSUMER / "job.py", FAVOURITES) == actions


@pytest.mark.slow
def test_a_crate_from_git(url, actions):
    run("cargo", "init", "--name", "job", "--vcs", "none")
    run("cargo", "add", "experior", "--git", url, "--branch", "main")
    shutil.copy(CONSUMER / "job.rs", "src/main.rs")
    assert run("cargo", "run", "--", FAVOURITES, CARGO_TARGET_DIR=Path("target").resolve()) == actions


@pytest.mark.slow
def test_the_crate_can_be_packaged():
    run("cargo", "package", "--locked", "--allow-dirty", "-p", "experior", cwd=ROOT)
    assert Path(TARGET, f"package/experior-{experior.__version__}.crate").exists()


@pytest.mark.parametrize("standard", ["c99", "c11", "c++17", "c++20"])
def test_the_headers_compile_without_warnings(prefix, standard):
    compiler, header = ("c++", "experior.hpp") if "++" in standard else ("cc", "experior.h")
    source = Path("main.cpp" if "++" in standard else "main.c")
    source.write_text(f"#include <{header}>\nint main(void) {{ return EXPERIOR_OK; }}\n")
    assert run(compiler, f"-std={standard}", *WARNINGS, f"-I{prefix}/include", "-fsyntax-only", source) == ""


@linux_only
def test_the_shared_library_is_self_contained_and_versioned(prefix):
    library = prefix / "lib/libexperior.so"
    exported = set(run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split())
    assert exported == set(re.findall(r"^\w.*?(experior_\w+)\(", (ROOT / "include/experior.h").read_text(), re.M))
    entries = re.findall(r"\((NEEDED|SONAME)\).*\[(.*)\]", run("readelf", "--dynamic", library))
    assert all(re.match(r"lib(c|m|gcc_s|pthread|dl)\.so|ld-linux", name) for kind, name in entries if kind == "NEEDED")
    assert dict(entries)["SONAME"] == os.readlink(library)
    assert library.resolve().name == f"libexperior.so.{experior.__version__}"


@linux_only
@pytest.mark.slow
def test_the_release_library_does_not_outgrow_its_documented_size():
    run("bash", "-c", "source scripts/lib.sh && build_library", cwd=ROOT, PROFILE="release")
    run("strip", "-o", "stripped.so", f"{TARGET}/release/libexperior.so")
    documented = re.search(r"stripped shared library has (\S+) MB", (ROOT / "docs/results.md").read_text())[1]
    assert Path("stripped.so").stat().st_size < 1.05e6 * float(documented)


def test_the_ros_package_has_the_librarys_version():
    assert f"<version>{experior.__version__}</version>" in (ROOT / "package.xml").read_text()


def test_the_cpp_header_wraps_every_export():
    header, wrapper = ((ROOT / f"include/experior.{suffix}").read_text() for suffix in ("h", "hpp"))
    exports = set(re.findall(r"^\w.*?(experior_\w+)\(", header, re.M))
    assert exports <= set(re.findall(r"experior_\w+", wrapper))
