"""Ding and Fu's RTML, with its subspace, labellers and safeguards."""
