"""Intrusion detection for vehicle gateways, roadside units and IoT edge boxes."""

__version__ = "0.1.0"
