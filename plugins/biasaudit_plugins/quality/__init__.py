"""Plugins that measure what debiasing costs."""
