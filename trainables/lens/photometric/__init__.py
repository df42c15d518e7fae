"""Fitting a lens to the pixels of its photos, and not only to their corners."""
