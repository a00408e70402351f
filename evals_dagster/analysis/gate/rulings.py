"""Whether the claims that `evals gate` was given hold."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.gate.ages import age_of, ages, duration
from evals_dagster.analysis.gate.baseline import against_baseline
from evals_dagster.analysis.gate.claims import Bound, Claims, Matchup, Ruling
from evals_dagster.analysis.gate.leads import UNKNOWN, Lead, Standard
from evals_dagster.analysis.run import Analysis, under_rules_of
from evals_dagster.blame import explain_invalid
from evals_dagster.errors import UsageError, suggest
from evals_dagster.spec.cells import SOLO
from evals_dagster.stats.differences import by_level_of, matches, paired
from evals_dagster.stats.records import Metric, Variant, VariantEntry


def rule(run: Analysis, claims: Claims, baseline: Analysis | None = None) -> list[Ruling]:
    """The gate passes if every ruling holds. What a stopping rule skipped is not missing."""
    whole = _Gate(run, claims, baseline)
    rulings = list(whole.fitness())
    if run.sample.stub:
        return rulings
    whole.check_metrics()
    if not whole.cells:
        return [Ruling("the selected cells have results", False, "The run stopped before any of them.")]
    if not claims.categories:
        rulings += whole.rulings()
    for group, level in claims.categories:
        cells = [cell for cell in claims.cells if (group, level) in cell.task.categories]
        within = _Gate(run, replace(claims, cells=cells), baseline)
        if within.cells:
            rulings += (replace(each, claim=f"{group}={level}: {each.claim}") for each in within.rulings())
        else:
            rulings.append(
                Ruling(f"{group}={level} has results", False, "The run stopped before any of its tasks.")
            )
    return rulings


class _Gate:
    def __init__(self, run: Analysis, claims: Claims, baseline: Analysis | None) -> None:
        plan = run.evidence.plan
        others = (plan.whole or plan).cells.keys() - {cell.id for cell in claims.cells}
        self.cells = [cell for cell in claims.cells if cell.id in plan.cells]
        self._whole, self._chosen, self._baseline = (
            run,
            run.without(others),
            baseline and baseline.without(others),
        )
        self._claims, self._standard, self._metrics = claims, Standard(claims), self._chosen.metrics
        named = dict.fromkeys([*claims.metrics, *(bound.metric for bound in claims.bounds)])
        self._named = [name for name in named if name != w.PASS_RATE]
        self._variants = list(dict.fromkeys(Variant(*cell.variant.levels.values()) for cell in self.cells))

    def check_metrics(self) -> None:
        """Which metrics there are, only the graded cells can tell."""
        for name in self._named if self._chosen.sample.valid else ():
            if name not in self._metrics:
                raise UsageError(f'no selected cell has the metric "{name}"; {suggest(name, self._metrics)}')
            if name in self._claims.metrics and not any(own.better for own in self._metrics[name].values()):
                raise UsageError(
                    f"--metric {name}: its scorer does not say which way is better; bound it with --max or --min"
                )

    def fitness(self) -> Iterator[Ruling]:
        made = list(self._chosen.sample.outputs.values())
        complete = self._completeness()
        live = sorted({cell.variant.endpoint.name for cell in self.cells if cell.variant.is_called_afresh})
        doubt = f"With no `version`, {w.listed(live)} may have changed since." if live and made else ""
        details = [complete.detail, ages(made), doubt, self._stopping(), w.from_reruns(self._chosen.redrawn)]
        if used := self._chosen.corrected_by:
            details.append(f"Pass rates are corrected by {used.name}.")
        yield replace(complete, detail=" ".join(filter(None, details)))
        if (most := self._claims.max_age) is not None:
            old = sum(age_of(result) > most for result in made)
            detail = f"{old:,} of them are older. `evals run --rerun`, or a new --run-id, makes fresh ones."
            yield Ruling(f"no cell is older than {duration(most)}", not old, detail if old else ages(made))
        measures = self._chosen.sample.measures()
        measures = measures[~measures["in_doubt"]]
        for name in self._named:
            own = measures[measures["metric"] == name]
            if lacking := measures.loc[measures["task"].isin(own["task"]), "cell_id"].nunique() - len(own):
                detail = f"Its scorer gave no value for {w.count(lacking, 'cell')}, which could hide a loss."
                yield Ruling(f"{name} covers every cell of its tasks", self._claims.allow_incomplete, detail)

    def _stopping(self) -> str:
        if not (self._whole.stopping and self._whole.stopping.has_cut):
            return ""
        with under_rules_of(self._whole):
            unbounded = [
                n for n in self._named if not all(own.bounds for own in self._metrics.get(n, {}).values())
            ]
        but = f", but not those of {w.listed(unbounded)}, whose values have no bounds" if unbounded else ""
        return f"A stopping rule skipped tasks. The intervals allow for that{but}."

    def rulings(self) -> Iterator[Ruling]:
        claims = self._claims
        if claims.modes:
            yield from self._modes()
        for bound in claims.bounds:
            entries = (each for each in self._chosen.variants if each.variant in self._variants)
            yield from (self._bounded(each, bound) for each in entries)
        if claims.rater:
            yield from self._by_votes(claims.rater)
        else:
            yield from (
                self._by_scores(each, metric) for each in claims.matchups for metric in claims.metrics
            )
        if self._baseline:
            yield from against_baseline(self._baseline, self._chosen, claims)

    def _completeness(self) -> Ruling:
        evidence, cells = self._whole.evidence, set(self.cells)
        if self._claims.modes:
            raced = {v._replace(mode=SOLO) for v in self._variants}
            tasks = {cell.task.id for cell in cells}
            every = evidence.plan.cells.values()
            cells |= {c for c in every if c.task.id in tasks and tuple(c.variant.levels.values()) in raced}
        found = Counter(
            "stub" if (result := evidence.outputs.get(c.id)) and result.run.stub else evidence.status_of(c.id)
            for c in cells
        )
        gaps = [
            f"{found[word]:,} {'missing or stale' if word == 'missing' else word}"
            for word in ("stub", "missing", "ungraded", "invalid")
            if found[word]
        ]
        claim, total = "the run is complete and has no stubs", w.count(len(cells), "cell")
        if not gaps:
            return Ruling(claim, True, f"{total}.")
        counted = f"Of {total}: {w.listed(gaps)}."
        if self._claims.allow_incomplete and not found["stub"]:
            against = (
                " Each claim must hold with the invalid cells scored against it." if found["invalid"] else ""
            )
            return Ruling("the run has no stubs", True, f"INCOMPLETE, as allowed. {counted}{against}")
        invalid = (evidence.results[c.id] for c in self.cells if evidence.status_of(c.id) == "invalid")
        advice = explain_invalid(result.execution.failure_cause for result in invalid)
        if found["stub"] or found["missing"] or found["ungraded"]:
            advice.append("`evals run` finishes the remaining cells.")
        return Ruling(claim, False, " ".join([counted, *advice]))

    def _modes(self) -> Iterator[Ruling]:
        # Every mode is raced, so that naming fewer does not weaken the correction that the report applies.
        tasks, planned = {cell.task.id for cell in self.cells}, self._whole.evidence.plan.cells.values()
        on_tasks = self._whole.without({cell.id for cell in planned if cell.task.id not in tasks})
        races = {race.variant: race for race in on_tasks.compute_matched}
        for variant in (each for each in self._variants if each.mode in self._claims.modes):
            label, race = self._whole.labels[variant], races.get(variant)
            if race is None:
                yield Ruling(f"{label} beats Solo at equal tokens", False, "It has no result.")
                continue
            against = {"Solo": race.vs_solo} | (
                {"a retrying Solo": race.vs_retry} if self._claims.strict else {}
            )
            for name, run in against.items():
                verdict = run.verdict.replace("_", " ")
                detail = f"{verdict}. {run.reason}"
                if run.solo_rate is not None and run.difference:
                    rates = f"{w.percent(race.pass_rate)} against {w.percent(run.solo_rate)}"
                    detail = f"{verdict}: {rates}, {w.gap(w.PASS_RATE, run.difference)}. {run.reason}"
                is_explained = run.blocker or run.rests_on_scorer or race.range_with_invalid
                undecided = run.verdict == "inconclusive" and not is_explained
                if undecided and run.difference and _excludes_zero(run.difference.ci):
                    detail += " The verdict is corrected for the number of modes, and the interval is not."
                if race.early_stopping_may_explain and name == "Solo":
                    detail += " A Solo that simply retries until it passes may do as well."
                yield Ruling(f"{label} beats {name} at equal tokens", run.verdict == "justified", detail)

    def _bounded(self, entry: VariantEntry, bound: Bound) -> Ruling:
        name, side, confident = (
            bound.metric,
            "at most" if bound.at_most else "at least",
            self._claims.confident,
        )
        if name == w.PASS_RATE:
            claim = f"{'is shown to pass' if confident else 'passes'} {side} {100 * bound.value:g}%"
        else:
            claim = f"{'is shown to have' if confident else 'has'} {name} of {side} {bound.value:g}"
        claim, found = f"{entry.label} {claim}", entry.figures.get(name, Metric())
        if found.value is None:
            return Ruling(
                claim, False, "It has no scored cell." if name == w.PASS_RATE else UNKNOWN.format(name)
            )
        is_corrected = name == w.PASS_RATE and self._chosen.corrected_by
        if is_corrected and not entry.corrected:
            return Ruling(
                claim, False, "The run has labels, but none on these cells. `evals label` adds some."
            )
        if confident:
            low, high = found.ci_with_invalid or found.ci or (None, None)
        else:
            low, high = found.range_with_invalid or (found.value, found.value)
        if bound.at_most:
            holds = high is not None and round(high, 9) <= bound.value
        else:
            holds = low is not None and round(low, 9) >= bound.value
        value = f"{found.value:.1%}" if name == w.PASS_RATE else f"{found.value:,.6g}"
        span = f" (95% interval {w.figure_span(name, found.ci)})" if found.ci else ""
        detail = f"{value}{span} on {w.count(found.n, found.unit)}."
        unclear = 0
        if is_corrected and entry.corrected:
            labels, unclear = w.count(entry.corrected.labels, "label"), entry.corrected.unclear
            detail += f" That is corrected by {labels}; the scorer alone gives {w.percent(entry.pass_rate)}."
        if found.range_with_invalid:
            doubts = w.doubts(entry.invalid, unclear)
            detail += f" With its {doubts}, it could be {w.figure_range(name, found)}."
        return Ruling(claim, holds, detail)

    def _by_scores(self, matchup: Matchup, metric: str) -> Ruling:
        levels, lead, need = (matchup.other, matchup.level), None, ""
        with under_rules_of(self._chosen):
            if metric != w.PASS_RATE:
                pairs = matches(by_level_of(self._metrics.get(metric, {}), matchup.axis), *levels)
                lead = Lead.of_metric(pairs, self._claims.relative_margin)
            elif found := paired(matches(by_level_of(self._chosen.tallies, matchup.axis), *levels)):
                lead = Lead.of_rates(found)
                # The need is for telling the two apart, which "no worse" does not ask.
                need = w.needed(found.need) if matchup.better else ""
        if lead:
            return self._standard.ruling(*matchup.names, lead, better=matchup.better, more=need)
        claim = self._standard.claim(*matchup.names, metric, better=matchup.better)
        detail = "The two share no scored task." if metric == w.PASS_RATE else UNKNOWN.format(metric)
        return Ruling(claim, False, detail)

    def _by_votes(self, rater: str) -> Iterator[Ruling]:
        if rater != "human":
            yield from self._judges(rater)
        meetings = {
            (each.axis, frozenset((each.level, each.opponent))): each
            for each in self._chosen.head_to_head
            if each.rater == rater
        }
        for matchup in self._claims.matchups:
            if met := meetings.get((matchup.axis, frozenset((matchup.level, matchup.other)))):
                lead = Lead.of_votes(met.seen_from(matchup.level))
                yield self._standard.ruling(*matchup.names, lead, better=matchup.better)
            else:
                claim = self._standard.claim(*matchup.names, w.PASS_RATE, better=matchup.better, by=rater)
                yield Ruling(claim, False, "No valid vote compares the two.")

    def _judges(self, rater: str) -> Iterator[Ruling]:
        plan, chosen, votes = (
            self._whole.evidence.plan,
            self._chosen.sample.planned,
            self._chosen.sample.votes_given,
        )
        due = sum(pair.left.id in chosen and pair.right.id in chosen for pair in plan.pairs.values())
        for judge in (each.id for each in plan.judges if rater in (each.id, "judges")):
            given = votes.loc[
                (votes["rater"] == judge) & (votes["rater_kind"] == "judge"), "pair_id"
            ].nunique()
            audit = self._whole.audits.get(judge)
            faults = [f"It {flag.message}." for flag in audit.flags] if audit else []
            holds = not faults and (given == due or self._claims.allow_incomplete)
            detail = " ".join([f"Real verdicts on {given:,} of {w.count(due, 'pair')}.", *faults])
            yield Ruling(f"judge {judge} is complete and unflagged", holds, detail)


def _excludes_zero(ci: tuple[float, float]) -> bool:
    return ci[0] > 0 or ci[1] < 0
