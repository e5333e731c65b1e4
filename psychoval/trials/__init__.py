"""Trial simulation and operating characteristics."""
