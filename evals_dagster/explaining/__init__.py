"""`evals explain`: a model sorts the failures by cause, and looks through agents' passes for cheating."""
