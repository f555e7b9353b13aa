"""Planning test runs, and the two runners."""
