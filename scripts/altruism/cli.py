"""The `altruism` command, and a check of Snakemake's command line."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from altruism import layout
from altruism.config.sources import read_config
from altruism.errors import AltruismError

_SNAKEFILE = """# Edit config.yaml, and run `snakemake --cores all`.

from altruism.layout import WORKFLOW


include: WORKFLOW


rule all:
    default_target: True
    input:
        rules.write_report.output,
"""


def _iter_study_files() -> Iterator[tuple[Path, bytes]]:
    yield Path("Snakefile"), _SNAKEFILE.encode()
    for pattern in (
        "config.yaml",
        "profiles/*/*",
        "studies/**/*.yaml",
        "studies/**/*.py",
        "studies/*.ipynb",
    ):
        for path in sorted(layout.PROJECT.glob(pattern)):
            yield path.relative_to(layout.PROJECT), path.read_bytes()


def write_study_directory(directory: Path) -> None:
    """Write a study directory. A file that exists is left as it is."""
    for name, content in _iter_study_files():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as stream:
                stream.write(content)
            print(f"wrote {path}")
        except FileExistsError:
            print(f"kept  {path}, which exists")
    print(f"Now run `snakemake --cores all` in {directory}")


def check_configfiles(snakemake_arguments: list[str]) -> None:
    """Exit if a `--configfile` is invalid or absurd. Snakemake's own reader can hang on one."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", type=Path, nargs="+", default=[])
    paths = parser.parse_known_args(snakemake_arguments)[0].configfile
    try:
        read_config(filter(Path.is_file, paths), {})
    except AltruismError as error:
        sys.exit(str(error))


def main() -> None:
    parser = argparse.ArgumentParser(prog="altruism", description="Studies of the dictator game.")
    commands = parser.add_subparsers(required=True, dest="command")
    command = commands.add_parser("init", help="write a study directory; never overwrites a file")
    command.add_argument("directory", type=Path, metavar="DIR")
    try:
        write_study_directory(parser.parse_args().directory)
    except OSError as error:
        sys.exit(f"altruism: {error}")
