"""The run record, JUnit and history."""
