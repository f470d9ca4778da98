"""Stands in until the shipped classifier carries its own fit."""

PROVISIONAL = (
    '{"review_from": 0.4, "sure_from": 0.85, "suspect_rate": 0.012, "sure_rate": 0.002,'
    ' "promyelocyte_rate": 0.015, "sensitivity": 0.6}'
)
