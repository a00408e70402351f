"""Takes a plan through its stages, stores the results, and reports progress as events. Start at core.py."""
