"""From typed cells to each sample's counts and screen."""
