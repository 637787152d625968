"""Zhang and Yeung's four learners. The modules here are the steps of a fit."""
