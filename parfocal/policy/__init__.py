"""What to try, pause, promote and stop. It is a function of the history: no Ray, no I/O."""
