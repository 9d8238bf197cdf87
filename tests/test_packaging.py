"""An installed schedlog works away from the checkout. The dependencies are borrowed from the tests' environment."""

import ast
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions

import pytest
from support.data import REPOSITORY

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "demo-log")
PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = PROJECT["tool"]["setuptools"]["package-dir"].values()
# The page serves a file of chartkick, kafka-python loads the next two, and zoneinfo loads tzdata.
USED_WITHOUT_IMPORT = {"chartkick", "crc32c", "lz4", "tzdata"}


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    return shutil.copytree(REPOSITORY, tmp_path / "source", ignore=NOT_SOURCE)


def install_and_run_demo(requirement, source, tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    (site_packages,) = environment.glob("lib/*/site-packages")
    # A folder added this way has its own .pth files ignored, so the editable install stays out of sight.
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", requirement, cwd=tmp_path)
    shutil.rmtree(source)
    found = run(python, "-c", "import schedlog.cli; print(schedlog.cli.__file__)", cwd=tmp_path)
    assert found.startswith(str(site_packages))
    assert "demo-log" in run(environment / "bin" / "schedlog", "demo", cwd=tmp_path)
    assert list((tmp_path / "demo-log").glob("*.avro"))


def files_of_packages(root, pattern="*"):
    return [file for package in PACKAGES for file in (root / package).rglob(pattern) if file.is_file()]


def modules_imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=name, level=0):
                yield name
            case ast.Call(func=ast.Name(id="import_module"), args=[ast.Constant(value=name)]):
                yield name


def test_the_dependencies_are_exactly_what_is_imported():
    modules = {
        name.split(".")[0] for file in files_of_packages(REPOSITORY, "*.py") for name in modules_imported_by(file)
    }
    providers = packages_distributions()
    imported = {providers[module][0].lower().replace("_", "-") for module in modules - sys.stdlib_module_names}
    requirements = [*PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"]["kube"]]
    declared = {re.match(r"[\w-]+", requirement)[0].lower() for requirement in requirements}
    assert declared == imported | USED_WITHOUT_IMPORT


def test_a_wheel_holds_every_file_of_the_packages_and_runs_the_demo(source, tmp_path):
    files = {f"schedlog/{file.relative_to(source)}" for file in files_of_packages(source)}
    run(*PIP, "wheel", *OFFLINE, source, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files
    install_and_run_demo(wheel, source, tmp_path)


def test_an_install_from_git_runs_the_demo(source, tmp_path):
    shutil.copy(REPOSITORY / ".gitignore", source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--message=test"]):
        run(*git, *step, cwd=source)
    install_and_run_demo(f"git+{source.as_uri()}", source, tmp_path)
