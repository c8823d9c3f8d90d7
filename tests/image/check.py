"""Builds the Dockerfile and runs the compose file's services in the result. `make image` runs this, as root on Debian.

A service is a process in the image's file system, with its user and environment. It shares this machine's network.
"""

import json
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.image.stand_in import build_base, download_wheels
from tests.servers import require
from tests.test_compose import ROOT, assert_services_work

# Each command replaces the one before, so that a signal reaches the service itself.
ENTER = """
set -e; root=$1 mode=$2 user=$3 folder=$4; shift 4
mount --bind "$root" "$root"; mount --rbind /dev "$root/dev"; mount -t proc proc "$root/proc"
mount -o "remount,bind,$mode" "$root"
exec chroot --userspec="$user" "$root" env -i --chdir="$folder" "$@"
"""
FIRST_ANSWER = """
import llvmlite.binding, streamclf
model = streamclf.Classifier()
model.learn_many(["my card was declined", "the app crashes"], ["billing", "bug"])
print(llvmlite.binding.get_host_cpu_name(), model.predict("card declined").label)
"""


class Image(NamedTuple):
    root: Path
    config: dict

    def command(self, arguments, variables, mode):
        config, variables = self.config, [f"{name}={value}" for name, value in variables.items()]
        place = self.root, mode, config["User"], config["WorkingDir"]
        return ["unshare", "--mount", "sh", "-c", ENTER, "sh", *place, *config["Env"], *variables, *arguments]

    def kernels(self):
        return sorted(self.root.rglob("*.nbc"))


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    assert os.geteuid() == 0, "Building and entering the image needs root."
    folder = tmp_path_factory.mktemp("image")
    storage = ["--storage-driver", "vfs", "--root", folder / "storage", "--runroot", folder / "run"]

    def buildah(*arguments):
        return subprocess.check_output([require("buildah"), *storage, *arguments], text=True).strip()

    try:
        base, wheels = build_base(folder, buildah), download_wheels(folder)
        options = ["--isolation", "chroot", "--pull-never", "--from", base, "--volume", f"{wheels}:/wheels:ro"]
        buildah("build", *options, "--tag", "localhost/streamclf", ROOT)
        config = json.loads(buildah("inspect", "--type", "image", "localhost/streamclf"))["OCIv1"]["config"]
        yield Image(Path(buildah("mount", buildah("from", "localhost/streamclf"))), config)
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_the_services_run_as_the_images_user_and_compile_nothing(image, tmp_path, capfd, mode):
    def launch(arguments, variables):
        return image.command(arguments, variables, mode)

    before = image.kernels()
    assert (image.config["Entrypoint"], subprocess.check_output(launch(["id", "-u"], {}))) == (
        ["streamclf"],
        b"10001\n",
    )
    assert (subprocess.call(launch(["touch", "/tmp/probe"], {})) == 0) == (mode == "rw")
    assert_services_work(tmp_path, launch)
    logged = capfd.readouterr().err
    assert "Serving" in logged and "Compiling" not in logged and "Traceback" not in logged
    assert image.kernels() == before != []


def emulated(image, processor, script):
    if platform.machine() != "x86_64":
        pytest.skip("It emulates other x86 processors")
    shutil.copy(require("qemu-x86_64-static"), image.root / "qemu")
    arguments = ["/qemu", "-cpu", processor, "/usr/local/bin/python", "-c", script]
    return subprocess.run(image.command(arguments, {}, "ro"), capture_output=True, text=True, check=True)


def test_a_processor_of_another_name_compiles_nothing(image):
    done = emulated(image, "Haswell", FIRST_ANSWER)
    assert (done.stdout, "Compiling" in done.stderr) == ("haswell billing\n", False)


def test_an_older_processor_is_told_so_and_compiles_its_own_kernels(image):
    one_kernel = (
        "import numpy; from streamclf.core.text.typos import new_typo_index as new; new(numpy.ones(1, 'u8'), 1)"
    )
    logged = emulated(image, "Nehalem", one_kernel).stderr
    assert "older than x86-64-v3: it lacks avx" in logged and "Compiling" in logged
