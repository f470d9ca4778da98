"""From classified cells to each sample's counts and screen."""
