"""A whole analysis in one file: an option, a stage, a summary, an answer and a section."""

import os
from dataclasses import dataclass

import torch

from heatproof.evidence.analysis import Analysis, Findings, Plan
from heatproof.evidence.indexing import Loader
from heatproof.evidence.predicting import probabilities
from heatproof.flags import Flag, option
from heatproof.report.blocks import Section, Text
from heatproof.report.page import Answer, Page
from heatproof.report.questions import Question
from heatproof.runner.stage import Stage


@dataclass(frozen=True)
class Options:
    gain: float = option(Flag("gain", float, "How much brighter.", "FACTOR", default=2.0))


@dataclass(frozen=True)
class Brighten(Stage):
    loader: Loader
    gain: float

    name = "brightness"

    def load(self, subject):
        return self.gain * self.loader.input(subject)

    def compute(self, network, subjects, loaded):
        highest = probabilities(network, torch.stack(loaded)).amax(1).tolist()
        return [{"confidence": value, "process": os.getpid()} for value in highest]


def plan(bench):
    return Plan("brighter images", len(bench.images))


def run(options, bench):
    images = bench.indexed(bench.images["id"])
    records = bench.run(Brighten(bench.loader, options.gain), images, "Brightening").table()
    table = bench.images[["id"]].join(records)
    return Findings({"brightness": {"confidence": table["confidence"].mean()}}, {"bright": table})


BRIGHTER = Question("bright", "Brightness", "When brighter?")


def sentence(summary):
    return summary["brightness"] and f"It is {summary['brightness']['confidence']:.0%} sure."


def answer(summary):
    return sentence(summary) and Answer(BRIGHTER, "info", "Measured", sentence(summary))


def section(source):
    text = sentence(source.summary)
    return text and Section(BRIGHTER, [Text(text)])


PAGE = Page([answer], [section])
BRIGHTNESS = Analysis(
    "brightness", "Brightness", __name__, __name__, help="Brighten the images.", options=Options
)
