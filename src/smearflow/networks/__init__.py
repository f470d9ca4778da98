"""The shipped networks: their weights, how they are run, and in `training` how they are built."""
