"""A local management cluster with real controllers, in front of simulated clouds. Not part of the wheel."""
