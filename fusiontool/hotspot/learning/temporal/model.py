"""The temporal model, as it is stored and applied."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.learning.card import ModelCard
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.temporal.appearance import Backbone
from fusiontool.hotspot.learning.temporal.calibration import Blend, LiveCalibration
from fusiontool.hotspot.learning.temporal.experts import Experts
from fusiontool.hotspot.learning.temporal.moments import describe
from fusiontool.hotspot.learning.weights import NETWORK_FILE, save_weights
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.outputs import write_json

CALIBRATION_FILE = "calibration.json"


@dataclass(frozen=True)
class TemporalModel:
    """Experts, the `blend` of their votes on whole tracks, and any `live` calibration."""

    card: ModelCard
    backbone: Backbone
    experts: Experts
    blend: Blend
    live: LiveCalibration | None = None

    def probabilities(self, video: VideoTracks) -> np.ndarray:
        moments = describe(video, self.backbone, self.card.frame_rate, self.card.position, False)
        return self.classify(*moments.ends(slice(None)))

    def classify(self, timing: np.ndarray, appearance: np.ndarray) -> np.ndarray:
        """From whole tracks' features to probabilities. A class never seen has 0."""
        result = np.zeros((len(timing), len(CLASSES)))
        if len(timing):
            votes = self.experts.votes(timing, self.experts.appearance_votes(appearance))
            result[:, self.card.known] = np.exp(self.blend.log_probabilities(votes))
        return result

    def save(self, folder: Path) -> None:
        self.card.write(folder)
        save_weights(self.backbone.layers, folder / NETWORK_FILE)
        self.experts.save(folder)
        calibration = {"whole": self.blend.to_json(), "live": self.live and self.live.to_json()}
        write_json(folder / CALIBRATION_FILE, calibration)

    @classmethod
    def load(cls, folder: Path, card: ModelCard, compute: Compute) -> TemporalModel:
        calibration = json.loads((folder / CALIBRATION_FILE).read_bytes())
        backbone = Backbone.stored(folder / NETWORK_FILE, card.crop_size, compute)
        blend, live = calibration["whole"], LiveCalibration.from_json(calibration["live"])
        return cls(card, backbone, Experts.load(folder), Blend.from_json(blend), live)
