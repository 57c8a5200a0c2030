"""Measures how often narrow ResNets fail through a tunnel. The names here are the public API."""

from tunnelmap.checks import InputError
from tunnelmap.networks.network import Network
from tunnelmap.store.study import Study, load
from tunnelmap.topology.judge import verdict
from tunnelmap.topology.outcome import Outcome, Verdict

__all__ = ["InputError", "Network", "Outcome", "Study", "Verdict", "load", "verdict"]
