"""Plugins that remove bias."""
