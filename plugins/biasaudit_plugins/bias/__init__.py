"""Plugins that measure bias."""
