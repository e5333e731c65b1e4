"""Item response models: the bank, estimation, rotation and scores."""
