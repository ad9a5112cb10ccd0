"""`cmake --install` and the .deb. tests/bare_root.sh installs that on a bare system."""

import gzip
import os
import re
import shutil
import subprocess
import tarfile

import pytest
from commands import succeed
from harness import BUILD_DIR, REPOSITORY

ANONYMOUS = {"PATH": os.environ["PATH"]}
NO_MAINTAINER = "ternd packager <packager@ternd.invalid>"


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(prefix, destination):
    environment = os.environ | {"DESTDIR": str(destination)}
    output("cmake", "--install", BUILD_DIR, "--prefix", prefix, env=environment)


@pytest.mark.parametrize(("prefix", "etc"), [("/usr/local", "/etc"), ("/opt/t", "/opt/t/etc")])
def test_an_installed_unit_names_its_own_program_and_settings(tmp_path, prefix, etc):
    install(prefix, tmp_path)
    unit = (tmp_path / prefix[1:] / "lib/systemd/system/ternd.service").read_text()
    program, settings = re.search(r"ExecStart=/(\S+) serve --config /(\S+)", unit).groups()
    assert (f"/{program}", f"/{settings}") == (f"{prefix}/bin/ternd", f"{etc}/ternd/ternd.yaml")
    assert f"ExecReload=/{program} reload\n" in unit
    assert output(tmp_path / program, "--version") == succeed("--version")

    (tmp_path / settings).write_text("# mine")
    install(prefix, tmp_path)
    assert (tmp_path / settings).read_text() == "# mine"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("a .deb needs dpkg-dev")
    folder = tmp_path_factory.mktemp("package")
    # The files' modes must not depend on whoever builds it.
    settings = BUILD_DIR / "CPackConfig.cmake"
    output("cpack", "--config", settings, "-B", folder, umask=0o077, env=ANONYMOUS)
    [path] = folder.glob("ternd_*.deb")
    return path


@pytest.fixture(scope="module")
def unpacked(package):
    output("dpkg-deb", "--raw-extract", package, package.parent / "root")
    return package.parent / "root"


def test_the_package_has_these_files_and_no_others(package):
    command = ["dpkg-deb", "--fsys-tarfile", package]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as process,
        tarfile.open(fileobj=process.stdout, mode="r|") as archive,
    ):
        members = archive.getmembers()
    assert {(each.uid, each.gid) for each in members} == {(0, 0)}
    assert {each.mode for each in members if each.isdir()} == {0o755}
    modes = {each.name.removeprefix("."): each.mode for each in members if not each.isdir()}
    documents = {name: modes.pop(name) for name in list(modes) if "/share/doc/ternd/" in name}
    assert modes == {
        "/etc/ternd/ternd.yaml": 0o644,  # the unit's user is made at each start
        "/usr/bin/ternd": 0o755,
        "/usr/lib/systemd/system/ternd-nvidia.service": 0o644,
        "/usr/lib/systemd/system/ternd.service": 0o644,
        "/usr/share/man/man1/ternd.1.gz": 0o644,
    }
    for name in ("copyright", "docs/deployment.md", "deploy/prometheus/alerts.yml"):
        assert documents[f"/usr/share/doc/ternd/{name}"] == 0o644


def test_the_settings_are_a_conffile_and_the_scripts_can_run(unpacked):
    assert (unpacked / "DEBIAN/conffiles").read_text() == "/etc/ternd/ternd.yaml\n"
    for script in ("postinst", "postrm", "prerm"):
        assert os.access(unpacked / "DEBIAN" / script, os.X_OK)
        output("sh", "-n", unpacked / "DEBIAN" / script)
    for unit in (REPOSITORY / "systemd").glob("*.service"):
        assert (unpacked / "usr/lib/systemd/system" / unit.name).read_text() == unit.read_text()


def names_in(depends):
    return set(re.findall(r"(?:^|[,|] )([^\s,]+)", depends))


def packages_behind(name):
    """What a package with no library stands for, as Ubuntu's libjpeg8 does for libjpeg-turbo8."""
    files = subprocess.run(["dpkg-query", "--listfiles", name], capture_output=True, text=True)
    if files.returncode != 0 or ".so." in files.stdout:
        return set()
    return names_in(output("dpkg-query", "--show", "--showformat=${Depends}", name))


def test_the_package_depends_on_each_library_that_the_program_needs(package, unpacked):
    assert succeed("--version").split()[1] in output("dpkg-deb", "--field", package, "Version")
    names = names_in(output("dpkg-deb", "--field", package, "Depends"))
    assert "ca-certificates" in names
    names = names.union(*(packages_behind(name) for name in names if name.startswith("lib")))
    headers = output("objdump", "--private-headers", unpacked / "usr/bin/ternd")
    libraries = re.findall(r"NEEDED\s+(\S+)", headers)
    assert "libc.so.6" in libraries
    found = output("dpkg-query", "--search", *(f"*/{library}" for library in libraries))
    for library in libraries:
        owners = tuple(re.findall(rf"(?m)^([^:]+):.*/{re.escape(library)}$", found))
        # A library's package may be asked for by a longer name, such as libspdlog1.10-fmt9.
        assert any(name.startswith(owners) for name in names), library


@pytest.mark.parametrize(
    ("variables", "contact", "expected"),
    [
        ({"DEBFULLNAME": "A Team", "DEBEMAIL": "a@example.org"}, "", "A Team <a@example.org>"),
        ({"DEBEMAIL": "A Team <a@example.org>"}, "", "A Team <a@example.org>"),
        ({}, "B <b@example.org>", "B <b@example.org>"),
        ({}, "ternd <root@localhost>", NO_MAINTAINER),
        ({"DEBFULLNAME": "A\nDepends: b", "DEBEMAIL": "a@example.org"}, "", None),
    ],
)
def test_the_packager_names_the_maintainer(tmp_path, variables, contact, expected):
    script = tmp_path / "show.cmake"
    script.write_text(
        f'set(CPACK_PACKAGE_CONTACT "{contact}")\n'
        f'include("{REPOSITORY}/deploy/cmake/PackageMaintainer.cmake")\n'
        'message("${CPACK_PACKAGE_CONTACT}")'
    )
    command = ["cmake", "-P", script]
    result = subprocess.run(command, env=ANONYMOUS | variables, capture_output=True, text=True)
    assert (result.stderr.strip() if result.returncode == 0 else None) == expected


def test_the_package_of_an_unnamed_packager_has_an_address_that_nobody_owns(package):
    assert output("dpkg-deb", "--field", package, "Maintainer").strip() == NO_MAINTAINER


def test_the_manual_page_has_all_of_each_commands_help(unpacked):
    source = gzip.decompress((unpacked / "usr/share/man/man1/ternd.1.gz").read_bytes()).decode()
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=400n"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    page = " ".join(result.stdout.split())
    names = re.findall(r"(?m)^  ([a-z-]+) ", succeed("--help").split("Subcommands:")[1])
    assert "check-config" in names
    for name in names:
        without_colons = re.sub(r"(?m)^Usage:|^([A-Z][\w ]*):$", r"\1", succeed(name, "--help"))
        assert " ".join([name, *without_colons.split()]) in page
