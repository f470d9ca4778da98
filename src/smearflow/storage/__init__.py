"""The only code that knows the store's layout. docs/store.md describes it."""
