"""Hold a store against what a laboratory knows: its manual counts, and its healthy samples."""
