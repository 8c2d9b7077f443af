"""Installs the library once, for tests that use it from folders outside the checkout."""

import pytest
from tools import ROOT, configure, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An install that was moved afterwards, and whose build folder is gone."""
    folder = tmp_path_factory.mktemp("install")
    configure(ROOT, folder / "build", "-DCMAKE_INSTALL_LIBDIR=lib")
    run("cmake", "--build", folder / "build")
    run("cmake", "--install", folder / "build", "--prefix", folder / "first")
    run("cmake", "-E", "rm", "-r", folder / "build")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
