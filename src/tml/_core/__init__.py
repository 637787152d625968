"""The values that pass between the families and the estimators: maps and fits."""
