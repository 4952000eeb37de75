"""The keys of a hotspot config."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fusiontool.runtime.config import ConfigPath, Experiment, OneOrMore, Section

Rectangle = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]
Cue = Literal["timing", "appearance"]


class VideoConfig(Section):
    dataset: str | None = None
    """Path of the frames inside each file. Default: the only three-dimensional dataset."""
    time_axis: Literal["first", "last"] | None = None
    """Default: `last` for EDICAM or where only that axis fits the clock, else `first`."""
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """Default: 8 for bytes, else the least of 12, 14 and 16 that holds the events."""


class DetectConfig(Section):
    threshold: PositiveFloat = 4.0
    """Height above the background at which an event starts, in units of the pixel noise."""
    min_area: PositiveInt = 5
    """Fewest pixels of an event."""
    background_size: Annotated[int, Field(ge=16, le=4096)] = 104
    """Light wider than this in every direction is background unless very bright, in pixels."""
    max_per_frame: PositiveInt = 200
    """Keep only this many of a frame's events, the brightest, and flag the frame."""
    mask: ConfigPath | None = None
    """An image of the frames' size whose black pixels are ignored."""
    ignore: list[Rectangle] = []
    """Rectangles `[x0, y0, x1, y1]` to ignore."""


class TrackConfig(Section):
    gate: PositiveFloat = 10.0
    """Distance from its predicted place within which a slow object is found again, in pixels."""
    max_speed: PositiveFloat = 80.0
    """Fastest motion to follow, in pixels per frame."""
    max_gap: NonNegativeInt = 50
    """Frames for which a slow object may vanish and still keep its track."""


class TrainConfig(Section):
    weights: ConfigPath | None = None
    """ResNet50's ImageNet weights, as safetensors or `.pth`. Default: from Hugging Face."""
    crops: Annotated[int, Field(ge=1, le=32)] = 5
    """Equispaced crops per track."""
    crop_size: Annotated[int, Field(ge=32, le=512)] = 224
    """Side to which crops are resized, in pixels."""
    epochs: PositiveInt = 5
    """Passes of fine-tuning over the class-balanced tracks."""
    learning_rate: PositiveFloat = 0.001
    """Of stochastic gradient descent with momentum 0.9."""
    batch_tracks: PositiveInt = 7
    """Tracks per step of fine-tuning."""
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """Share of the labelled discharges kept out of training and used for the score."""
    unlabelled: Literal["skip", "no_hot_spot"] = "skip"
    """What to do with a labelled video's tracks that overlap no label."""


class ClassifyConfig(Section):
    videos: OneOrMore[ConfigPath] = []
    """Default: `videos`."""


class SimulateConfig(Section):
    cameras: Annotated[int, Field(ge=1, le=99)] = 4
    """Each has a view of its own."""
    discharges: Annotated[int, Field(ge=1, le=999)] = 2
    """Every camera films each of them."""
    frames: Annotated[int, Field(ge=20, le=100_000)] = 300
    """Frames per video, at 100 frames/s."""
    width: Annotated[int, Field(ge=320, le=4096)] = 1280
    """Columns of a frame."""
    height: Annotated[int, Field(ge=256, le=4096)] = 1024
    """Rows of a frame."""
    cue: Cue = "timing"
    """What tells hot spots from reflections of the same size. With `appearance`, nothing moves."""


class HotspotConfig(Experiment):
    method: Literal["published"] = "published"
    """`published` is the model of Serrano Lozano (2021)."""
    videos: OneOrMore[ConfigPath] = []
    """Files, folders or globs. A video's name is its file's stem."""
    labels: ConfigPath | None = None
    """A table `video,frame,track,x0,y0,x1,y1,label`, which only `train` needs."""
    frame_rate: PositiveFloat | None = None
    """Frames per second of videos that have no clock."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the network runs. `auto` takes a CUDA GPU if there is one."""
    video: VideoConfig = VideoConfig()
    detect: DetectConfig = DetectConfig()
    track: TrackConfig = TrackConfig()
    train: TrainConfig = TrainConfig()
    classify: ClassifyConfig = ClassifyConfig()
    simulate: SimulateConfig = SimulateConfig()
