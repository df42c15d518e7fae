"""Calibrating a real camera: from photos or corners to a lens, and on to other tools."""
