"""Edits models as a researcher would, and checks each default fit against a known truth."""
