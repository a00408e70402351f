"""`evals view`: one web application for a project's experiments, runs and cells."""
