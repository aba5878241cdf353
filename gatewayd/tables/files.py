"""Finds the tables in files, folders and zip archives. The format is told from the content."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from capture.errors import InputError
from gatewayd.tables.delimited import Delimited
from gatewayd.tables.table import Table

TABLE_NAME = re.compile(r"(?!\.).*\.((csv|tsv)(\.(gz|xz|bz2))?|parquet|zip)", re.IGNORECASE)


def open_tables(paths: Sequence[Path]) -> list[Table]:
    tables: list[Table] = []
    for path in paths:
        found = [table for file in table_files(path) for table in _tables_in(file)]
        if not found:
            raise InputError(f"{path}: holds no CSV or Parquet table")
        tables += found
    return tables


def table_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if TABLE_NAME.fullmatch(file.name) and not file.is_dir())


def _tables_in(path: Path) -> Iterator[Table]:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is a pipe or a device; a table must be a file")
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            from gatewayd.tables.parquet import Parquet

            yield Parquet(path)
        elif magic == b"PK\3\4":
            archive = zipfile.ZipFile(path)
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if TABLE_NAME.fullmatch(Path(member.filename).name):
                    yield Delimited(f"{path}/{member.filename}", member.file_size, partial(archive.open, member))
        else:
            yield Delimited(str(path), path.stat().st_size, lambda: path.open("rb"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{path}: cannot be read as a zip archive: {error}") from error
