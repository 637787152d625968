"""What real tables need before a fit: outliers, copies, mixed units and empty columns."""
