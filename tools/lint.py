"""Runs clang-format, clang-tidy, ruff and mypy over the checkout, and checks includes and links.

clang-tidy is slow, so a source that passed is remembered by a hash of its text, of the project's
headers that it includes, of its flags and of clang-tidy's version and settings.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import layers
import links

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loopwright-lint"
PRECOMPILED = re.compile(r" (-include \S+cmake_pch\S+|--param=\S+|-fno-ipa-icf)")
INCLUDE = re.compile(rb'^#include (?:"([^"]+)"|<(loopwright/[^>]+)>)', re.MULTILINE)


def sources(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    listing = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return sorted(name for name in listing.split("\0") if name and (ROOT / name).exists())


def passes(*command: str) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


@functools.cache
def direct_includes(source: Path) -> list[Path]:
    found = []
    for quoted, angled in INCLUDE.findall(source.read_bytes()):
        name = (quoted or angled).decode().removeprefix("loopwright/")
        places = (folder / name for folder in (source.parent, ROOT, ROOT / "tests"))
        found += [place.resolve() for place in places if place.is_file()][:1]
    return found


def files_read(unit: Path) -> list[Path]:
    files = [unit]
    for file in files:
        files += [header for header in direct_includes(file) if header not in files]
    return files


def fingerprint(files: list[Path], settings: str) -> str:
    digest = hashlib.sha256(settings.encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes().replace(bytes(ROOT), b"")).digest())
    return digest.hexdigest()


def tidy(build: Path, only: list[str]) -> bool:
    """Checks the sources as the build compiles them: those of a folder together."""
    version = subprocess.run(["clang-tidy", "--version"], check=True, capture_output=True).stdout
    settings = version.decode().splitlines()[0] + (ROOT / ".clang-tidy").read_text()
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    # Clang cannot read GCC's precompiled headers, and without them a missing include shows.
    plain = [entry | {"command": PRECOMPILED.sub("", entry["command"])} for entry in entries]
    database = build / "lint"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(plain))
    wanted = {ROOT / name for name in only or sources("*.cc")}
    units = [unit for unit in commands if wanted.intersection(files_read(unit))]
    for source in sorted(wanted.difference(*map(files_read, units))):
        print(f"clang-tidy: skipped {source.relative_to(ROOT)}, which this build does not compile")
    CACHE.mkdir(parents=True, exist_ok=True)

    def check(unit: Path) -> bool:
        flags = " ".join(word for word in commands[unit].split() if word.startswith(("-W", "-std")))
        stamp = CACHE / fingerprint(files_read(unit), settings + flags)
        if stamp.exists():
            return True
        # The commands are GCC's, so they have options that Clang does not know.
        lenient = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-O0"]
        config = f"--config-file={ROOT / '.clang-tidy'}"
        arguments = ["clang-tidy", "--quiet", config, "-p", str(database), *lenient, str(unit)]
        done = subprocess.run(arguments, cwd=ROOT, check=False, capture_output=True, text=True)
        if done.returncode == 0:
            stamp.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, units)))


def reports_nothing(problems: Iterable[str]) -> bool:
    found = list(problems)
    print(*found, sep="\n", end="\n" if found else "")
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("files", nargs="*", help="give clang-tidy only these sources")
    parser.add_argument("--fix", action="store_true", help="reformat the files in place")
    options = parser.parse_args()

    python = sources("*.py")
    typed = [name for name in python if not name.startswith(("tests/", "python/loopwright/"))]
    typed.append(str(options.build / "python" / "loopwright"))  # There it has its stubs.
    layout = ["-i"] if options.fix else ["--dry-run", "-Werror"]
    results = {
        "clang-format": passes("clang-format", *layout, *sources("*.cc", "*.h", "*.cu")),
        "layers": reports_nothing(layers.violations(sources("*.cc", "*.h"))),
        "links": reports_nothing(links.broken(sources("*.md"), sources("*.cc", "*.h"))),
        "ruff": passes(sys.executable, "-m", "ruff", "check", "--quiet", *python),
        "mypy": passes(sys.executable, "-m", "mypy", "--no-error-summary", *typed),
        "clang-tidy": tidy(options.build.resolve(), options.files),
    }
    for tool, clean in results.items():
        print(f"{tool}: {'clean' if clean else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
