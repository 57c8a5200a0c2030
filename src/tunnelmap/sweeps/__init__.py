"""A sweep: its plan, its trials and what it prints."""
