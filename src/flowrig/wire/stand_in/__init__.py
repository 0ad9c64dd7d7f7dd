"""The stand-in: a running simulation that answers HTTP requests."""
