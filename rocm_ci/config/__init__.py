"""Settings: their schema, one module per section, and how they are resolved."""
