"""make install and make package, each used as by someone who has no checkout."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, keel
from toolchain import HELLO, PROGRAMS, attempt, need, output

VERSION = keel("--version").stdout.split()[1]
MAKE = ("make", "-C", ROOT, "--old-file=product", f"BUILD={BUILD}")

# The rank kills itself once, and the job says whether that was made good.
SURVIVE_A_KILL = """
    keelcc -O1 survivor.c -o survivor
    keel run -n 3 --store job.keel ./survivor die
"""


def without_checkout(folder, script, commands, **variables):
    """Runs a script with those commands first in PATH, where the checkout and the build are empty folders."""
    if attempt("unshare", "-rm", "true").returncode:
        pytest.skip("hiding the checkout takes a mount namespace")
    hide = "".join(
        f"[ ! -d {path} ] || mount -t tmpfs none {path}\n"
        for path in map(shlex.quote, map(str, (BUILD, ROOT)))
    )
    path = f"{commands}:{os.environ['PATH']}"
    return output(
        "unshare", "-rm", "sh", "-ec", f"exec 2>&1\n{hide}{script}", cwd=folder, PATH=path, **variables
    )


def assert_survives_a_kill(folder, commands):
    shutil.copy(ROOT / "src/mpi/probe/probe.c", folder / "survivor.c")
    said = without_checkout(folder, SURVIVE_A_KILL, commands)
    assert "rank 2 has caught up" in said and "1 replay, 0 rollbacks" in said


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output("sh", "-c", 'umask 077; "$@"', "sh", *MAKE, "install", f"DESTDIR={folder}", "PREFIX=/first place")
    return (folder / "first place").rename(folder / "second")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    need("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("packages")
    output(ROOT / "packaging/package", BUILD, folder)
    return folder


def test_a_moved_installation_survives_a_kill(moved, tmp_path):
    assert_survives_a_kill(tmp_path, moved / "bin")


def test_an_installation_is_whole_and_for_everyone(moved):
    for path in (
        "share/man/man1/keel-run.1",
        "share/man/man1/keelcxx.1",
        "share/bash-completion/completions/keel",
        "share/doc/keel/LICENSE",
        "share/doc/keel/docs/reference.md",
        "share/doc/keel/examples/heat.c",
    ):
        assert (moved / path).is_file()
    assert f"\n## {VERSION}\n" in (moved / "share/doc/keel/CHANGELOG.md").read_text()
    for path in moved.rglob("*"):
        assert path.resolve().is_relative_to(moved) and path.stat().st_mode & 0o006 == 0o004, path
    assert not attempt("grep", "-rlIF", "-e", BUILD, "-e", "first place", moved).stdout


def test_a_prefix_that_cannot_be_written_gets_a_remedy(tmp_path):
    (tmp_path / "file").touch()
    done = attempt(*MAKE, "install", f"PREFIX={tmp_path}/file/keel")
    assert done.returncode and "choose another" in done.stderr


def test_cmake_finds_keel_and_through_it_mpi(moved, tmp_path):
    need(BUILD / "bin/keelfort")
    shutil.copy(HELLO, tmp_path)
    shutil.copy(PROGRAMS / "fortran/hello.f90", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C Fortran)
        find_package(Keel {VERSION} REQUIRED)
        find_package(MPI REQUIRED COMPONENTS C)
        enable_testing()
        function(greet name source library)
            add_executable(${{name}} ${{source}})
            target_link_libraries(${{name}} ${{library}})
            add_test(NAME ${{name}} COMMAND Keel::command run -n 2 $<TARGET_FILE:${{name}}>)
        endfunction()
        greet(mpich hello.c Keel::mpi)
        greet(standard hello.c Keel::standard)
        greet(fortran hello.f90 Keel::fortran)
        greet(found hello.c MPI::MPI_C)
    """)
    script = "cmake -G Ninja -B out; cmake --build out; ctest --test-dir out -V; out/found; ldd out/standard"
    said = without_checkout(tmp_path, script, moved / "bin")
    assert said.count("Keel 1 of 2") == 4 and "Keel 0 of 1" in said
    assert f"{moved}/lib/libmpi_abi.so.1" in said and f"{moved}/lib/libkeel.so" in said


def test_the_tarball_survives_a_kill_and_brings_its_libraries(packages, tmp_path):
    output("tar", "-xf", packages / f"keel-{VERSION}-linux-x86_64.tar.gz", cwd=tmp_path)
    tree = tmp_path / f"keel-{VERSION}"
    assert_survives_a_kill(tmp_path, tree / "bin")
    foreign = re.findall(rf"(lib[a-z]+)\S* => (?!{re.escape(str(tree))})", output("ldd", tree / "bin/keel"))
    assert set(foreign) <= {"libc", "libm", "libudev"}
    assert (tree / "share/doc/keel/bundled/libhwloc").is_file()


def test_the_debian_package_survives_a_kill_and_is_removed_whole(packages, tmp_path):
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ("dpkg", f"--root={root}", "--log=/dev/null", "--force-depends,not-root,bad-path")
    output(*dpkg, "--install", packages / f"keel_{VERSION}_amd64.deb")
    assert_survives_a_kill(tmp_path, root / "usr/bin")
    flags = output(
        need("pkg-config"), "--cflags", "--libs", "keel", PKG_CONFIG_PATH=root / "usr/lib/pkgconfig"
    )
    output("cc", HELLO, *shlex.split(flags), cwd=tmp_path)
    assert output(tmp_path / "a.out") == "Keel 0 of 1\n"
    output(*dpkg, "--purge", "keel")
    assert not (root / "usr").exists()


def test_the_debian_package_keeps_out_of_other_mpis_way(packages):
    package = packages / f"keel_{VERSION}_amd64.deb"
    listed = [line.split()[5] for line in output("dpkg-deb", "--contents", package).splitlines()]
    outside = [Path(path) for path in listed if not re.match(r"\./usr/(lib|share/doc)/keel/|.*/$", path)]
    assert outside and all(path.name.lower().startswith("keel") for path in outside)
    depends = output("dpkg-deb", "--field", package, "Depends")
    assert "libhwloc" in depends and not re.search("mpi|fabric|ucx", depends)
