"""The `fusiontool augment` commands."""

import typer

from fusiontool.cli.run import add_sharded_stage, add_stage

app = typer.Typer(help="Turn a few discharges into many synthetic ones.", no_args_is_help=True)

add_sharded_stage(app, "augment", "fit", "Fit a model to each class of shots; writes model.h5.")
add_sharded_stage(
    app, "augment", "sample", "Draw synthetic shots from the model; writes samples.h5."
)
add_sharded_stage(
    app, "augment", "evaluate", "Compare the samples with real shots; writes report.html."
)
add_sharded_stage(
    app, "augment", "benefit", "Test if samples improve a predictor; writes benefit.html."
)
add_stage(app, "augment", "simulate", "Make simulated shots to try the other commands on.")
