"""The bases of the public classes, and `fit_any`, which fits a learner of any kind."""
