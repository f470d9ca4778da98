"""The local web page on which people see and correct a store's cells."""
