"""One optimisation problem a file: arrays in, a frozen result out."""
