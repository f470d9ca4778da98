"""From the user's folders and tables, and what the store knows, to the work that is left to do."""
