"""Thin Prefect tasks: read, call the science, write."""
