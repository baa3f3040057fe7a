"""Fit the component locator, the projections and their background people."""
