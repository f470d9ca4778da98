"""The former name of `Setup`, until its callers have moved."""

from smearflow.pipeline.setup import Setup

model_versions = Setup
