"""One loss for each kind of output. `base.Objective` says what they have in common."""
