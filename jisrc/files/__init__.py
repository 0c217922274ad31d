"""Read users' tables and images, and write them again with their holes filled."""
