"""Reading users' files and checking them against the instrument."""
