"""Runs every command that writes under `output`: it locks, skips, shards and records."""

from fusiontool.runner.recipe import PRIVATE, Recipe
from fusiontool.runner.running import make, run
from fusiontool.runner.stage import Batch, Draft, Stage, Summary, Task
from fusiontool.runtime.executors import Locally
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
