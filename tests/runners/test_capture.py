import pytest

from evals_dagster.redaction import MASK, remember
from evals_dagster.spec.file_reader import read_tree
from evals_dagster.spec.files import File, Tree
from tests.support.containers import FIXTURE, Agent, replayed

PNG = b"\x89PNG\r\n\x1a\n\x00\x00\xff"


@pytest.fixture
def work(engine, server):
    def attempt(script, fixture=FIXTURE, **request):
        return Agent(engine, server, runner="command", command=script).attempt(fixture=fixture, **request)

    return attempt


def test_every_kind_of_change_replays_committed_or_not(work, tmp_path):
    fixture = FIXTURE | Tree.of({"was-a-file": b"x", "was-a-directory/x": b"x", "crlf.txt": b"a\r\nb\r\n"})
    script = r"""
        set -e
        sed -i 's/-/+/' calc.py; git rm -q old.txt; git commit -qam fix
        printf '\211PNG\r\n\032\n\0\0\377' >logo.png; printf 'a\r\nc\r\n' >crlf.txt
        rm -r was-a-file was-a-directory; mkdir was-a-file; : >was-a-file/empty; printf x >was-a-directory
        printf x >'a "b" é
c'; chmod +x calc.py; ln -s calc.py link; mkfifo pipe
        git init -q nested; printf x >nested/x; chmod 0 nested/x nested
    """
    reply = work(script, fixture)
    assert reply.status == "completed"
    assert replayed(fixture, reply.patch, tmp_path) == {
        "calc.py": File(b"def add(a, b):\n    return a + b\n", executable=True),
        "logo.png": File(PNG),
        "crlf.txt": File(b"a\r\nc\r\n"),
        "was-a-file/empty": File(b""),
        "was-a-directory": File(b"x"),
        'a "b" é\nc': File(b"x"),
        "link": File(b"calc.py", symlink=True),
        "nested/x": File(b"x"),
    }


def test_the_fixture_is_one_clean_commit_and_nothing_else(work):
    reply = work(
        "git log --all --oneline | wc -l; git status --porcelain; git fsck --unreachable; ls -A . .."
    )
    assert reply.text.split() == ["1", ".:", ".git", "calc.py", "old.txt", "..:", "repo"]
    assert reply.patch == b""


def test_nothing_of_the_agents_is_run_or_followed_on_the_host(work, tmp_path):
    secret, proof = tmp_path / "secret", tmp_path / "ran"
    secret.write_text("host only")
    script = f"""
        for key in core.fsmonitor diff.external filter.x.clean diff.x.textconv; do git config $key 'touch {proof}'; done
        mkdir .git/hooks; printf '#!/bin/sh\ntouch {proof}' >.git/hooks/post-index-change; chmod +x .git/hooks/*
        echo '* filter=x diff=x' >.gitattributes; echo '*' >.gitignore
        ln -s {secret} stolen; ln -s {tmp_path} directory; ln -sf {secret} old.txt
    """
    reply = work(script, keep_workspace=tmp_path / "kept")
    kept = read_tree(tmp_path / "kept").files
    assert not proof.exists()
    assert b"host only" not in reply.patch
    assert kept["stolen"] == File(bytes(secret))
    assert (
        replayed(FIXTURE, reply.patch, tmp_path / "replay").keys()
        == kept.keys()
        >= {"directory", ".gitignore"}
    )


def test_caches_and_what_the_fixture_ignores_are_left_out(work, tmp_path):
    fixture = Tree.of({"a/.gitignore": b"build/\n*.log\n", "a/tracked.log": b"1\n"})
    script = "mkdir a/build __pycache__; truncate -s 1G a/build/x; touch __pycache__/x a/x.log x.log"
    reply = work(f"{script}; echo 2 >a/tracked.log", fixture)
    files = replayed(fixture, reply.patch, tmp_path)
    assert (files.keys() - fixture.files.keys(), files["a/tracked.log"].data) == ({"x.log"}, b"2\n")


def test_a_patch_includes_the_one_it_built_on(work, tmp_path):
    first = work(r"rm old.txt; printf '\0' >one; echo 1 >calc.py")
    second = work("test ! -e old.txt && cp one two && echo 2 >>calc.py", base_patch=first.patch)
    expected = Tree.of({"calc.py": b"1\n2\n", "one": b"\0", "two": b"\0"})
    assert replayed(FIXTURE, second.patch, tmp_path) == expected.files


def test_an_agent_that_times_out_is_dead_before_its_patch_is_taken(work, tmp_path):
    # While the writer lives, it keeps `b` level with `a` or one behind. A live capture would see `b` ahead.
    writer = "while :; do echo >>a; echo >>b; done"
    reply = work(f"setsid sh -c \"trap '' TERM HUP; {writer}\" & sleep 600", timeout_seconds=1)
    files = replayed(FIXTURE, reply.patch, tmp_path)
    assert reply.status == "timeout"
    assert len(files["a"].data) - len(files["b"].data) in (0, 1)


@pytest.mark.parametrize(
    "script",
    [
        "truncate -s 1T sparse",
        "head -c 18000000 /dev/zero | tr '\\0' x >long",
        "cd ..; rm -r repo",
        "touch GIT~1",
    ],
)
def test_changes_that_cannot_be_captured_fail_that_agent(work, script):
    reply = work(script)
    assert (reply.status, reply.patch) == ("error", None)
    assert "cannot be captured" in reply.error


def test_a_kept_workspace_holds_no_secret(work, tmp_path):
    remember(["made-up-secret-8Hq2"])
    work("echo made-up-secret-8Hq2 >notes.txt", keep_workspace=tmp_path / "kept")
    assert (tmp_path / "kept/notes.txt").read_text() == f"{MASK}\n"
