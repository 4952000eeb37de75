"""The keys of a hotspot config."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fusiontool.runtime.config import ConfigPath, Experiment, OneOrMore, Section

Rectangle = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]
Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]
MethodName = Literal["temporal", "published"]
Cue = Literal["timing", "appearance"]
Augmentation = Literal["none", "RD5", "RR5", "RD5+RR5", "RD10+RR10", "RD10%+RR5"]
Resampling = Literal["none", "SMOTE", "Borderline-SMOTE", "ADASYN", "SMOTEENN", "SMOTETomek"]


def _check_pattern(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groupindex
    except re.error as error:
        raise ValueError(f"this is no regular expression: {error}") from error
    if not groups.keys() & {"discharge", "day", "camera"}:
        raise ValueError("it needs a group (?P<discharge>...), (?P<day>...) or (?P<camera>...)")
    return pattern


def _dotted_lists(grid: Any, prefix: str = "") -> Any:
    """Take nested keys, as `--set` writes them, for dotted ones, and one value for a list."""
    if not isinstance(grid, dict):
        return grid
    flat: dict[str, list[Any]] = {}
    for key, values in grid.items():
        if isinstance(values, dict):
            flat |= _dotted_lists(values, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = values if isinstance(values, list) else [values]
    return flat


class VideoConfig(Section):
    dataset: str | None = None
    """Path of the frames inside each file. Default: the only three-dimensional dataset."""
    time_axis: Literal["first", "last"] | None = None
    """Default: the only axis that can grow or that fits the clock, else `last` for EDICAM and
    `first` for others. A stack that looks otherwise is refused."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """Of a clock that states none. Default: nanoseconds for 19 digits, and seconds for floats that
    then give 4 to 2 million frames/s. Other floats are refused."""
    transpose: bool | None = None
    """Swap the rows and columns of an HDF5 or NumPy stack. Default: where the file stores x first,
    as those of MATLAB and of W7-X's cameras do."""
    channel: NonNegativeInt | None = None
    """The channel to use, from 0, of a TIFF that has several."""
    offset: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """`[x, y]` of the frames' top left corner on the sensor. Default: the file's own, else 0."""
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """Default: 8 for bytes, else the least of 12, 14 and 16 that holds the events."""


class DetectConfig(Section):
    threshold: PositiveFloat = 4.0
    """Height above the background at which an event starts, in units of the pixel noise. A change
    starts at 1.5 times as many of its deviations in time."""
    min_area: PositiveInt = 5
    """Fewest pixels of an event."""
    background_size: Annotated[int, Field(ge=16, le=4096)] = 104
    """Light wider than this in every direction is background unless very bright, in pixels."""
    max_per_frame: Annotated[int, Field(ge=1, le=5000)] = 200
    """Keep only this many of a frame's events, the brightest, and flag the frame."""
    mask: ConfigPath | None = None
    """An image of the frames' or the sensor's size whose black pixels are ignored."""
    ignore: list[Rectangle] = []
    """Rectangles `[x0, y0, x1, y1]` to ignore, in the sensor's pixels."""


class TrackConfig(Section):
    gate: PositiveFloat = 10.0
    """Distance from its predicted place within which a slow object is found again, in pixels."""
    max_speed: PositiveFloat = 80.0
    """Fastest motion to follow, in pixels per frame."""
    max_gap: NonNegativeInt = 50
    """Frames for which a slow object may vanish and still keep its track."""


class RegionConfig(Section):
    box: Rectangle | None = None
    """`[x0, y0, x1, y1]`, in the sensor's pixels."""
    polygon: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3)] | None = None
    """Corners `[[x, y], ...]`, in the sensor's pixels."""
    mask: ConfigPath | None = None
    """An image of the frames' or the sensor's size that is black outside the region."""
    camera: str | None = None
    """A word in the names of the videos or sources that have this region. Default: all have it."""
    limit: float | None = None
    """Level above which the region's peak alarms, in the video's own units."""
    rise_limit: PositiveFloat | None = None
    """Rate of rise above which it alarms, in those units per second."""
    rise_seconds: Annotated[float, Field(gt=0, le=60)] = 0.1
    """Time over which that rate is measured."""

    @property
    def has_limit(self) -> bool:
        return self.limit is not None or self.rise_limit is not None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if sum(each is not None for each in (self.box, self.polygon, self.mask)) != 1:
            raise ValueError("a region needs exactly one of box, polygon and mask")
        if self.box and (self.box[2] <= self.box[0] or self.box[3] <= self.box[1]):
            raise ValueError(f"{list(self.box)} is not [x0, y0, x1, y1]")
        return self


class TrainConfig(Section):
    weights: ConfigPath | None = None
    """ResNet50's ImageNet weights, as safetensors or `.pth`. Default: from Hugging Face."""
    unlabelled: Literal["skip", "no_hot_spot"] = "skip"
    """What to do with a labelled video's tracks that overlap no label."""
    hot_spot_against_rest: bool = False
    """Count anomalies as `no_hot_spot`, in training and in the scores."""
    split_by: Literal["discharge", "day", "camera", "track"] = "discharge"
    """What no split may divide."""
    names: Annotated[str, AfterValidator(_check_pattern)] | None = None
    """A regular expression whose groups `discharge`, `day` or `camera` find these in a video's
    name. Default: W7-X names, and names such as `shot30421_cam2`."""
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """Share of the discharges that one round of scoring keeps out of training. 0: no score."""
    rounds: PositiveInt | None = None
    """Rounds of scoring, each on other discharges. Default: until all are scored for `temporal`,
    and one for `published`."""
    refit: bool = True
    """Fit the delivered model on all labelled tracks. Otherwise it is the last round's."""
    crops: Annotated[int, Field(ge=1, le=32)] = 5
    """`published`: equispaced crops per track."""
    crop_size: Annotated[int, Field(ge=32, le=512)] = 224
    """`published`: side to which crops are resized, in pixels."""
    augmentation: Augmentation = "none"
    """`published`: displace (RD, in pixels or as a share of the side) and rotate (RR, in degrees)
    each box at random by up to this much."""
    epochs: PositiveInt = 5
    """`published`: passes of fine-tuning over the class-balanced tracks."""
    learning_rate: PositiveFloat = 0.001
    """`published`: of stochastic gradient descent with momentum 0.9."""
    batch_tracks: PositiveInt = 7
    """`published`: tracks per step of fine-tuning."""
    classifier: Literal["network", "svm", "xgboost"] = "xgboost"
    """`published`: `network` takes the mean of its crops' probabilities."""
    fusion: Literal["mean", "concatenate"] = "concatenate"
    """`published`: how the crops' features are joined for `svm` and `xgboost`."""
    resampling: Resampling = "none"
    """`published`: how the classes are evened out for `svm` and `xgboost`."""
    neighbours: PositiveInt = 5
    """`published`: nearest tracks of its class towards which resampling moves a track."""
    search: bool = True
    """`published`: tune `svm` and `xgboost` by a stratified 5-fold search."""


class TemporalConfig(Section):
    crop_size: Annotated[int, Field(ge=32, le=256)] = 64
    """Side to which an event and its surroundings are resized, in pixels."""
    position: bool = False
    """Also learn from the place on the sensor, which does not carry to another view."""
    recall_weight: Annotated[float, Field(ge=0.1, le=100)] = 2.0
    """The threshold aims at the best F-beta for hot spots with this beta. Higher misses fewer."""


class SweepConfig(Section):
    grid: Annotated[dict[str, list[Any]], BeforeValidator(_dotted_lists)] = {}
    """Values to try for each key, such as `train.classifier: [svm, xgboost]`. Default: the
    thesis's 150 settings and `temporal`."""
    validation: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """Share of the discharges left by `train.holdout` on which the cells are compared."""


class ClassifyConfig(Section):
    videos: OneOrMore[ConfigPath] = []
    """Default: `videos`."""
    clips: bool = False
    """Also write each video with its events outlined, as `clips/VIDEO.mp4`."""
    coco: bool = False
    """Also write the classified boxes as `boxes.coco.json`."""


class ReviewConfig(Section):
    tracks: Annotated[int, Field(ge=1, le=20_000)] = 5000
    """Most tracks on the page, the most doubtful ones. The others keep the labels they have."""


class AlarmConfig(Section):
    false_rate: Annotated[float, Field(ge=1e-4, le=0.2)] = 0.003
    """`temporal`: the share of harmless tracks that may raise an alarm. The threshold and the
    persistence are those that met it fastest on the training's validation folds."""
    deadline: PositiveFloat = 0.5
    """Seconds from a hot spot's first appearance within which an alarm counts as in time."""


class WatchConfig(Section):
    width: Annotated[int, Field(ge=16, le=8192)] | None = None
    """Columns of the raw frames in a pipe."""
    height: Annotated[int, Field(ge=16, le=8192)] | None = None
    """Rows of the raw frames in a pipe."""
    pixel_type: Literal["uint8", "uint16", "float32"] = "uint16"
    """Of the raw frames in a pipe, which are little-endian and row by row."""
    lag: PositiveFloat = 0.1
    """Seconds from a frame's arrival to its decision beyond which `watch` says it is behind."""
    stall: PositiveFloat = 0.25
    """Seconds without a frame after which `watch` says that the source has stalled."""
    give_up: PositiveFloat | None = None
    """Seconds without a frame after which a source has failed. Default: 10 for a file that has
    frames, and 600 for one that is open but empty. For all else `watch` waits."""
    heartbeat: PositiveFloat = 1.0
    """Seconds between two `heartbeat` lines."""
    record_seconds: Annotated[float, Field(gt=0, le=60)] = 1.0
    """With `--record`: the video to keep before and after each alarm."""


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
    wall: Literal["plain", "rough"] = "plain"
    """`rough` adds tiles, a strike line, shake, gain steps, ELMs, more speckle, and hot spots on
    bright structures and whole areas."""


class HotspotConfig(Experiment):
    method: MethodName = "temporal"
    """`temporal` learns from appearance and timing. `published` is Serrano Lozano's (2021)."""
    videos: OneOrMore[ConfigPath] = []
    """Files, folders or globs. A video's name is its file's stem, or its folder's name."""
    labels: OneOrMore[ConfigPath] = []
    """Files, folders or globs of labels: tables `video,frame,track,x0,y0,x1,y1,label`, the
    thesis's JSON or COCO. Without them, `temporal` takes `videos` for harmless."""
    labels_optional: bool = False
    """Train without `labels` while no file of them exists. Otherwise that is an error."""
    label_names: dict[str, Literal["no_hot_spot", "hot_spot", "anomaly"]] = {}
    """The class for each other word in the labels, such as `UFO: anomaly`."""
    frame_rate: PositiveFloat | None = None
    """Frames per second of videos that have no clock. It overrides a movie's playback rate."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the network runs. `auto` takes a CUDA GPU if there is one."""
    regions: dict[Annotated[str, Field(min_length=1)], RegionConfig] = {}
    """Named parts of a view, with any limits."""
    video: VideoConfig = VideoConfig()
    detect: DetectConfig = DetectConfig()
    track: TrackConfig = TrackConfig()
    train: TrainConfig = TrainConfig()
    temporal: TemporalConfig = TemporalConfig()
    sweep: SweepConfig = SweepConfig()
    classify: ClassifyConfig = ClassifyConfig()
    review: ReviewConfig = ReviewConfig()
    alarm: AlarmConfig = AlarmConfig()
    watch: WatchConfig = WatchConfig()
    simulate: SimulateConfig = SimulateConfig()


# These belong to one camera's view, not to a model.
VIEW_KEYS = ("detect.mask", "detect.ignore")
