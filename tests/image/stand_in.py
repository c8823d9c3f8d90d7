"""A stand-in for the Dockerfile's base image, and the packages that it installs, so that a build needs no registry."""

import subprocess
import sys
import tomllib

from tests.servers import require
from tests.test_compose import ROOT

PIP_CONFIG = "[global]\nno-index = true\nfind-links = /wheels\n"


def build_base(folder, buildah):
    """Debian with its own Python, which answers to `python` and `pip` as the base image's does."""
    root, run = folder / "base", subprocess.check_call
    run([require("mmdebstrap"), "--quiet", "--variant=minbase", "--include=python3-venv", "bookworm", root])
    run(["chroot", root, "python3", "-m", "venv", "/usr/local"])
    (root / "etc/pip.conf").write_text(PIP_CONFIG)
    container = buildah("from", "scratch")
    buildah("add", container, root, "/")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    return buildah("commit", "--rm", container, "localhost/stand-in")


def download_wheels(folder):
    """By this machine's pip, which knows where to get them."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    wanted.append("async-timeout")  # redis-py needs it on that Python, but pip judges by this one.
    options = ["--quiet", "--python-version=3.11", "--only-binary=:all:", "--dest", folder / "wheels"]
    subprocess.check_call([sys.executable, "-m", "pip", "download", *options, *wanted])
    return folder / "wheels"
