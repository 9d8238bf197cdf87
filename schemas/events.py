"""Offers every event type under one import."""

# ruff: noqa: F403
from .base import *
from .decisions import *
from .inputs import *
from .settings import *
from .structure import *
