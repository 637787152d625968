"""What held-out rows choose wherever a parameter is "auto": the pairs, the ridge and the blend."""
