"""The user's inputs: files, samples and their identity, sample sheets and label tables."""
