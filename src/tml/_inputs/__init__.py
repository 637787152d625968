"""Every check of what a user passes: features, labels and domains, parameters, sources and pairs."""
