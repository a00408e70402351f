"""People or a model mark single answers right or wrong, blind, so that the scorers can be checked."""
