"""The hidden semi-Markov model: filtering, segmentation, sampling, training and entropy."""

from pipeline.hsmm.entropy import running_entropy, window_entropy
from pipeline.hsmm.forward import advance, log_likelihood, surprises
from pipeline.hsmm.model import Hsmm
from pipeline.hsmm.sampling import sample
from pipeline.hsmm.segmentation import Segmentation, segment
from pipeline.hsmm.training import Training, train

__all__ = [
    "Hsmm",
    "Segmentation",
    "Training",
    "advance",
    "log_likelihood",
    "running_entropy",
    "sample",
    "segment",
    "surprises",
    "train",
    "window_entropy",
]
