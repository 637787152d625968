"""Array routines that two families of methods or more use."""
