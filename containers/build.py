"""Build the seven images. Packages are the versions in requirements.lock, and each image has its tool's group."""

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from methcensus import __version__

CONTAINERS = Path(__file__).resolve().parent
ROOT = CONTAINERS.parent
UV = ROOT / ".tools" / "uv" / "bin" / "uv"
TOOLS = sorted(path.name for path in (ROOT / "bin").iterdir() if path.is_file())
LOCAL_REGISTRY = "localhost/methcensus"
MACHINE = platform.machine().replace("arm64", "aarch64")
# The oldest processors that numpy's wheels run on.
CPU, CPU_FEATURES = {"x86_64": ("x86-64-v2", "+sse4.2,+popcnt"), "aarch64": ("generic", "+neon")}[MACHINE]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
DEFAULT_BASE = f"docker.io/library/python:{PYTHON_VERSION}-slim-trixie"
TARGET_OPTIONS = (
    "--python",
    sys.executable,
    f"--python-version={PYTHON_VERSION}",
    f"--python-platform={MACHINE}-manylinux_2_36",
)


def run_command(*command: object) -> str:
    return subprocess.run(list(map(str, command)), cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def resolve_pins(*groups: str) -> frozenset[str]:
    options = ["--constraint=requirements.lock", *(f"--group={group}" for group in ("base", *groups))]
    output = run_command(UV, "pip", "compile", "--quiet", *TARGET_OPTIONS, *options)
    return frozenset(re.findall(r"^\S+==\S+", output, re.MULTILINE))


def unpack_wheels(directory: Path, *requirements: str) -> None:
    """Linux wheels are unpacked here on the host, so that the builds need no network and the images no pip."""
    run_command(UV, "pip", "install", "--quiet", *TARGET_OPTIONS, "--target", directory, "--no-deps", *requirements)
    for unused_directory in [directory / "bin", *directory.rglob("tests")]:
        shutil.rmtree(unused_directory, ignore_errors=True)


@dataclass(frozen=True)
class Builder:
    runtime: str
    temp_directory: Path

    def build_image(self, stage: str, context: Path, image: str, network: bool = False, **arguments: str) -> str:
        options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        options += [] if network else ["--network=none"]
        containerfile = CONTAINERS / f"{stage}.Containerfile"
        run_command(self.runtime, "build", "--quiet", *options, "-f", containerfile, "-t", image, context)
        return image

    def get_image_id(self, image: str) -> str:
        """Empty if `image` does not exist."""
        return run_command(self.runtime, "images", "--quiet", "--no-trunc", image).strip()

    def build_base(self, parent_image: str | None) -> str:
        """A `parent_image` must have ps, and is built without the network. The default one installs ps with apt."""
        image = f"{LOCAL_REGISTRY}/base:{__version__}"
        arguments = {"PYTHON": PYTHON_VERSION, "CPU": CPU, "CPU_FEATURES": CPU_FEATURES}
        parent = parent_image or DEFAULT_BASE
        return self.build_image("base", CONTAINERS, image, network=not parent_image, BASE=parent, **arguments)

    def build_packages(self, base: str, pin_sets: set[frozenset[str]]) -> dict[frozenset[str], str]:
        """An image for each set of packages, built on the largest that it contains, so that they share layers."""
        images = {frozenset[str](): base}
        for pins in sorted(pin_sets, key=lambda pins: (len(pins), sorted(pins))):
            parent_pins = max((other for other in images if other < pins), key=len)
            containerfile_text = (CONTAINERS / "packages.Containerfile").read_text()
            cache_key = [self.get_image_id(images[parent_pins]), containerfile_text, *sorted(pins)]
            digest = hashlib.sha256(" ".join(cache_key).encode()).hexdigest()[:12]
            images[pins] = f"{LOCAL_REGISTRY}/packages:{digest}"
            if not self.get_image_id(images[pins]):
                unpack_wheels(self.temp_directory / digest, *(pins - parent_pins))
                self.build_image("packages", self.temp_directory / digest, images[pins], BASE=images[parent_pins])
        return images

    def build_kernels(self, base: str) -> str:
        context = self.temp_directory / "kernels"
        unpack_wheels(context / "package", "--no-build-isolation", "--reinstall-package=methcensus", ".")
        # These files record the checkout's path and the time.
        for metadata_file in context.glob("package/*.dist-info/*.json"):
            metadata_file.unlink()
        shutil.copy(CONTAINERS / "kernels.py", context)
        return self.build_image("kernels", context, f"{LOCAL_REGISTRY}/kernels:{__version__}", BASE=base)

    def save_for_apptainer(self, image: str, directory: Path) -> None:
        """Save `image` in `directory`, under the name that Nextflow expects in its cache."""
        archive = self.temp_directory / "image.tar"
        image_file = directory.absolute() / f"{re.sub('[/:]', '-', image)}.img"
        image_file.parent.mkdir(parents=True, exist_ok=True)
        run_command(self.runtime, "save", "--output", archive, image)
        options = ("--force", "--disable-cache", "--mksquashfs-args=-Xcompression-level 1")
        run_command("apptainer", "--silent", "build", *options, image_file, f"docker-archive:{archive}")
        archive.unlink()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="podman" if shutil.which("podman") else "docker")
    parser.add_argument(
        "--base",
        default=os.environ.get("METHCENSUS_BASE_IMAGE"),
        help=f"an image with bash, ps and Python {PYTHON_VERSION}",
    )
    parser.add_argument("--registry", default=LOCAL_REGISTRY, help="name each image REGISTRY/TOOL:VERSION")
    parser.add_argument("--push", metavar="REGISTRY", help="also push each image as REGISTRY/TOOL:VERSION")
    parser.add_argument("--apptainer", metavar="DIRECTORY", type=Path, help="also save each image there, for Apptainer")
    args = parser.parse_args()
    if not shutil.which(args.runtime):
        parser.error("building images needs podman or docker on PATH")
    if args.apptainer and not shutil.which("apptainer"):
        parser.error("--apptainer needs apptainer on PATH")
    return args


def main() -> None:
    args = parse_arguments()
    os.umask(0o022)  # the images run under any user
    with tempfile.TemporaryDirectory() as temp_directory:
        builder = Builder(args.runtime, Path(temp_directory))
        pins = {tool: resolve_pins(tool) for tool in TOOLS}
        packages = builder.build_packages(builder.build_base(args.base), {resolve_pins(), *pins.values()})
        kernels = builder.build_kernels(packages[pins["methcensus"]])
        for tool in TOOLS:
            image = f"{args.registry}/{tool}:{__version__}"
            builder.build_image("tool", ROOT / "bin", image, BASE=packages[pins[tool]], KERNELS=kernels, TOOL=tool)
            print(f"Built {image}", flush=True)
            if args.push:
                run_command(args.runtime, "tag", image, remote_image := f"{args.push}/{tool}:{__version__}")
                run_command(args.runtime, "push", remote_image)
            if args.apptainer:
                builder.save_for_apptainer(image, args.apptainer)


if __name__ == "__main__":
    main()
