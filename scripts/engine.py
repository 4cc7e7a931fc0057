"""Install the Nextflow engine as .tools/bin/nextflow, from the jars on Maven Central, pinned in engine.lock."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from jgo.maven import MavenContext

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
LOCK = Path(__file__).with_name("engine.lock")
MIN_JAVA_VERSION = 25
OPENED_PACKAGES = [
    *("java.lang", "java.io", "java.nio", "java.net", "java.util", "java.util.regex", "java.nio.file.spi"),
    *("java.util.concurrent.locks", "java.util.concurrent.atomic", "sun.nio.ch", "sun.nio.fs"),
    *(f"sun.net.www.protocol.{protocol}" for protocol in ("http", "https", "ftp", "file")),
    *("jdk.internal.misc", "jdk.internal.vm"),
]
JAVA_OPTIONS = [
    *("-Dfile.encoding=UTF-8", "-XX:+TieredCompilation", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
    *("-Xlog:cds=off", "-Xlog:aot=off"),  # Java ignores a class archive of another of its versions
    *("--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow"),
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
]


def get_java_version() -> int:
    """The major version of the java on PATH, or 0 if there is none."""
    if not shutil.which("java"):
        return 0
    output = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(\d+)', output)
    return int(match[1]) if match else 0


def fetch_jar(maven: MavenContext, directory: Path, pin: str) -> None:
    coordinates, checksum = pin.split()
    group, artifact, version = coordinates.split(":")
    jar = maven.project(group, artifact).at_version(version).artifact().resolve()
    if hashlib.sha256(jar.read_bytes()).hexdigest() != checksum:
        sys.exit(f"{coordinates} does not have the checksum in {LOCK.name}.")
    shutil.copy(jar, directory)


def install_jars() -> Path:
    """The directory is named after the pins, so jars of another lock file are never on the class path."""
    pins = [line for line in LOCK.read_text().splitlines() if not line.startswith("#")]
    directory = TOOLS / f"nextflow-{hashlib.sha256(' '.join(pins).encode()).hexdigest()[:12]}"
    if not directory.exists():
        print(f"Installing Nextflow in {directory}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=TOOLS) as temp_directory, ThreadPoolExecutor(4) as pool:
            jars = Path(temp_directory, "jars")
            jars.mkdir()
            maven = MavenContext(repo_cache=Path(temp_directory), timeout=120)
            list(pool.map(partial(fetch_jar, maven, jars), pins))
            jars.rename(directory)
    return directory


def format_launcher(jars: Path, archive_option: str) -> str:
    return f"""#!/bin/sh
export LANG="${{LANG:-C.UTF-8}}"  # Java takes the encoding of file names from it
export NXF_CLI="nextflow $*"
export NXF_OFFLINE="${{NXF_OFFLINE:-true}}"
[ -n "$NXF_HOME" ] || export NXF_HOME={shlex.quote(str(TOOLS / "nextflow-home"))}
exec java {" ".join(JAVA_OPTIONS)} {shlex.quote(archive_option)} $NXF_OPTS \\
    -cp {shlex.quote(f"{jars}/*")} nextflow.cli.Launcher "$@"
"""


def create_class_archive(jars: Path, archive: Path) -> None:
    """Save the classes that a launch loads, already parsed and verified, so that later launches start sooner."""
    with tempfile.TemporaryDirectory(dir=TOOLS) as temp_directory:
        staged = Path(temp_directory, archive.name)
        launcher = format_launcher(jars, f"-XX:ArchiveClassesAtExit={staged}")
        command = ["sh", "-c", launcher, "nextflow", "run", TOOLS.parent, "-profile", "test", "-preview"]
        environment = os.environ | {"NXF_SYNTAX_PARSER": "v2"}
        subprocess.run(command, cwd=temp_directory, env=environment, stdout=subprocess.DEVNULL, check=True)
        staged.rename(archive)


def main() -> None:
    if get_java_version() < MIN_JAVA_VERSION:
        sys.exit(
            f"The Nextflow engine that make installs needs Java {MIN_JAVA_VERSION} or later on PATH. "
            "Install that, or put another nextflow on PATH."
        )
    launcher = TOOLS / "bin" / "nextflow"
    launcher.parent.mkdir(parents=True, exist_ok=True)
    jars = install_jars()
    if not (archive := jars.with_suffix(".jsa")).exists():
        create_class_archive(jars, archive)
    launcher.write_text(format_launcher(jars, f"-XX:SharedArchiveFile={archive}"))
    launcher.chmod(0o755)


if __name__ == "__main__":
    main()
