"""A store's results in the formats that other tools read."""
