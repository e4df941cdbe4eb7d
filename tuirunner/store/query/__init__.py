"""Reads: selecting, paging and reporting."""
