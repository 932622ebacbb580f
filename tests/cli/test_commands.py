import json
import re
import subprocess
import sys

import pytest

from playbus.cli import output
from tests.operations import update_playbook
from tests.support import erring, fails, learn, ok, run, write_lines
from tools.processes import environment, wait_for
from tools.servers import free_port


@pytest.fixture
def two_versions(parts):
    learn(parts, erring(1, 2))
    learn(parts, [run(3, fails("refund", "the order is locked", n=9), ok("refund", n=1)), *erring(4, tool="ship")])


def test_learn_shows_rules_candidates_and_unexplained_failures(cli, tmp_path):
    file = write_lines(tmp_path / "runs.jsonl", [*erring(1, 2), *erring(3, tool="ship"), run(4, outcome="failure")])
    text = cli("learn", file, "--playbook", "shop").stdout
    assert text.index("New rules (1)") < text.index("`refund`") < text.index("Candidates") < text.index("`ship`")
    assert "Failures it could not explain: 1 of 1." in text
    (unexplained,) = cli.json("runs", "--unexplained")
    assert (unexplained["id"], unexplained["note"].startswith("It failed, but no tool failed")) == ("4", True)
    assert "refund-00001" in cli("runs", "1").stdout


def test_how_runs_fail_is_never_listed_as_what_works(cli, parts):
    outcome = {"status": "failure", "expected": [{"tool": "refund", "arguments": {"amount": 987}}]}
    learn(parts, [run(n, ok("refund", amount=10), outcome=outcome) for n in (1, 2)])
    assert "Runs fail by" not in cli("get", "p").stdout

    # Release 0.1.0 served such rules, and they stay until the playbook is refined.
    update_playbook(parts, "p", strategies=[{"pattern": "Runs fail by leaving out `notify`.", "category": "helpful"}])
    above, _ = cli("get", "p").stdout.split("Runs fail by leaving out")
    assert re.findall(r"What .*\w", above) == ["What to do"]


def test_broken_records_are_named_and_the_rest_are_learned(cli, tmp_path):
    file = write_lines(tmp_path / "runs.jsonl", [erring(1)[0], "{oops", run(9, outcome="great"), erring(2)[0]])
    done = cli("learn", file, "--json", status=1)
    assert {key: json.loads(done.stdout)[key] for key in ("read", "new", "rejected", "version")} == {
        "read": 4, "new": 2, "rejected": 2, "version": 1
    }  # fmt: skip
    assert f"{file}:2: not valid JSON" in done.stderr
    assert f"{file}:3: field outcome.status" in done.stderr
    assert cli.json("status")["dead_letters"] == 2


def test_emit_leaves_the_work_to_a_worker(cli, children):
    assert cli.json("emit", "-", stdin="\n".join(map(json.dumps, erring(1, 2))))["read"] == 2
    assert cli.json("status")["pending"] == 2
    children.start("worker", "all")
    wait_for(lambda: cli.json("status")["pending"] == 0)
    assert [(p["name"], p["strategy_count"], p["run_count"]) for p in cli.json("list")] == [("p", 1, 2)]


@pytest.mark.usefixtures("two_versions")
def test_a_playbook_is_read_compared_and_rolled_back(cli, tmp_path):
    assert [len(found) for found in cli.json("get", "p")["strategies"].values()] == [1, 0, 0]
    assert [version["version"] for version in cli.json("history", "p")] == [2, 1]
    assert [line[:16] for line in cli("diff", "p", "1", "2").stdout.splitlines()] == [
        "+ ship-00002 (ca", "- refund-00001 (", "+ refund-00001 ("
    ]  # fmt: skip
    assert "lower `n`" in cli("render", "p", "--budget", "200").stdout
    cli("promote", "p")
    cli("rollback", "p", "1")
    assert "lower `n`" not in cli("render", "p").stdout
    cli("export", "p", "--format", "json", "--version", "stable", "--output", tmp_path / "out.json")
    exported = json.loads((tmp_path / "out.json").read_text())
    assert (exported["version"], [s["status"] for s in exported["strategies"]]) == (2, ["active", "candidate"])
    assert cli.json("policy", "p", "--set", "min_support=3")["min_support"] == 3
    cli("delete", "p")
    assert cli.json("list") == []


@pytest.mark.usefixtures("two_versions")
@pytest.mark.parametrize(
    ("command", "settings", "cause"),
    [
        ("learn absent.jsonl", {}, "absent.jsonl: no such file"),
        ("get nobody", {}, "no playbook named 'nobody'"),
        ("diff p 1 9", {}, "has no version 9; its latest is 2"),
        ("rollback p 99999999999", {}, "has no version 99999999999"),
        ("policy p --set min_support=0", {}, "policy min_support: Input should be greater"),
        ("policy p --set colour=red", {}, "no policy is named 'colour'"),
        ("export p --format pdf", {}, "no playbook format 'pdf'"),
        ("export p --output /dev/null/x", {}, "cannot write"),
        ("review p --approve x-1", {}, "no strategy x-1"),
        ("runs zzz", {}, "no run with the id"),
        ("list", {"batch_size": "many"}, "PLAYBUS_BATCH_SIZE"),
        ("list", {"database_url": "mysql://u:hunter22@h/d"}, "PLAYBUS_DATABASE_URL"),
        ("list", {"database_url": f"postgres://u:hunter22@127.0.0.1:{free_port()}/d"}, "cannot use the ledger"),
        ("list", {"home": __file__}, "PLAYBUS_HOME"),
    ],
    ids=range(14),
)
def test_a_failure_is_one_line_that_names_its_cause(cli, command, settings, cause):
    line = cli.error(*command.split(), **settings)
    assert cause in line
    assert "hunter22" not in line


@pytest.mark.usefixtures("two_versions")
def test_a_model_that_cannot_be_downloaded_gets_one_line(cli_process, tmp_path):
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    assert "cannot load the model Xenova/all-MiniLM-L6-v2" in cli_process.error("search", "p", "x", env=offline)


def test_stored_text_is_printed_as_text(cli, parts):
    learn(
        parts, erring(1, 2, error="[bold]loud[/red] \x1b[2Jgone :smile:", task="[/x]\x1b]0;title\x07", playbook="[/b]")
    )
    for command in (["review", "[/b]"], ["runs", "1"]):
        assert "[bold]loud[/red] gone :smile:" in cli(*command).stdout
    for command in (["runs"], ["list"], ["runs", "1"]):
        text = cli(*command).stdout
        assert ("[/b]" in text, "\x1b" in text) == (True, False)


@pytest.mark.usefixtures("two_versions")
def test_reading_loads_no_heavy_library(config):
    code = (
        "import sys; from playbus.cli import app\n"
        "for command in ('status', 'list', 'get p', 'render p --budget 99', 'history p', 'export p', 'runs'):\n"
        "    app(command.split(), standalone_mode=False)\n"
        "print({'torch', 'faust', 'aiokafka', 'alembic', 'qdrant_client', 'qdrant_edge'} & sys.modules.keys())"
    )
    printed = subprocess.run([sys.executable, "-c", code], env=environment(config), capture_output=True, text=True)
    assert printed.stdout.splitlines()[-1] == "set()"


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_demos_second_wave_meets_only_outages(cli, config, seed):
    result = cli.json("demo", "--seed", seed, kafka="127.0.0.1:1")
    first, second = result["first_wave"], result["second_wave"]
    assert first["errors"] - first["outage_errors"] > 40
    assert second["errors"] == second["outage_errors"]
    assert not config["home"].exists()


def test_progress_that_has_just_begun_still_shows_its_count(monkeypatch, capsys):
    monkeypatch.setattr(output, "_PROGRESS_SECONDS", 0)
    with output.progress() as report:
        report("Learning", 0, 200)
    assert "Learning: 0 of 200" in capsys.readouterr().err
