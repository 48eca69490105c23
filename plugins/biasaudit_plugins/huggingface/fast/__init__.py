"""Faster ways through a network, and every private name of torch and transformers that we use.

A release of those libraries may break anything here, so everything is behind a guard. A guard that
stops something logs the reason at INFO level, and the audit goes on in a slower way.
"""
