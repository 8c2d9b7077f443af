"""The C and C++ tests, with their memory checked."""

import pytest
from tools import ROOT, compile_program, linux_only, needs, run

SOURCES = sorted([*ROOT.glob("tests/c/*.c"), *ROOT.glob("tests/cpp/*.cpp")])
# A simulator's files need its callbacks.
PRIORS = sorted(path for path in ROOT.glob("tests/fixtures/*/*.prior") if not path.name.startswith("simulator"))

pytestmark = [linux_only, pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)]


def arguments(prefix, source):
    return {"saved_files": PRIORS, "plugin": [prefix / "lib/libexperior.so"]}.get(source.stem, [])


def test_under_the_sanitizers(prefix, source):
    program = compile_program(prefix, source, "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    run(program, *arguments(prefix, source))


@pytest.mark.slow
@needs("valgrind")
def test_under_valgrind(prefix, source):
    checks = ["--error-exitcode=1", "--leak-check=full", "--errors-for-leak-kinds=definite"]
    run("valgrind", *checks, compile_program(prefix, source), *arguments(prefix, source))
