"""Array routines shared by the solvers."""
