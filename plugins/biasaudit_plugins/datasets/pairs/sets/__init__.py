"""Counterfactual sets: one text, in a variant for each term of each group."""
