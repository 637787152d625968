"""From a metric to a prediction: `MetricClassifier`'s rules, `MetricKNN`'s votes, and pair thresholds."""
