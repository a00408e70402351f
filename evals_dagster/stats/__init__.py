"""Statistics as pure functions: frames in, the models of `records` out. See docs/reference/statistics.md.

Results are sorted, and do not depend on row order. An empty frame (with its columns) gives an empty result.

`cells` has a row for each stored cell; other columns are ignored:

    task, model, thinking, agent, mode   text; the baseline mode is "solo"
    status         pass, fail, unscored or invalid; only pass and fail enter a rate
    visible_pass   nullable boolean: passed the visible check; null is taken from `status`
    tokens, cost, seconds   nullable numbers; null is unknown
    in_doubt       optional boolean: an invalid cell that a result must survive, however it is scored
    label, unclear, held_out, cell_id   only in a run with labels: see `labels.Labels`

`measures` has a row for each metric of each valid cell:

    task, model, thinking, agent, mode, repetition, metric
    value          a nullable number; null is unknown
    weight         a nullable number; with one, the metric is a ratio of sums
    better         higher, lower or null
    in_doubt       optional boolean: the row stands for an invalid cell, and has no value

`comparisons` has a row for each metric of each verdict or human preference:

    rater, rater_kind            an id; judge or human
    rater_model                  nullable; spelt as in left_model and right_model
    pair_id, task, axis          a pair has the same left and right for every rater
    left_level, right_level, left_model, right_model, left_status, right_status
    left_length, right_length    nullable numbers
    held                         optional: JSON, the levels of the other axes that vary
    metric                       a name, or "overall"; an invalid verdict needs its "overall" row
    winner, invalid              left, right or tie (null when invalid); a boolean
    in_doubt                     optional boolean: an invalid vote that a result must survive
    sampled, held_out            optional booleans: the pair is in the random start that people have rated,
                                 and they rated it after this verdict was given
    first_pick, second_pick      judges only: A, B or tie, the position picked in each order
    repetition                   the unit when there is one task; without this column, the pair is
"""
