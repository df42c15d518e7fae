"""Runs tasks in a reused process, so that each behaves as it would in a fresh one."""
