"""Load a YAML file and `--set` overrides into a validated config."""

import operator
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from fusiontool.runtime.errors import InputError, suggestion

T = TypeVar("T")

MOST_BYTES, MOST_LEVELS, MOST_VALUES = 4 * 2**20, 20, 500_000


def _variable(match: re.Match[str]) -> str:
    if not os.environ.get(match[1]):
        raise ValueError(f"the environment variable {match[1]} is not set")
    return os.environ[match[1]]


def _resolve_path(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path):
        return value
    if not str(value).strip():
        raise ValueError("the path is empty")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(re.sub(r"\$\{(\w+)\}", _variable, str(value))).expanduser()).resolve()


ConfigPath = Annotated[Path, BeforeValidator(_resolve_path)]
"""A path relative to the config file, with `${VAR}` and `~` expanded."""

OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: [value] if isinstance(value, str | Path) else value)
]


class Section(BaseModel):
    """A mapping in a config file. Unknown keys are errors; empty ones take their default."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in cls.model_fields:
                hint = suggestion(str(key), cls.model_fields)
                raise PydanticCustomError("unknown_key", "{hint}", {"key": key, "hint": hint})
        return {key: value for key, value in values.items() if value is not None}


def _minutes(value: Any) -> Any:
    """Convert a time to minutes from SLURM's forms: minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(value))):
        return value
    parts = [int(part) for part in found[2].split(":")]
    sizes = (60, 1, 1 / 60) if found[1] or len(parts) == 3 else (1, 1 / 60)
    return 1440 * int(found[1] or 0) + sum(map(operator.mul, parts, sizes, strict=False))


# These go into the job's script.
_Word = Annotated[str, Field(pattern=r"^[\w.,:=@/+|&*\[\]-]+$")]


class SlurmConfig(Section):
    partition: _Word | None = None
    """Default: the cluster's."""
    account: _Word | None = None
    """Default: the cluster's."""
    time: Annotated[PositiveFloat, BeforeValidator(_minutes)] = 240
    """Limit of each job, in minutes or as SLURM writes it, such as `2:00:00`."""
    memory: _Word = "8G"
    """Of each job."""
    cpus: PositiveInt = 2
    """Of each job."""
    gpus: NonNegativeInt = 0
    """Of each job."""
    array_size: PositiveInt = 200
    """Most jobs in an array. More tasks than that share jobs."""
    running: PositiveInt | None = None
    """Most jobs that run at one time. Default: all."""
    pack_seconds: PositiveFloat = 120
    """Short tasks share a job until it has about this much work."""
    options: dict[_Word, _Word] = {}
    """Other options of `sbatch`, such as `qos: short` or `exclusive: true`. `mem-per-cpu` and
    `mem-per-gpu` replace `slurm.memory`."""


class Experiment(Section):
    """The keys that every config has."""

    output: ConfigPath
    """Folder for everything that the stages write."""
    seed: NonNegativeInt = 0
    """Seed of every random choice."""
    jobs: PositiveInt | None = None
    """CPUs to use. Default: all that this process is allowed."""
    executor: Literal["local", "slurm"] = "local"
    """Where classes, samples, splits, videos and sweep cells are worked on."""
    slurm: SlurmConfig = SlurmConfig()

    def with_defaults(self) -> Self:
        """Return a config that sets only the same `output`."""
        return type(self)(output=self.output)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, so `20181018.040` keeps its zero."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key '{key.value}' appears twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return node


def load_config[ExperimentT: Experiment](
    schema: type[ExperimentT], path: Path | str, overrides: Iterable[str] = ()
) -> ExperimentT:
    """Read a config file, apply `dotted.key=value` overrides and validate the result."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            values = _parse(file.read(MOST_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold 'key: value' lines, such as 'output: runs/first'.")
    return build_config(schema, values, overrides, str(path), path.absolute().parent)


def build_config[ExperimentT: Experiment](
    schema: type[ExperimentT], values: Any, overrides: Iterable[str], source: str, folder: Path
) -> ExperimentT:
    """Validate `values` and overrides. Paths start from `folder`, and errors name `source`."""
    for key, value in map(parse_override, overrides):
        values = _replaced(values, key.split("."), value)
    try:
        return schema.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        problems = [_explain(details) for details in error.errors()[:3]]
        raise InputError(f"{source}: {' '.join(problems)}") from error


def parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes dotted.key=value, not '{override}'.")
    return key.strip(), _parse(text, f"--set {key}")


def values_at(config: Experiment, keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of dotted keys in alphabetical order. A section stands for all its keys."""
    values: dict[str, Any] = {}
    for key in keys:
        value = operator.attrgetter(key)(config)
        is_section = isinstance(value, Section)
        values |= {f"{key}.{name}": each for name, each in value} if is_section else {key: value}
    return dict(sorted(values.items()))


def with_values[ExperimentT: Experiment](
    config: ExperimentT, changes: Mapping[str, Any], source: str
) -> ExperimentT:
    """A copy of `config` with other values at dotted keys. `source` is what errors name."""
    values = config.model_dump(exclude_unset=True)
    for key, value in changes.items():
        values = _replaced(values, key.split("."), value)
    return build_config(type(config), values, (), source, Path.cwd())


def _parse(text: bytes | str, source: str) -> Any:
    if len(text) > MOST_BYTES:
        raise InputError(
            f"{source} is too large for a config; the limit is {MOST_BYTES >> 20} MiB."
        )
    try:
        _check_size(text, source)
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not YAML text in UTF-8.") from error


def _check_size(text: bytes | str, source: str) -> None:
    """Refuse YAML that is too deep or large before building it. An alias counts as its target."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.parse(text, _TextLoader):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            # An alias inside its own anchor has no end.
            sizes[event.anchor] = MOST_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MOST_LEVELS or values > MOST_VALUES:
            raise InputError(
                f"{source} passes the limit of {MOST_LEVELS} levels of nesting or "
                f"{MOST_VALUES:,} values."
            )


def _replaced(section: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    section = section if isinstance(section, dict) else {}
    return {**section, keys[0]: _replaced(section.get(keys[0]), keys[1:], value)}


def _explain(error: ErrorDetails) -> str:
    # Union members are tagged "<name>", which is no part of the user's key.
    parts = [str(part) for part in error["loc"] if not str(part).startswith("<")]
    if error["type"] == "unknown_key":
        return f"unknown key '{'.'.join([*parts, str(error['ctx']['key'])])}'. {error['msg']}"
    key = ".".join(parts)
    if error["type"] == "missing":
        return f"'{key}' is missing."
    if error["type"] == "value_error":
        return f"'{key}': {error['ctx']['error']}." if key else f"{error['ctx']['error']}."
    expected = "should hold 'key: value' lines" if error["type"] == "model_type" else error["msg"]
    return f"'{key}' {expected.removeprefix('Input ')}, but is {error['input']!r:.60}."
