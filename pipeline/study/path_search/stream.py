"""KDD records as a stream of states, with no more of the detector than the paper had."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.arrays import Integers
from pipeline.detector.learning.fitting import MINI_BATCH
from pipeline.markov import PADDING, Chain, TransitionCounts
from pipeline.states.encoding import Encoding
from pipeline.states.pcstream import Parameters, PcStream
from pipeline.study.split import Split

LOCATED_AT_ONCE = 2000  # records whose distances to every context are held at once


@dataclass(frozen=True)
class Stream:
    train: Integers  # each record's state
    test: pl.DataFrame  # label, state, distance

    @classmethod
    def of(cls, split: Split, parameters: Parameters) -> Self:
        encoding = Encoding.fit(split.train)
        pcstream = PcStream.empty(parameters, encoding.width)
        for part in split.train.iter_slices(MINI_BATCH):
            pcstream.learn(encoding.encode(part).vectors, np.zeros(len(part), np.uint64))
        pcstream.finish()
        contexts = pcstream.contexts

        def located(records: pl.DataFrame) -> pl.DataFrame:
            parts = []
            for part in records.iter_slices(LOCATED_AT_ONCE):
                rows, distances = contexts.nearest(encoding.encode(part).vectors)
                parts.append(part.select("label", state=contexts.ids[rows], distance=distances))
            return pl.concat(parts)

        return cls(located(split.train)["state"].to_numpy(), located(split.test))

    @cached_property
    def chain(self) -> Chain:
        return Chain(TransitionCounts.of(self.train[:-1], self.train[1:]))

    def windows(self, hops: int) -> Integers:
        """The trajectory that ends in each test record."""
        padded = np.append(np.full(hops, PADDING), self.test["state"].to_numpy())
        return sliding_window_view(padded, hops + 1)

    def shuffled(self) -> Self:
        random = np.random.default_rng(0)
        order = random.permutation(len(self.test))
        return type(self)(random.permutation(self.train), self.test[order])
