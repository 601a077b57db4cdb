"""Listings, creations and deletions against a cloud that keeps breaking."""
