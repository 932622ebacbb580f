"""Headless Chromium: a `tab` on a server of the test's own, or a `desk` on one that the module's tests share."""

import os
import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.operations import page_writes, playbooks, upsert
from tests.serving import Served
from tests.support import learn, strategies

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    # The headless shell is the same engine without the windows, and opens a tab three times as fast.
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # Chromium's sandbox does not start as root.
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS, chromium_sandbox=os.geteuid() != 0)
        yield browser
        browser.close()


@pytest.fixture
def tab(server, browser):
    complaints = []

    def listen(message):
        # Chromium also logs the status of a page that refuses something.
        if message.type in ("error", "warning") and not any(
            f"status of {n}" in message.text for n in (401, 403, 409, 422)
        ):
            complaints.append(message.text)

    context = browser.new_context(base_url=server.url)
    context.set_default_timeout(60_000)
    tab = context.new_page()
    tab.on("console", listen)
    tab.on("pageerror", complaints.append)
    tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda request: request.url.startswith(server.url) or complaints.append(request.url))
    yield tab
    context.close()
    assert complaints == []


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
def desk(request, shared, browser):
    context = browser.new_context(base_url=shared.url, java_script_enabled=getattr(request, "param", True))
    context.set_default_timeout(60_000)
    desk = Desk(shared, context)
    yield desk
    context.close()
    assert desk.errors == []
