"""Sends calls to one provider, and decides which of its faults are worth another try."""

import asyncio
import json
import time
from asyncio import sleep
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import aiohttp

from evals_dagster.errors import InfrastructureError, ProviderDown, UsageError
from evals_dagster.models import network
from evals_dagster.models.completion import Completion, Json
from evals_dagster.models.faults import (
    FailedReply,
    MalformedReply,
    Rejected,
    back_off,
    meaning_of,
    stated_wait,
)
from evals_dagster.models.keys import Credentials, key_source
from evals_dagster.models.mends import Mends, remedy_for
from evals_dagster.models.received import Received
from evals_dagster.models.request import Meter, Request
from evals_dagster.models.throttle import Throttle
from evals_dagster.models.token_estimate import Estimator, of_broken_reply
from evals_dagster.models.wire import file_wire_of, wire_of
from evals_dagster.records import Usage
from evals_dagster.spec.messages import Message
from evals_dagster.spec.providers import Provider

_LONGEST_WAIT = 120
_FAILURES_THAT_MEAN_DOWN = 50
_CONNECT_SECONDS = 10
_MOST_RENEWALS = 3
_SHORTEST_OVERTIME = 5
# The statuses of a call that the model worked on. With the last two, a proxy gave up waiting for it.
_BILLED = (200, 504, 524)
_NO_CONNECTION = (
    *(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError),
    *(aiohttp.InvalidURL, aiohttp.ClientHttpProxyError),
)


class _PassingFault(Exception):
    def __init__(self, message: str, wait: float = 0, *, rate_limited: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.rate_limited = rate_limited


class _Mended(Exception):
    """The request or its key has changed, so the next try is not the same call again."""


@dataclass
class _Call:
    body: Json
    request: Request
    headers: Mapping[str, str]
    timeout_seconds: float
    silence_seconds: float
    """Doubles after each silent try, so that a model which is only slow is not cut off again and again."""
    is_timed: bool = False
    renewals: int = 0


@dataclass
class _Try:
    body: Json
    key: str | None = None
    ticket: int = 0
    response: aiohttp.ClientResponse | None = None
    received: Received | None = None
    estimate: Usage | None = None
    """Set if the provider may have the request."""
    in_flight: ExitStack = field(default_factory=ExitStack)


@dataclass(frozen=True)
class Exchange:
    received: Received
    completion: Completion
    seconds: float
    """Of the try that succeeded."""
    retries: int = 0


def _charge_failed_try(sent: _Try, meter: Meter) -> None:
    """A provider bills for a call that it began on, though the reply broke off or nobody waited for it."""
    if sent.estimate is None:
        return
    stated = sent.received.usage() if sent.received else Usage()
    status = sent.response.status if sent.response else 200
    size = sent.received.size if sent.received and status == 200 else 0
    is_whole = sent.received and not sent.received.is_stream and stated.total_tokens
    if status in _BILLED and not is_whole and (estimate := of_broken_reply(sent.estimate, stated, size)):
        meter.record(estimate, kept=False, estimated=True)
    elif stated.total_tokens:
        meter.record(stated, kept=False)


class ProviderClient:
    def __init__(self, name: str, provider: Provider, credentials: Credentials | None = None) -> None:
        self.wire = wire_of(provider)
        self._file_wire = file_wire_of(provider)
        self._name = name
        self._provider = provider
        self._credentials = credentials or Credentials(name, provider)
        self._url = self.wire.url(provider.base_url or "")
        self._throttle = Throttle(provider.concurrency)
        self._mends = Mends(name, provider)
        self._estimators: dict[str, Estimator] = defaultdict(Estimator)
        self._was_reached = False
        self._has_answered = False
        self._failed_in_a_row = 0
        self._session = network.open_session(name, self._url, self._credentials, provider.socket)

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        body: Json,
        request: Request,
        timeout_seconds: float,
        headers: Mapping[str, str] | None = None,
        *,
        is_timed: bool = False,
    ) -> Exchange:
        """One whole reply, streamed or not, with passing faults retried. A refusal is a reply.

        Raises TimeoutError if a single try outlasts `timeout_seconds`: that time is the model's own.
        It does so only once more of its reply arrives, since until then it may have stalled.
        If the call `is_timed` and not streamed, silence past that time is not retried: the model may have been
        writing all along, and another try would give it a second chance.
        """
        call = _Call(
            body, request, headers or {}, timeout_seconds, self._provider.request_timeout_seconds, is_timed
        )
        if request.replay:
            return await request.replay.answer(body, self.wire, lambda: self._with_retries(call))
        return await self._with_retries(call)

    async def _with_retries(self, call: _Call) -> Exchange:
        failures = 0
        while True:
            try:
                exchange = await self._metered(call)
            except _Mended:
                continue
            except _PassingFault as fault:
                if (failures := failures + 1) > self._provider.retries:
                    raise self._given_up(fault) from None
                pause = max(fault.wait, back_off(failures, rate_limited=fault.rate_limited))
            else:
                self._failed_in_a_row = 0
                return replace(exchange, retries=failures)
            await sleep(pause)

    def _given_up(self, fault: _PassingFault) -> Exception:
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= _FAILURES_THAT_MEAN_DOWN + self._provider.concurrency:
            return ProviderDown(
                f'stopped: provider "{self._name}" failed {self._failed_in_a_row} calls in a row, last with '
                f"{fault}; run again when it is back"
            )
        tries = self._provider.retries + 1
        said = f'provider "{self._name}" failed {tries} times, last with {fault}'
        return InfrastructureError(said, cause="provider_outage")

    async def _metered(self, call: _Call) -> Exchange:
        sent, meter = _Try(self._mends.applied(call.body, call.request)), call.request.meter
        with sent.in_flight:
            try:
                exchange = await self._try(call, sent)
            except BaseException:
                _charge_failed_try(sent, meter)
                raise
            meter.record(exchange.completion.usage, kept=True)
        self._estimators[call.request.model.id].learn(exchange.completion.usage)
        return exchange

    async def _try(self, call: _Call, sent: _Try) -> Exchange:
        try:
            async with self._throttle.slot() as sent.ticket:
                call.request.meter.admit()
                estimate = self._estimators[call.request.model.id].of_request(sent.body)
                sent.in_flight.enter_context(call.request.meter.sending(estimate))
                sent.estimate = estimate
                started = time.monotonic()
                response, received = await self._post(call, sent)
            seconds = time.monotonic() - started
            if response.status != 200:
                raise FailedReply(received.text[:20_000], response.status)
            self._has_answered = True
            completion = received.completion()
            self._mends.check_thinking(completion, call.request)
        except MalformedReply as error:
            raise _PassingFault(str(error)[:600]) from None
        except FailedReply as failure:
            if meaning_of(failure.status, str(failure)) != "refusal":
                raise await self._error_for(failure, call, sent) from None
            # A prompt that a filter stops is not billed.
            usage = received.usage() if received.usage().total_tokens else Usage.of()
            completion = Completion(Message(role="assistant"), usage, "refusal", None)
        self._throttle.accepted()
        return Exchange(received, completion, seconds)

    async def _post(self, call: _Call, sent: _Try) -> tuple[aiohttp.ClientResponse, Received]:
        last_wait = self._last_wait(call, sent)
        patience = aiohttp.ClientTimeout(
            sock_connect=_CONNECT_SECONDS, sock_read=last_wait or call.silence_seconds
        )
        data = self._file_wire.form(sent.body) if self._file_wire else json.dumps(sent.body).encode()
        headers = self._headers(call)
        if (signer := self._credentials.signer) and isinstance(data, bytes):
            headers = await asyncio.to_thread(signer.signed, self._url, headers, data)
        deadline = time.monotonic() + call.timeout_seconds
        grace = call.silence_seconds + _CONNECT_SECONDS
        sent.key, limit = self._credentials.key, asyncio.timeout(call.timeout_seconds + grace)
        try:
            # A redirect could carry the key to another host.
            async with (
                limit,
                self._session.post(
                    self._url,
                    data=data,
                    headers=headers,
                    timeout=patience,
                    allow_redirects=False,
                ) as response,
            ):
                is_stream = response.status == 200 and response.content_type == "text/event-stream"
                is_json = not self._file_wire or self._file_wire.replies_in_json(sent.body)
                received = Received(self.wire, self._credentials.masked, is_stream=is_stream, is_json=is_json)
                self._was_reached, sent.response, sent.received = True, response, received
                async for chunk in response.content.iter_any():
                    if received.feed(chunk) and response.status == 200 and time.monotonic() > deadline:
                        raise TimeoutError
        except _NO_CONNECTION as error:
            sent.estimate = None
            if not self._was_reached or getattr(error, "status", None) == 407:
                raise network.unreachable(self._name, self._url, error) from None
            raise _PassingFault(f"no connection ({network.reason(error)})") from None
        except TimeoutError as error:
            if not (isinstance(error, aiohttp.SocketTimeoutError) or limit.expired()):
                raise
            if last_wait:
                raise InfrastructureError(
                    f'provider "{self._name}" sent nothing for {last_wait:g} s, which is past the time limit; '
                    "set stream: true, to tell a slow model from a stalled provider",
                    cause="provider_outage",
                ) from None
            call.silence_seconds *= 2
            raise _PassingFault(f"silence for {patience.sock_read:g} s") from None
        except aiohttp.ClientError as error:
            raise _PassingFault(f"a dropped connection ({type(error).__name__})") from None
        return response, received

    def _last_wait(self, call: _Call, sent: _Try) -> float | None:
        """How long to wait for a timed reply that comes all at once. None if silence is a stall, and is retried."""
        is_stated = "request_timeout_seconds" in self._provider.model_fields_set
        if (
            not call.is_timed
            or sent.body.get("stream")
            or (is_stated and call.silence_seconds < call.timeout_seconds)
        ):
            return None
        return call.timeout_seconds + min(call.silence_seconds, max(call.timeout_seconds, _SHORTEST_OVERTIME))

    def _headers(self, call: _Call) -> dict[str, str]:
        defaults = ({} if self._file_wire else {"Content-Type": "application/json"}) | self.wire.HEADERS
        # llama.cpp drops the connection after a stream without saying so. With no TLS, a new one costs little.
        if call.body.get("stream") and self._url.startswith("http:"):
            defaults["Connection"] = "close"
        headers = self._credentials.headers(defaults, self.wire.KEY_HEADER)
        for name, value in call.headers.items():
            # An agent's betas join the user's.
            own = [headers.pop(key) for key in list(headers) if key.lower() == name]
            headers[name] = ",".join([*own, value])
        return headers

    async def _error_for(self, failure: FailedReply, call: _Call, sent: _Try) -> Exception:
        assert sent.response
        status, detail = failure.status, str(failure)
        answer = f"HTTP {sent.response.status} ({' '.join(detail.split())[:600]})"
        said = f'provider "{self._name}" answered {answer}'
        wait = stated_wait(sent.response.headers, detail)
        meaning = meaning_of(status, detail, names_a_wait=wait is not None)
        if status == 407:
            return network.proxy_login(self._url)
        # Once the key has worked, a 403 is about this one request.
        if meaning == "key" or (meaning == "rejected" and status == 403 and not self._has_answered):
            call.renewals += 1
            if call.renewals <= _MOST_RENEWALS and await self._credentials.renew(sent.key):
                return _Mended()
            source = key_source(self._name, self._provider)
            return UsageError(f'provider "{self._name}" refused the key with {answer}; check {source}')
        if meaning == "credit":
            return UsageError(f"{said}; add credit, then run again")
        if meaning == "day":
            return ProviderDown(f"stopped: {said}; the day's quota is spent, so run again tomorrow")
        if meaning == "address":
            at = network.shown_url(self._url)
            return UsageError(f"{said} at {at}; check its base_url and the model's id in models.yaml")
        if meaning == "rejected":
            return self._rejection(Rejected(said, status if status < 500 else 400), detail, call, sent)
        if meaning == "rate":
            self._throttle.refused(sent.ticket)
        if wait and wait > _LONGEST_WAIT:
            return ProviderDown(f"stopped: {said}; run again in {wait:.0f} s")
        return _PassingFault(answer, wait or 0, rate_limited=meaning == "rate")

    def _rejection(self, rejected: Rejected, detail: str, call: _Call, sent: _Try) -> Exception:
        if mended := self._mends.after_refusal(detail, sent.body, call.request):
            call.body = mended
            return _Mended()
        remedy = remedy_for(detail)
        return UsageError(f"{rejected}; {remedy}") if remedy else rejected
