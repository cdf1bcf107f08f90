"""The formulas, transcribed literally. Nothing here imports fastmix."""
