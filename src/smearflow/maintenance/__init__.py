"""Looking after a store: its status, backups, and the removal of patients' data."""
