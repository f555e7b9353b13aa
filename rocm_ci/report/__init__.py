"""Reports that people and CI systems read."""
