"""The recipe, what is stale under it, and how a plan is cut into batches and committed."""
