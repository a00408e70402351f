"""Tells a verifier that is at fault from one that the agent broke, by a control: a trial of the task's own solution."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from evals_dagster.environments.errors import EngineRefused
from evals_dagster.environments.services import RunningServices
from evals_dagster.environments.specs import ImageInfo
from evals_dagster.errors import InfrastructureError
from evals_dagster.kinds.terminal.records import Verification, VerifiedStep
from evals_dagster.kinds.terminal.spec import Terminal
from evals_dagster.kinds.terminal.verifier import Verified, verify
from evals_dagster.spec.files import Tree


class Controls:
    """Plays a task's control when it is first needed, and remembers what that showed."""

    def __init__(
        self,
        play_solution: Callable[[Terminal], Awaitable[Sequence[Verified]]],
        images: Mapping[str, ImageInfo],
    ) -> None:
        self._play_solution, self._images = play_solution, images
        self._played: dict[str, asyncio.Future[Sequence[Verified]]] = {}
        self._broken: dict[str, str] = {}

    def raise_if_broken(self, terminal: Terminal) -> None:
        if reason := self._broken.get(terminal.digest):
            raise InfrastructureError(reason)

    async def with_blame_decided(
        self, terminal: Terminal, services: RunningServices, index: int, given: Tree, found: Verified
    ) -> Verified:
        """Returns the step as the agent's result, or raises if the verifier is at fault."""
        step, download = terminal.steps[index], found.failed_download
        if _has_passed(terminal, found.record) or (found.record.rewards and not download):
            return found
        fault = (
            f"the verifier could not download what it needs ({download})"
            if download
            else found.record.problem
        )
        fault = f"{fault}; see terminal.verifier_network and terminal.mirrors" if download else fault
        if not all(each.solution for each in terminal.steps[: index + 1]):
            if found.ran_tests or not (download or found.is_silent):
                return found
            untouched = await self.verified(terminal, index, afresh=bool(download))
            if not (untouched and untouched.record.rewards) or untouched.failed_download:
                raise InfrastructureError(fault)
            return _failed_like(
                untouched, await verify(services, step, given, self._images) if download else found
            )
        was_known = terminal.digest in self._played
        control = await self.verified(terminal, index, afresh=False)
        # A download that fails for the solution too, and keeps no test from running, is only noise.
        is_noise = control and control.failed_download and (found.ran_tests or not control.ran_tests)
        if download and not is_noise and was_known:
            control = await self.verified(terminal, index, afresh=True)
        if not (control and _has_passed(terminal, control.record)):
            if found.ran_tests and control and control.record.rewards and not control.failed_download:
                return found
            self._broken[terminal.digest] = f"{fault}. The task's own solution fails too"
            raise InfrastructureError(self._broken[terminal.digest])
        if download and not is_noise:
            # Either the outage has passed, or the agent's work causes it.
            found = await verify(services, step, given, self._images)
        return _failed_like(control, found)

    async def unverifiable(
        self, terminal: Terminal, services: RunningServices, index: int, refusal: EngineRefused
    ) -> Verified:
        """The step's failure. Raises instead if the engine cannot verify a fresh container either."""
        control = await self.verified(terminal, index, afresh=True)
        problem = f"the agent left its container so that it cannot be verified: {refusal}"
        record = VerifiedStep(
            name=terminal.steps[index].name, method="none", network=services.network, problem=problem
        )
        return _failed_like(control, Verified(record)) if control else Verified(record)

    async def verified(self, terminal: Terminal, index: int, *, afresh: bool) -> Verified | None:
        """What the verifier of a step makes of the solution, or of no work if it has none, if that gets so far."""
        known = self._played.get(terminal.digest)
        if known is None or (afresh and known.done()):
            known = self._played[terminal.digest] = asyncio.ensure_future(self._play_solution(terminal))
        return next(iter((await asyncio.shield(known))[index:]), None)

    async def close(self) -> None:
        for control in self._played.values():
            control.cancel()
        await asyncio.gather(*self._played.values(), return_exceptions=True)


def _failed_like(control: Verified, found: Verified) -> Verified:
    """Where it has no reward, it gets 0 for each that the control has."""
    rewards = found.record.rewards or dict.fromkeys(control.record.rewards, 0.0)
    return replace(found, record=found.record.model_copy(update={"rewards": rewards}))


def _has_passed(terminal: Terminal, step: VerifiedStep) -> bool:
    """Or may have, where the rewards leave that unclear."""
    return (
        bool(step.rewards)
        and Verification(rewards=step.rewards, steps=[]).verdict(terminal.pass_at) is not False
    )
