"""The versions of the rules that figures are computed by.

Add a version when the same records would give another figure. `evals verify` checks a bundle by the version that
made it, so each field keeps the older rule within reach.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Rules:
    version: int
    unanswered_scores_zero: bool = False
    """A task on which the agent gave no answer counts as 0 in `mean_scores`."""
    verdicts_limit_claim: bool = False
    """Missing verdicts make a run development evidence."""
    stubs_counted_apart: bool = False
    """A stub cell in a real run is not counted as missing."""
    ranking_is_corrected: bool = False
    """The ranking's comparisons join those of variants in one family."""
    limits_levels: bool = False
    """Among many levels only some pairs are compared, and no strengths are fitted."""
    length_must_be_clear: bool = False
    """The judge audit calls an answer longer only if a reader would notice."""
    invalid_cannot_decide: bool = False
    """A result must survive scoring every invalid cell and verdict against it."""
    bounded_metrics: bool = False
    """A metric's intervals and tests use the range that it can have."""
    allows_for_unseen_tasks: bool = False
    """A paired interval leaves room for tasks, won or lost outright, that the suite missed."""
    need_matches_test: bool = False
    """The advised number of tasks follows the power of the test that is used."""
    copies_are_one_task: bool = False
    """Tasks that are asked and scored alike count as repetitions of one."""
    lists_are_categories: bool = False
    """A task whose entry in a group is a list is in each of its categories."""
    people_correct_judges: bool = False
    """Where people have rated a random start of the pairs, judges' win rates are corrected by them."""
    rankings_follow_scorer_types: bool = False
    """A metric that is named after its scorer's type, as `wer` is, ranks in that scorer's place."""


_V1 = Rules(1)
_V2 = replace(
    _V1,
    version=2,
    unanswered_scores_zero=True,
    verdicts_limit_claim=True,
    stubs_counted_apart=True,
    ranking_is_corrected=True,
    limits_levels=True,
    length_must_be_clear=True,
)
RULES = replace(
    _V2,
    version=3,
    invalid_cannot_decide=True,
    bounded_metrics=True,
    allows_for_unseen_tasks=True,
    need_matches_test=True,
    lists_are_categories=True,
    copies_are_one_task=True,
    people_correct_judges=True,
    rankings_follow_scorer_types=True,
)
VERSIONS = {rules.version: rules for rules in (_V1, _V2, RULES)}

_CURRENT = ContextVar("rules", default=RULES)


def current_rules() -> Rules:
    return _CURRENT.get()


@contextmanager
def following(rules: Rules) -> Iterator[None]:
    """Within it, every statistic follows these rules."""
    token = _CURRENT.set(rules)
    try:
        yield
    finally:
        _CURRENT.reset(token)
