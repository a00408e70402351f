"""Tasks that may be broken, found from stored results alone. A suspect changes no figure."""
