"""The selection of a penalty and of its degree."""
