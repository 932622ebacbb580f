"""The console, in Chromium, says what it did, and what to do on an empty screen."""

import os
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from playbus.schemas.base import now
from playbus.service.intake import spans
from tests.operations import review
from tests.server.browser.steps import notice, press, sign_in
from tests.support import fails, ok, run
from tools.processes import environment

SECRET = "DB_PASSWORD=fake123"


TRACED_AGENT = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"}
provider.get_tracer("agent").start_span("execute_tool", attributes=call).end()
"""


@pytest.mark.slow
def test_the_snippets_of_an_empty_playbook_work_as_shown_and_their_runs_appear(desk, tmp_path, monkeypatch):
    for wait in ("_WAIT_IF_WHOLE", "_WAIT_FOR_MORE"):
        monkeypatch.setattr(spans, wait, timedelta())
    tab = desk.open("/runs")
    shown = {name: tab.locator(f"[data-snippet={name}]").inner_text() for name in ("connect", "cli", "sdk", "otlp")}
    token = desk.server.token(agent_id="a-7", role="contributor")
    script = [
        shown["connect"].replace("YOUR_TOKEN", token),
        shown["cli"],
        "python sdk.py",
        shown["otlp"],
        "python traced.py",
    ]
    (tmp_path / "sdk.py").write_text(shown["sdk"])
    (tmp_path / "traced.py").write_text(TRACED_AGENT)
    env = environment({"home": tmp_path / "own"}) | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "no_proxy": "*",
    }
    done = subprocess.run(["bash", "-ec", "\n".join(script)], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expect(tab.locator("#runs")).to_contain_text("3 runs")


def test_an_empty_playbook_tells_how_to_make_a_token_that_only_contributes(desk):
    expect(desk.open("/runs").get_by_role("main")).to_contain_text("token create --agent NAME --role contributor")


def test_a_page_whose_server_is_away_says_so_until_it_is_back(desk):
    tabs = [desk.open("/pipeline"), desk.open("")]
    desk.server.stop()
    try:
        for tab in tabs:
            expect(tab.get_by_role("alert")).to_contain_text("may be out of date")
    finally:
        desk.server.start()
    for tab in tabs:
        expect(tab.get_by_role("alert")).to_have_count(0)


def test_one_search_finds_other_forms_and_synonyms_and_no_nonsense(desk):
    desk.state("Check each payment twice.", "Read the return policies.", "Refunds go to the original card.")
    tab = desk.open()
    for query, found in {
        "payments": ["Check each"],
        "policy": ["Read the"],
        "reimbursement": ["Refunds"],
        "xqzzy": [],
    }.items():
        tab.get_by_role("searchbox").fill(query)
        press(tab, "Search")
        assert [
            text[: len(start)] for text, start in zip(tab.locator(".rule .text").all_inner_texts(), found, strict=False)
        ] == found
    expect(tab.get_by_text("No rule matches")).to_be_visible()


def test_failures_are_all_there_with_a_count_a_search_and_their_arrival(desk):
    ends = ("failure", "timeout", "partial", "success")
    desk.learn([run(end, ok("look"), task=f"Ended in {end}", outcome=end) for end in ends])
    desk.learn([run("x", fails("pay", "Karte ÜBERZOGEN (100%)"), task="Pay", outcome="failure")])
    tab = desk.open("/runs?only=failure")
    expect(tab.locator("#runs")).to_contain_text("4 runs")
    expect(tab.locator("#runs li")).to_contain_text(["arrived"] * 4)
    for query, found in {"überzogen (100%)": ["Pay"], "TIMEOUT ended": ["Ended in timeout"], "error": []}.items():
        tab.get_by_role("searchbox").fill(query)
        press(tab, "Search")
        assert tab.locator("#runs .text").all_inner_texts() == found


def test_a_notice_says_what_else_happened(desk):
    old, pinned, other = desk.state("Ask before refunding.", {"pattern": "Be brief.", "pinned": True}, "Be kind.")
    review.retire(desk.parts, desk.name, old)
    tab = desk.open("/add")
    tab.get_by_label("Rule", exact=True).fill("Ask before refunding.")
    press(tab, "Add the rule")
    expect(notice(tab)).to_contain_text("was retired, and it is now served")

    tab = desk.open(f"/strategies/{pinned}")
    press(tab, "Retire")
    expect(notice(tab)).to_contain_text("removed its pin")
    press(tab, "Restore")
    expect(notice(tab)).to_contain_text("no longer pinned")

    for label, text, said in (
        ("Why", f"See {SECRET}", "secret was replaced"),
        ("Rule", "Be brief.", "merged into that rule"),
    ):
        tab = desk.open(f"/strategies/{other}/edit")
        tab.get_by_label(label, exact=True).fill(text)
        press(tab, "Save")
        expect(notice(tab)).to_contain_text(said)


def test_history_names_the_person_by_one_name_and_counts_days(desk):
    desk.state({"pattern": "Be brief.", "created_at": (now() - timedelta(days=6, hours=1)).isoformat()})
    tab = desk.open("/strategies/general-00001")
    expect(tab.get_by_role("article")).to_contain_text("6 days ago")
    press(tab, "Pin")
    tab.get_by_role("link", name="History").click()
    expect(tab.locator("#versions tbody tr")).to_contain_text(["pin by dana", "update by operator"])

    desk.context.clear_cookies()
    sign_in(tab, desk.server.token(), f"/playbooks/{desk.name}/add")
    tab.get_by_label("Rule", exact=True).fill("Quote prices in euros.")
    press(tab, "Add the rule")
    expect(tab.locator(".who")).to_contain_text("operator")
    expect(tab.get_by_role("article")).to_contain_text("Author: operator")


def test_lift_says_what_agents_must_send(desk):
    expect(desk.open("/lift").get_by_role("main")).to_contain_text(re.compile(r"run\.advice.*run_id"))
