"""Reads YAML into dataclasses. A field's type, default, range and help are declared once, with `setting`.

It works on YAML's nodes, so every error names its line, and text such as `0123` or `no` stays as it was typed.
A type `Annotated[T, parse]` is read by `parse`, which raises ValueError. A field `place` is given its file and line.
"""

import dataclasses
import difflib
import os
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import yaml

from capture.errors import InputError

MAX_FILE_BYTES = 1 << 20
MAX_LIST_ITEMS = 64
NULL_TAG = "tag:yaml.org,2002:null"
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

T = TypeVar("T")


class SettingError(Exception):
    """Raised by a dataclass's own checks, for the reader to give it a line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def setting(
    about: str, default: Any = dataclasses.MISSING, within: tuple[float, float] | None = None, may_be_blank: bool = True
) -> Any:
    return dataclasses.field(default=default, metadata={"about": about, "within": within, "may_be_blank": may_be_blank})


def read_settings(path: Path, kind: type[T]) -> T:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES >> 20} MiB")
        root = yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not YAML text in UTF-8, or nested too deeply") from error
    if root is None:
        raise InputError(f"{path}: the file is empty; it needs `sources` for `run`, or `suppress` for `scan`")
    settings: T = _Reader(path).value(root, kind, "the config")
    return settings


def settings_from(values: Mapping[str, object], kind: type[T]) -> T:
    """From a command line or a caller, with the same checks as from a file. A list may be text with commas."""

    def node(key: str, value: object) -> yaml.Node:
        listed = any(field.name == key and get_origin(field.type) is tuple for field in dataclasses.fields(kind))  # type: ignore[arg-type]
        if listed:
            items = value if isinstance(value, list | tuple) else str(value).split(",")
            return yaml.SequenceNode("", [node("", item) for item in items if str(item).strip()])
        return yaml.ScalarNode(NULL_TAG if value is None else "", str(value).strip())

    pairs = [(node("", key), node(key, value)) for key, value in values.items()]
    settings: T = _Reader(Path()).value(yaml.MappingNode("", pairs), kind, "the settings")
    return settings


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path

    def place(self, node: yaml.Node) -> str:
        return f"{self._path}:{node.start_mark.line + 1}"

    def error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self.place(node)}: {message}" if node.start_mark else message)

    def value(self, node: yaml.Node, kind: Any, name: str) -> Any:
        if get_origin(kind) in (types.UnionType, Union):  # X | None
            kind = get_args(kind)[0]
        if dataclasses.is_dataclass(kind):
            return self.section(node, kind, name)
        if get_origin(kind) is tuple:
            return self.items(node, get_args(kind)[0], name)
        if get_origin(kind) is dict:
            return {key.value: self.plain(value, key.value) for key, value in self.pairs(node, name)}
        return self.scalar(node, kind, name)

    def items(self, node: yaml.Node, kind: Any, name: str) -> tuple[Any, ...]:
        """Plain values need no brackets: one will do, or several with commas."""
        if isinstance(node, yaml.ScalarNode) and not dataclasses.is_dataclass(kind):
            texts = [node.value] if kind is Path else node.value.split(",")
            parts = [yaml.ScalarNode("", text.strip(), node.start_mark) for text in texts]
            node = yaml.SequenceNode("", parts, node.start_mark)
        if not isinstance(node, yaml.SequenceNode) or len(node.value) > MAX_LIST_ITEMS:
            raise self.error(node, f"{name} must be a list of at most {MAX_LIST_ITEMS}, each begun with `- `")
        return tuple(self.value(item, kind, f"an item of {name}") for item in node.value)

    def pairs(self, node: yaml.Node, name: str) -> list[tuple[yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode) or any(not isinstance(key.value, str) for key, _ in node.value):
            raise self.error(node, f"{name} must be made of `key: value` pairs")
        return list(node.value)

    def section(self, node: yaml.Node, kind: Any, name: str) -> Any:
        fields = {field.name: field for field in dataclasses.fields(kind)}
        keys: dict[str, yaml.Node] = {}
        values: dict[str, Any] = {"place": self.place(node)} if fields.pop("place", None) else {}
        for key_node, value_node in self.pairs(node, name):
            key = key_node.value.lower().replace("-", "_")
            if key not in fields:
                nearest = difflib.get_close_matches(key[:64], fields, 1, 0)[0]
                raise self.error(key_node, f"unknown key `{key_node.value[:64]}`; did you mean `{nearest}`?")
            if keys.setdefault(key, key_node) is not key_node:
                raise self.error(key_node, f"`{key}` is already set on line {keys[key].start_mark.line + 1}")
            if value_node.tag != NULL_TAG:
                values[key] = self.value(value_node, fields[key].type, f"`{key}`")
                within = fields[key].metadata["within"]
                if within and not within[0] <= values[key] <= within[1]:
                    raise self.error(value_node, f"`{key}` must be from {within[0]:,} to {within[1]:,}")
            if not (values.get(key) or fields[key].metadata["may_be_blank"]):
                raise self.error(key_node, f"`{key}` is blank; give it a value, or take it out")
        for key, field in fields.items():
            if key not in values and field.default is dataclasses.MISSING:
                raise self.error(keys.get(key, node), f"{name} needs `{key}`")
        try:
            return kind(**values)
        except SettingError as error:
            raise self.error(keys.get(error.key, node), str(error)) from error

    def scalar(self, node: yaml.Node, kind: Any, name: str) -> Any:
        text = node.value
        if not isinstance(text, str) or not text:
            raise self.error(node, f"{name} must be a single value")
        if not text.isprintable():
            raise self.error(node, f"{name} has a line break or an invisible character in it")
        if kind is str:
            return text
        if kind is Path:
            return self._path.parent / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user)
        if get_origin(kind) is Annotated:
            try:
                return get_args(kind)[1](text)
            except ValueError as error:
                raise self.error(node, str(error)) from None
        if kind is bool or get_origin(kind) is Literal:
            choices = BOOLEANS if kind is bool else {choice: choice for choice in get_args(kind)}
            if text.lower() not in choices:
                raise self.error(node, f"{name} must be one of {', '.join(choices)}, not `{text}`")
            return choices[text.lower()]
        try:
            return kind(text)
        except ValueError:
            number = "a whole number" if kind is int else "a number with a decimal point"
            raise self.error(node, f"{name} must be {number}, not `{text}`") from None

    def plain(self, node: yaml.Node, name: str) -> Any:
        """A value of whatever type YAML gives it."""
        self.scalar(node, str, f"`{name}`")
        try:
            return yaml.SafeLoader("").construct_object(node)
        except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
            raise self.error(node, f"`{name}` is no value that YAML can read; put it in quotes") from error
