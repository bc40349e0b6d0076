"""Writes the interfaces of the operations from their schemas; see CONTRIBUTING.md."""
