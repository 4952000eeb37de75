"""What `model.h5` and `samples.h5` are made from, for their own commands and for later ones."""

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.shots.load import ShotSource
from fusiontool.runner.recipe import Recipe

MODEL, SAMPLES, SAMPLE_TABLE = "model.h5", "samples.h5", "samples.nc"


def shot_source(config: AugmentConfig) -> ShotSource:
    """Find the config's shots. Folders and globs pass over the outputs that look like shots."""
    outputs = (MODEL, SAMPLES, SAMPLE_TABLE, "metrics.csv", "benefit.csv")
    return ShotSource.find(config.data, [config.output / name for name in outputs])


def model_recipe(config: AugmentConfig) -> Recipe:
    files = shot_source(config).files
    return Recipe("augment fit", 3, config, [MODEL], ["method", "model", "data"], files)


def samples_recipe(config: AugmentConfig) -> Recipe:
    outputs = [SAMPLES, SAMPLE_TABLE] if config.sample.format == "table" else [SAMPLES]
    keys, model = ["seed", "sample"], [model_recipe(config)]
    return Recipe("augment sample", 3, config, outputs, keys, upstream=model, may_be_edited=True)
