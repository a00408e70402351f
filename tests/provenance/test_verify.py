import json
import shutil
import subprocess
import sys
import tarfile
import zlib

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from google.protobuf import json_format
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from evals_dagster import limits
from evals_dagster.execution.scoring import output_digest
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.task import Answer
from tests.support.bundles import RUN, Bundles, edited_json, raw_archive
from tests.support.model_server import ModelServer
from tests.support.project import REPOSITORY, Project

RIGHT, WRONG = "sum-p-alpha-off-default-r1", "sum-p-beta-off-default-r1"
VERDICT = f"judgments/j/{RIGHT}--vs--{WRONG}.json"
PASS = {"status": "pass", "failure_class": "none", "scores": {"check": {"value": 1}}, "visible_pass": True}


def script(call):
    if call.model == "arbiter":
        return '{"metrics": {"fidelity": "A"}, "overall": "A", "rationale": "It came first."}'
    return "4" if call.model == "alpha" else "5"


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    """One locked and judged run, bundled into signed/ and unsigned/."""
    server = ModelServer(script)
    project = Project(tmp_path_factory.mktemp("honest"), server)
    project.experiment({"repetitions": 2}, judged=True)
    project.evals("keygen", "ours")
    project.evals("keygen", "theirs")
    project("lock")
    project("all", "--sign", "ours")
    server.stop()
    shutil.copytree(project.run_directory() / "bundles", project.directory / "signed")
    project("bundle")
    shutil.copytree(project.run_directory() / "bundles", project.directory / "unsigned")
    return project


@pytest.fixture
def unsigned(honest, tmp_path):
    return Bundles(shutil.copytree(honest.directory / "unsigned", tmp_path / "unsigned"))


@pytest.fixture
def signed(honest, tmp_path):
    return Bundles(shutil.copytree(honest.directory / "signed", tmp_path / "signed"))


@pytest.fixture
def refusal(honest):
    return lambda bundles, *options: honest.evals("verify", bundles.directory, *options, code=1).err


def forge_a_pass(result, files, *, grade=False, output=False, transcript=False):
    result["outcome"] = PASS
    if grade:
        files["evaluator.json"] = b'{"check": {"passed": true, "score": 1}}'
    if output:
        files["output.md"], result["output_digest"] = b"4", output_digest(Answer("4"))
    if transcript:
        files["transcript.jsonl"] = files["transcript.jsonl"].replace(b'"text":"5"', b'"text":"4"')


def test_says_what_it_proved_and_what_it_cannot(honest):
    said = honest.evals("verify", "signed", "--key", "ours.pub").out
    for words in ("signed the manifest", "4 of the experiment's 4 cells", "byte for byte", "names the lock"):
        assert any(line.startswith("proved:") and words in line for line in said.splitlines()), words
    assert "not proved: that the named model wrote the outputs" in said
    assert "the tasks are fair" in said


def test_without_a_key_says_that_the_signer_is_unchecked(honest):
    assert "not proved: who the signer is" in honest.evals("verify", "signed").out


def test_unsigned_bundles_say_that_they_are_unattested(honest, unsigned):
    assert "unattested" in honest.evals("verify", "unsigned").out
    assert json.loads(unsigned.contents()["manifest.json"])["attestation"] == "unattested"
    assert "manifest.dsse.json" not in unsigned.contents()


@pytest.mark.system
def test_needs_no_project_and_imports_no_dagster(signed, tmp_path):
    code = (
        "import sys; from evals_dagster.cli import main; main(['verify', 'signed'], standalone_mode=False);"
        "assert not {'dagster', 'docker', 'aiohttp'} & sys.modules.keys()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env={"PYTHONPATH": str(REPOSITORY)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout[:13]) == (0, "verified: exp"), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["signed"]


def test_in_totos_own_libraries_verify_the_envelope(honest, signed):
    def key(name):
        public = load_pem_public_key((honest.directory / name).read_bytes())
        return SSlibKey.from_crypto(public, keyid=envelope_fields["signatures"][0]["keyid"])

    envelope_fields = json.loads(signed.contents()["manifest.dsse.json"])
    envelope = Envelope.from_dict(json.loads(signed.contents()["manifest.dsse.json"]))
    assert envelope.verify([key("ours.pub")], threshold=1)
    with pytest.raises(VerificationError):
        envelope.verify([key("theirs.pub")], threshold=1)
    assert envelope.payload_type == "application/vnd.in-toto+json"
    statement = Statement.copy_from_pb(json_format.Parse(envelope.payload, statement_pb2.Statement()))
    statement.validate()
    assert statement.pb.predicate_type == "urn:evals-dagster:run:v1"
    assert f"sha256:{statement.pb.subject[0].digest['sha256']}" == digest_bytes(
        signed.contents()["manifest.json"]
    )


@pytest.mark.parametrize("name", [f"{WRONG}.tar.gz", RUN, "manifest.dsse.json"])
def test_a_flipped_byte_is_named(signed, refusal, name):
    original = signed.contents()[name]
    for at in range(0, len(original), len(original) // 9):
        (signed.directory / name).write_bytes(original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :])
        assert name in refusal(signed)


def test_a_flipped_byte_in_an_unsigned_manifest_fails(unsigned, refusal):
    original = unsigned.contents()["manifest.json"]
    for at in range(0, len(original), 7):
        flipped = original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :]
        (unsigned.directory / "manifest.json").write_bytes(flipped)
        assert "verification failed" in refusal(unsigned)


def test_a_removed_cell_is_named_however_well_it_is_hidden(unsigned, refusal):
    (unsigned.directory / f"{WRONG}.tar.gz").unlink()
    assert f"the cell {WRONG} was removed" in refusal(unsigned)
    with unsigned.manifest() as manifest:
        del manifest["bundles"][f"{WRONG}.tar.gz"]
    assert f"the cell {WRONG} was removed" in refusal(unsigned)
    with unsigned.manifest() as manifest:
        manifest["missing"] = [WRONG]
    assert f"{VERDICT} does not fit its schema, or is not of these cells" in refusal(unsigned)


def test_an_added_cell_is_named(unsigned, refusal):
    extra, archive = "sum-p-alpha-off-default-r3", unsigned.contents()[f"{RIGHT}.tar.gz"]
    (unsigned.directory / f"{extra}.tar.gz").write_bytes(archive)
    assert f"the cell {extra} was added" in refusal(unsigned)
    unsigned.put(f"{extra}.tar.gz", archive)
    assert f"the cell {extra} was added" in refusal(unsigned)


def test_a_passing_cell_cannot_stand_in_for_a_failing_one(unsigned, refusal):
    unsigned.put(f"{WRONG}.tar.gz", unsigned.contents()[f"{RIGHT}.tar.gz"])
    assert f"the cell {WRONG}: its spec_hash is foreign" in refusal(unsigned)


@pytest.mark.parametrize(
    ("depth", "message"),
    [
        ({}, "the score was edited: its result does not follow from its evaluator.json"),
        ({"grade": True}, "the score was edited: its task's scorers give fail"),
        ({"grade": True, "output": True}, "is not what its transcript records"),
    ],
)
def test_an_edited_score_with_recomputed_digests_is_named(unsigned, refusal, depth, message):
    with unsigned.cell(WRONG) as (result, files):
        forge_a_pass(result, files, **depth)
    said = refusal(unsigned)
    assert message in said
    assert WRONG in said


def test_a_forgery_that_agrees_with_itself_is_caught_by_the_signature_alone(honest, signed, refusal):
    with signed.run() as files:
        del files[VERDICT]
    with signed.cell(WRONG) as (result, files):
        forge_a_pass(result, files, grade=True, output=True, transcript=True)
    assert "changed after signing" in refusal(signed)
    (signed.directory / "manifest.dsse.json").unlink()
    assert "manifest.dsse.json is missing" in refusal(signed)
    with signed.manifest() as manifest:
        manifest |= {"attestation": "unattested", "signer": None}
    assert "unattested" in refusal(signed, "--key", "ours.pub")
    assert "anyone could have rewritten them" in honest.evals("verify", signed.directory).out


@pytest.mark.parametrize("agent_status", ["completed", "not_run"])
def test_a_failure_cannot_be_passed_off_as_invalid(unsigned, refusal, agent_status):
    with unsigned.cell(WRONG) as (result, files):
        result["outcome"] = {"status": "invalid", "failure_class": "infrastructure"}
        result["execution"] |= {"infrastructure_error": "HTTP 500", "agent_status": agent_status}
        del files["evaluator.json"]
    assert WRONG in refusal(unsigned)


def test_edited_tokens_are_named(unsigned, refusal):
    with unsigned.cell(RIGHT) as (result, _):
        result["execution"]["session"]["usage"]["total_tokens"] = 1
    assert "the tokens, calls or attempts in its result are not those in its transcript" in refusal(unsigned)


def test_an_edited_verdict_is_named(unsigned, refusal):
    with unsigned.run() as files, edited_json(files, VERDICT) as verdict:
        verdict["overall_preference"] = "right"
    unsigned.reduce_again()
    assert "does not follow from the judge's replies" in refusal(unsigned)


def test_an_edited_task_is_named(unsigned, refusal):
    with unsigned.run() as files, edited_json(files, "plan.json") as plan:
        plan["tasks"][0]["check"]["settings"]["expected"] = "5"
    assert 'claims to be preregistered, but since its lock:\n  the task "sum" has changed' in refusal(
        unsigned
    )


def test_a_claim_to_be_preregistered_needs_its_lock(unsigned, refusal):
    with unsigned.run() as files:
        del files[next(name for name in files if name.startswith("locks/"))]
    assert "claims to be preregistered, but its lock is not in the bundles" in refusal(unsigned)


def claim_release(bundles, version):
    with bundles.run() as files, edited_json(files, "plan.json") as plan:
        plan["harness_version"] = version
    with bundles.manifest() as manifest:
        manifest["harness_version"] = version


@pytest.mark.parametrize("page", ["report.md", "report.html"])
@pytest.mark.parametrize("release", [None, "0.0.1", "999.0.0", "other"])
@pytest.mark.system
def test_an_edited_report_is_named_whatever_release_it_claims(unsigned, refusal, page, release):
    with unsigned.run() as files:
        files[page] += b"beta is better"
    if release:
        claim_release(unsigned, release)
    assert "the report was edited" in refusal(unsigned)


@pytest.mark.parametrize("options", [(), ("--figures-only",)])
def test_an_edited_figure_is_named(unsigned, refusal, options):
    with unsigned.run() as files, edited_json(files, "results.json") as results:
        results["variants"][1]["pass_rate"] = 0.5
    assert "variants[1].pass_rate is 0.5, but the records give 0.0" in refusal(unsigned, *options)


def test_of_another_builds_report_the_figures_are_compared_and_the_pages_drawn_again(
    honest, unsigned, refusal, tmp_path
):
    with unsigned.run() as files, edited_json(files, "results.json") as results:
        files["report.md"] = b"# As another build worded it"
        results["answer"] = "Likewise."
        results["suspects"] = [{"task": "made-up", "why": "Likewise."}]
        results["variants"][0]["ci"][0] += 1e-6
        del results["variants"][0]["mean_seconds"]
    assert "the report was edited" in refusal(unsigned)
    with unsigned.run() as files:
        files["build.txt"] = b"sha256:" + b"0" * 64
    said = honest.evals("verify", unsigned.directory, "--report", tmp_path / "drawn").out
    assert "not proved: that report.md, report.html" in said and "byte for byte" not in said
    assert "`cause`, `causes`, `suspects` and `without_suspects` are unedited" in said
    assert (tmp_path / "drawn/report.md").read_bytes() == (
        honest.directory / "runs/exp/default/report.md"
    ).read_bytes()
    with unsigned.run() as files, edited_json(files, "results.json") as results:
        results["variants"][0]["ci"][0] += 0.01
    assert "variants[0].ci[0]" in refusal(unsigned)


def test_a_page_that_another_build_draws_alike_is_proved(honest, unsigned):
    with unsigned.run() as files:
        del files["build.txt"]
    assert "report.md and report.html byte for byte" in honest.evals("verify", unsigned.directory).out


def test_a_figure_that_a_later_release_adds_asks_for_an_upgrade(unsigned, refusal):
    with unsigned.run() as files, edited_json(files, "results.json") as results:
        results["a_later_figure"] = 1
    claim_release(unsigned, "999.0.0")
    assert "needs evals 999.0.0" in refusal(unsigned)


def test_a_report_beside_the_bundles_is_not_vouched_for(honest, unsigned):
    (unsigned.directory.parent / "report.md").write_text("beta is better")
    assert "NOT the copy that was verified: report.md" in honest.evals("verify", unsigned.directory).out


def test_a_wrong_key_is_named(honest, signed, refusal):
    assert "wrong key" in refusal(signed, "--key", "theirs.pub")
    theirs = load_pem_public_key((honest.directory / "theirs.pub").read_bytes()).public_bytes_raw().hex()
    with signed.manifest() as manifest:
        manifest["signer"] = theirs
    assert "the signature is not valid" in refusal(signed, "--key", "theirs.pub")


@pytest.mark.parametrize("archive", [RUN, f"{RIGHT}.tar.gz"])
@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("../escaped", {})], "'../escaped' escapes"),
        ([("/nowhere/escaped", {})], "escapes"),
        ([("a", {}), ("a/b", {})], "escapes through another file"),
        ([("link", {"type": tarfile.SYMTYPE, "linkname": ".."})], "is a link"),
        ([("a", {}), ("a", {})], "twice"),
    ],
)
def test_a_path_that_escapes_is_named(unsigned, refusal, archive, members, message):
    unsigned.put(archive, raw_archive(*members))
    assert message in refusal(unsigned)


def test_a_path_that_escapes_from_the_manifest_or_a_task_is_named(unsigned, refusal):
    with unsigned.run() as files, edited_json(files, "plan.json") as plan:
        plan["trees"]["added"] = {"../escaped": {"content": "plan.json"}}
    assert "plan.json: the path '../escaped' escapes" in refusal(unsigned)
    with unsigned.manifest() as manifest:
        manifest["bundles"]["../elsewhere.tar.gz"] = digest_bytes(b"")
    assert "'../elsewhere.tar.gz' escapes" in refusal(unsigned)


@pytest.mark.system
def test_an_archive_that_expands_past_the_limit_is_named(unsigned, refusal):
    stream = zlib.compressobj(1, wbits=31)
    zeros = [stream.compress(bytes(limits.MIB)) for _ in range(limits.CELL_BUNDLE_BYTES // limits.MIB + 1)]
    unsigned.put(f"{RIGHT}.tar.gz", b"".join([*zeros, stream.flush()]))
    assert f"{RIGHT}.tar.gz expands past the limit of 256 MiB" in refusal(unsigned)


def test_a_record_that_breaks_its_schema_is_named(unsigned, refusal):
    with unsigned.run() as files, edited_json(files, "plan.json") as plan:
        plan["tasks"] = 7
    assert "plan.json does not fit its schema (tasks:" in refusal(unsigned)


def test_bad_arguments_are_usage_errors(honest):
    assert "holds no bundles" in honest.evals("verify", "tasks", code=2).err
    assert "not an Ed25519 public key" in honest.evals("verify", "signed", "--key", "ours", code=2).err
    assert "stranger's code" in honest.evals("verify", "signed", "--regrade", "--sandbox", "host", code=2).err
    assert "not an unencrypted Ed25519 private key" in honest("bundle", "--sign", "ours.pub", code=2).err


def test_keygen_keeps_the_private_key_private_and_overwrites_none(honest):
    key = honest.directory / "ours"
    before = key.read_bytes()
    assert "exists" in honest.evals("keygen", "ours", code=2).err
    assert (key.read_bytes(), key.stat().st_mode & 0o077) == (before, 0)
