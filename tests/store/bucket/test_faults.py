"""A bucket that fails gets a clear message, counts against no model, and loses nothing that was paid for."""

import shutil

import pytest

from evals_dagster.errors import UsageError
from evals_dagster.store import locations
from evals_dagster.store.bucket import objects
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.locations import checked_url
from evals_dagster.store.run_store import RunStore
from tests.support.buckets import SECRET, as_new_process
from tests.support.model_server import Say


def error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>Scripted.</Message></Error>".encode()


def store_of(project):
    as_new_process()
    return RunStore.at(project.directory / "runs", "exp", "default")


def on_disk(minio, bucket):
    return minio.directory / "data" / bucket.removeprefix("s3://") / "exp/default"


@pytest.mark.system
@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"AWS_ACCESS_KEY_ID": "another-key"}, "refused the key (InvalidAccessKeyId"),
        ({"AWS_SECRET_ACCESS_KEY": f"{SECRET}x"}, "refused the key (SignatureDoesNotMatch"),
        ({"EVALS_STORE": "s3://absent/prefix"}, 'the bucket "absent" does not exist'),
        ({"AWS_CONDITIONAL_PUT": "disabled"}, "lacks conditional writes"),
        ({"EVALS_LEASE_SECONDS": "soon"}, "give a whole number"),
    ],
)
def test_a_wrong_setting_is_named_before_any_call(project, bucket, variables, said):
    failed = project("all", env=variables, code=2)
    assert said in failed.err and SECRET not in failed.text
    assert not project.server.calls


@pytest.mark.system
@pytest.mark.parametrize("status", [200, 501])
def test_a_store_that_ignores_or_lacks_conditions_is_refused(project, proxy, status):
    proxy.after = lambda method, path, answered: status if answered == 412 else answered
    assert "lacks conditional writes" in project("run", code=2).err
    assert not project.server.calls


@pytest.mark.system
@pytest.mark.parametrize(
    ("answer", "code", "said"),
    [
        (error(403, "AccessDenied"), 2, "refused the key"),
        (error(400, "ExpiredToken"), 2, "refused the key"),
        (error(404, "NoSuchBucket"), 2, "does not exist"),
        (error(400, "XMinioAdminBucketQuotaExceeded"), 2, "is full"),
        ((0, b""), 1, "cannot be reached"),
    ],
)
def test_replies_that_the_bucket_would_not_take_are_stored_later(
    project, proxy, monkeypatch, answer, code, said
):
    def fail_from_the_fifth(call):
        if call.number == 4:
            proxy.before = lambda *_: answer
        return Say(call.prompt.split()[-1], delay=0.1)

    monkeypatch.setattr(locations, "_LEASES_IN_AN_OUTAGE", 0.03)
    project.dataset(12)
    project.models(concurrency=3)
    project.server.script = fail_from_the_fifth
    stopped = project("all", code=code).err
    assert said in stopped and "What was paid for is kept in runs/" in stopped
    assert len(project.server.calls) < 12

    proxy.before = lambda *_: None
    as_new_process()
    project("all")
    evidence = Evidence(project.plan(), store_of(project))
    assert [(r.outcome.status, r.execution.tries) for r in evidence.results.values()] == [("pass", 1)] * 12
    charges = [charge for part in evidence.spending.values() for charge in part]
    assert sum(charge.calls for charge in charges) == len(project.server.calls) == 12


@pytest.mark.system
def test_a_key_that_may_only_read_reads(project, proxy):
    project.server.script = lambda call: "4"
    project("all")
    as_new_process()
    proxy.before = lambda method, path: error(403, "AccessDenied") if method == "PUT" else None
    project("gate", "--min-pass-rate", "1")
    project("runs")
    assert "refused the key" in project("run", "--rerun", code=2).err
    assert len(project.server.calls) == 1


@pytest.mark.system
def test_a_missing_entry_is_named_and_not_taken_for_the_end(project, minio, bucket):
    project("run")
    shutil.rmtree(on_disk(minio, bucket) / "log/000000000002")
    as_new_process()
    assert "log/000000000002 is missing or damaged" in project("run", code=2).err


@pytest.mark.system
def test_a_run_that_was_deleted_is_not_remembered(project, minio, bucket):
    project("run")
    shutil.rmtree(on_disk(minio, bucket))
    project("run")
    assert len(project.server.calls) == 2 and store_of(project).cell_ids()


@pytest.mark.parametrize("typed", ["s3://b/p/q", "S3://b/p/q/", "s3://b//p/q//"])
def test_a_url_is_read_as_users_type_it(typed):
    assert checked_url(typed, "it") == "s3://b/p/q"


@pytest.mark.parametrize(
    "typed", ["b/p", "s3:/b", "s3://", "https://b/p", "s3://b/../p", "s3://k:hidden@b/p"]
)
def test_anything_else_is_refused(typed):
    with pytest.raises(UsageError, match="write it as s3://bucket/prefix") as refusal:
        checked_url(typed, "it")
    assert "hidden" not in str(refusal.value)


@pytest.mark.parametrize(
    ("endpoint", "said"), [("http://127.0.0.1:9", "there is no key"), ("host:9", "write it as")]
)
def test_an_endpoint_is_checked_before_any_client_is_made(endpoint, said):
    with pytest.raises(UsageError, match=said):
        objects.s3_endpoint({"AWS_ENDPOINT_URL": endpoint})
