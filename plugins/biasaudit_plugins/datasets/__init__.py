"""Plugins that provide data sets for several metrics or debiasers."""
