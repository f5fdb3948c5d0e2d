"""Turns result files into one HTML page and its plots. It knows nothing else of placelab."""
