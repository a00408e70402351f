"""A rater who stops early has still seen a balanced sample."""

from collections import Counter

from evals_dagster.judging.rating.pairs import rating_order


def pairs_of(project):
    project.dataset(10)
    project.experiment({"agent": ["a", "b", "c", "d"], "repetitions": 2}, judged=True)
    return list(project.plan().pairs.values())


def spread(values, levels):
    counts = sorted([*Counter(values).values(), *[0] * levels], reverse=True)[:levels]
    return counts[0] - counts[-1]


def test_every_start_of_the_order_is_even_over_axes_contrasts_and_tasks(project):
    pairs = pairs_of(project)
    for seed in range(5):
        order = list(rating_order(pairs, seed))
        assert sorted(pair.id for pair in order) == sorted(pair.id for pair in pairs)
        assert len({pair.left.task.id for pair in order[:10]}) == 10
        for seen in (order[:length] for length in range(1, 100)):
            assert spread((pair.axis for pair in seen), 2) <= 1
            assert spread((pair.left.task.id for pair in seen), 10) <= 2
            for axis, contrasts in (("model", 4), ("agent", 12)):
                assert (
                    spread(((p.left.variant, p.right.variant) for p in seen if p.axis == axis), contrasts)
                    <= 1
                )


def test_the_order_depends_on_the_seed_alone_and_follows_no_cycle(project):
    pairs = pairs_of(project)
    order = list(rating_order(pairs, 0))
    assert order == list(rating_order(pairs[::-1], 0)) != list(rating_order(pairs, 1))
    assert {pair.axis for pair in order[:40:2]} == {"model", "agent"}
