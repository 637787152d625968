"""Memory, threads, clusters, and messages to the user."""
