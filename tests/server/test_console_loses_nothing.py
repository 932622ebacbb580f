"""The console, in Chromium, loses no one's work and says what it did. The tests share a server; each has a playbook."""

import json
import os
import re
import subprocess
import sys
import threading
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from playbus.schemas.base import now
from playbus.server.console.views import rules as rule_views
from playbus.service.intake import spans
from tests.operations import dead_letters, page_writes, pages, playbooks, review, upsert
from tests.server.test_console_in_a_browser import browser, press, sign_in  # noqa: F401 (a fixture)
from tests.serving import Served
from tests.support import erring, fails, learn, ok, run, strategies
from tools.processes import environment

SECRET = "DB_PASSWORD=fake123"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Served({"home": tmp_path_factory.mktemp("console") / "home", "judge": "none"}) as served:
        yield served


class Desk:
    """A signed-in person at a playbook of this test's own."""

    def __init__(self, server, context):
        self.server, self.parts, self.name = server, server.parts, f"p{uuid.uuid4().hex[:8]}"
        self.token, self.errors = server.token(user_id="dana", admin=True), []
        playbooks.create_playbook(self.parts, name=self.name, scope="tenant", visibility="shared")
        self.context = context
        context.request.post("/sign-in", form={"token": self.token}, max_redirects=0)

    def open(self, view=""):
        tab = self.context.new_page()
        tab.on("pageerror", self.errors.append)
        tab.goto(view if view.startswith("/pipeline") else f"/playbooks/{self.name}{view}")
        return tab

    def state(self, *rules):
        return upsert.update_playbook(
            self.parts, self.name, strategies=[{"pattern": r} if isinstance(r, str) else r for r in rules]
        )["ids"]

    def write(self, page, content):
        return page_writes.write_page(self.parts, self.name, page=page, content=content)

    def learn(self, records):
        learn(self.parts, [record | {"playbook": self.name} for record in records])

    @property
    def rules(self):
        return strategies(self.parts, self.name)

    @property
    def served(self):
        return [rule.pattern for rule in self.rules if rule.status == "active"]


@pytest.fixture
def desk(request, shared, browser):  # noqa: F811
    context = browser.new_context(base_url=shared.url, java_script_enabled=getattr(request, "param", True))
    context.set_default_timeout(60_000)
    desk = Desk(shared, context)
    yield desk
    context.close()
    assert desk.errors == []


def notice(tab):
    return tab.locator("main > [role=status]")


def go_away_and_back(tab, meanwhile):
    with tab.expect_navigation():
        tab.get_by_role("link", name="History").click()
    meanwhile()
    tab.go_back()


def test_two_tabs_edit_why_a_learned_rule_holds(desk):
    desk.learn(erring(1, 2))
    first, second = (desk.open(f"/strategies/{desk.rules[0].id}/edit") for _ in range(2))
    desk.learn(erring(3))  # evidence is no edit
    for tab, why in ((first, "The bank locks it."), (second, "Audits lock it.")):
        tab.get_by_label("Why").fill(why)
        press(tab, "Save")
    expect(second.get_by_role("alert")).to_contain_text("nothing was saved")
    expect(second.get_by_label("Why")).to_have_value("Audits lock it.")
    expect(second.locator("section")).to_contain_text("The bank locks it.")
    assert desk.rules[0].rationale == "The bank locks it."


def test_a_rule_that_was_typed_before_going_back_overwrites_nothing(desk):
    (id,) = desk.state("Retry once.")
    tab = desk.open(f"/strategies/{id}/edit")
    tab.get_by_label("Rule", exact=True).fill("Retry twice.")
    go_away_and_back(
        tab, lambda: upsert.edit_strategy(desk.parts, desk.name, id, pattern="Never retry.", context="POST")
    )
    expect(tab.get_by_label("Rule", exact=True)).to_have_value("Retry twice.")
    press(tab, "Save")
    expect(tab.locator("section")).to_contain_text("Never retry.")
    assert desk.served == ["Never retry."]

    press(tab, "Save")
    assert (desk.served, desk.rules[0].context) == (["Retry twice."], "POST")
    tab.get_by_role("link", name="Edit").click()
    tab.wait_for_url("**/edit")
    expect(tab.get_by_text("typed earlier")).to_have_count(0)


def test_a_page_that_was_typed_before_going_back_retires_no_rule_of_anothers(desk):
    desk.write("ops", "- One.")
    tab = desk.open("/page/edit?name=ops")
    typed = tab.get_by_label("Markdown").input_value() + "- Mine.\n"
    tab.get_by_label("Markdown").fill(typed)
    go_away_and_back(tab, lambda: desk.write("ops", "- One.\n- Theirs."))
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("nothing was saved")
    expect(tab.get_by_label("Markdown")).to_have_value(typed)
    assert desk.served == ["One.", "Theirs."]


@pytest.mark.parametrize("desk", [True, False], ids=["scripts", "no scripts"], indirect=True)
def test_what_was_typed_outlasts_the_session_and_keeps_its_state(desk):
    (id,) = desk.state("Retry once.")
    tab = desk.open(f"/strategies/{id}/edit")
    tab.get_by_label("Details").fill("Wait first.\n\n- Then retry.")
    desk.context.clear_cookies()
    press(tab, "Save")
    for token in ("mistyped", desk.token):
        tab.get_by_label("Token").fill(token)
        press(tab, "Sign in")
    expect(tab.get_by_role("main")).to_contain_text("Then retry.")
    assert desk.token not in tab.content()
    upsert.edit_strategy(desk.parts, desk.name, id, pattern="Never retry.")
    press(tab, "Send it again")
    expect(tab.get_by_role("alert")).to_contain_text("changed while you were editing")
    press(tab, "Save")
    assert (desk.served, desk.rules[0].body) == (["Never retry."], "Wait first.\n\n- Then retry.")


def test_back_from_the_sign_in_leads_to_what_was_typed(desk):
    tab = desk.open("/add")
    tab.get_by_label("Rule", exact=True).fill("Quote prices in euros.")
    desk.context.clear_cookies()
    press(tab, "Add the rule")
    tab.go_back()
    tab.get_by_label("Token").fill(desk.token)
    press(tab, "Sign in")
    expect(tab.get_by_label("Rule", exact=True)).to_have_value("Quote prices in euros.")


def test_saving_one_settings_form_keeps_the_others_edits(desk):
    tab = desk.open("/settings")
    tab.get_by_label("Description").fill("For the shop")
    tab.get_by_label("Tasks that a rule needs").fill("5")
    tab.get_by_label("New rules wait for approval").check()
    press(tab, "Save")
    expect(tab.get_by_text("typed earlier")).to_have_count(1)
    press(tab, "Save the policies")
    record = desk.parts.playbook(desk.name).record
    assert (record.description, record.policy.min_support, record.policy.review) == ("For the shop", 5, True)
    expect(tab.get_by_text("typed earlier")).to_have_count(0)


def send_twice(tab, button):
    """As a double click does: the first request is carried out, and the browser shows the second's answer."""
    control = tab.get_by_role("button", name=button, exact=True)
    control.evaluate(
        """button => fetch(location.href, {
            method: 'POST', body: new URLSearchParams(new FormData(button.form, button)), redirect: 'manual'
        })"""
    )
    with tab.expect_navigation() as second:
        control.click()
    # The first's notice would show on a refusal too.
    assert second.value.status == 200, tab.get_by_role("main").inner_text()


def test_a_form_that_is_sent_twice_is_carried_out_once(desk):
    (id,) = desk.state("Retry once.")
    tab = desk.open(f"/strategies/{id}/edit")
    tab.get_by_label("Rule", exact=True).fill("Retry twice.")
    send_twice(tab, "Save")
    expect(notice(tab)).to_have_text("Saved.")
    assert desk.parts.playbook(desk.name).version == 2


def test_a_page_that_is_saved_twice_is_said_to_be_saved(desk):
    desk.write("ops", "- One.")
    tab = desk.open("/page/edit?name=ops")
    tab.get_by_label("Markdown").fill(tab.get_by_label("Markdown").input_value() + "- Two.\n")
    send_twice(tab, "Save")
    expect(notice(tab)).to_have_text("Saved: 1 added.")
    assert (desk.served, desk.parts.playbook(desk.name).version) == (["One.", "Two."], 2)


def test_a_slow_form_says_so_and_its_repeat_waits_for_it(desk, monkeypatch):
    entered, loaded, told = [], threading.Event(), rule_views.told
    monkeypatch.setattr(rule_views, "told", lambda *said: entered.append(1) or (loaded.wait(60) and told(*said)))
    tab = desk.open("/add")
    tab.get_by_label("Rule", exact=True).fill("Quote prices in euros.")
    # While a page waits for the next, the test cannot look at it, so its script does the looking and the second click.
    shown = tab.get_by_role("button", name="Add the rule").evaluate(
        """button => new Promise((resolve) => {
            new MutationObserver(() => (button.click(), resolve(document.querySelector('.working').textContent)))
                .observe(document.body, {childList: true});
            button.click();
        })"""
    )
    loaded.set()
    assert "loading a model" in shown
    expect(notice(tab)).to_have_text("Added general-00001.")
    assert entered == [1]


def test_a_dead_letter_is_laid_out_and_replayed_once(desk):
    desk.learn([run("broken", task="")])
    (letter,) = dead_letters.list_letters(desk.parts)
    tab = desk.open(f"/pipeline/letters/{letter['id']}")
    record = tab.get_by_label("Record").input_value()
    assert '\n  "task": ""' in record
    tab.get_by_label("Record").fill(json.dumps(json.loads(record) | {"task": "Mended"}))
    send_twice(tab, "Replay")
    expect(notice(tab)).to_contain_text("Replayed")


def test_each_version_of_a_page_reads_as_it_was_written(desk):
    tab = desk.open("/page/edit")
    tab.get_by_label("Name").fill("ops")
    table, code = "## Limits\n\n| a |\n|---|\n| 10 |", "## Commands\n\n```sh\nmake\n```"
    tab.get_by_label("Markdown").fill(f"- Drain.\n- Stop.\n- Start.\n\n{table}\n\n{code}\n\n## Notes")
    press(tab, "Save")
    article = tab.get_by_role("article")
    expect(article.get_by_role("heading")).to_have_text(["ops", "Limits", "Commands", "Notes"])
    assert [article.inner_text().count(heading) for heading in ("Limits", "Commands")] == [1, 1]
    assert "Notes" not in desk.served

    desk.write("ops", "- Stop.\n- Start.")
    tab.get_by_role("link", name="Edit the page").click()
    tab.get_by_label("Markdown").fill("- Start.\n- Stop.")
    press(tab, "Save")
    expect(notice(tab)).to_have_text("Saved its new order and headings.")
    for version, steps in {1: ["Drain", "Stop", "Start"], 2: ["Stop", "Start"], 3: ["Start", "Stop"]}.items():
        tab.get_by_role("link", name=f"v{version}", exact=True).click()
        tab.wait_for_url(f"**version={version}")
        expect(article.get_by_role("listitem")).to_contain_text(steps)


def test_a_deleted_page_has_its_whole_history(desk):
    for number in range(11):
        desk.write("ops", f"- Wait {number} minutes.")
    page_writes.delete_page(desk.parts, desk.name, page="ops")
    tab = desk.open("/pages")
    tab.get_by_role("link", name="ops").click()
    expect(tab.get_by_text("This page has been deleted")).to_be_visible()
    tab.get_by_role("link", name="Next").click()
    tab.get_by_role("link", name="v1", exact=True).click()
    expect(tab.get_by_role("article")).to_contain_text("Wait 0 minutes.")


def test_a_refused_name_of_a_page_can_be_changed(desk):
    desk.write("ops", "- Theirs.")
    tab = desk.open("/page/edit")
    tab.get_by_label("Markdown").fill("- Mine.")
    for name in ("ops", "ops-2"):
        tab.get_by_label("Name").fill(name)
        press(tab, "Save")
    assert [page["page"] for page in pages.list_pages(desk.parts, desk.name)] == ["ops", "ops-2"]
    assert sorted(desk.served) == ["Mine.", "Theirs."]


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
