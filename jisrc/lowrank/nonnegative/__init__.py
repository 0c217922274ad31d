"""Non-negative matrix factorisation: a few engines, and the variants as their settings."""
