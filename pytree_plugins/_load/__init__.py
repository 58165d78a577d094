"""From an open file to a live tree. `pipeline.py` shows the stages."""
