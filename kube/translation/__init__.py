"""Turns Kubernetes objects into requests. Nothing here reads or writes anything but the `Cluster` that it is given."""

from .budgets import protected_pods as protected_pods
from .changes import affected_by as affected_by
from .config import config_text as config_text
from .fitting import misfit as misfit
from .gangs import Gang as Gang
from .gangs import gang_of as gang_of
from .gangs import pause_pod as pause_pod
from .gangs import pause_pod_name as pause_pod_name
from .gangs import placeholder_asks as placeholder_asks
from .gangs import placeholder_key as placeholder_key
from .naming import identity_of as identity_of
from .naming import join_hold as join_hold
from .naming import pod_key as pod_key
from .nodes import node_request as node_request
from .pods import app_request as app_request
from .pods import ask_request as ask_request
from .pods import constraints_of as constraints_of
from .pods import ending_of as ending_of
from .pods import foreign_request as foreign_request
from .pods import stands_for as stands_for
from .pods import time_left_s as time_left_s
from .pods import warnings_of as warnings_of
from .sizes import size_of as size_of
from .volumes import unbound_claims as unbound_claims
