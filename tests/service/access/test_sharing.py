"""Sharing says what it gives, and a global playbook keeps its tenant's runs to itself."""

import pytest

from playbus.api import managing
from playbus.errors import ConflictError, NotAllowedError
from playbus.schemas.playbooks import digest_of
from tests.operations import playbooks, sharing
from tests.service.access.test_access import BY_NAME, OPERATIONS
from tests.support import erring, learn

EVERYONE = {"kind": "tenant", "id": "default"}


def test_other_tenants_see_no_run_ids_or_context_values_in_a_global_playbook(server):
    id = playbooks.create_playbook(server.parts, name="p", scope="global", visibility="shared")["playbook_id"]
    learn(server.parts, erring("ticket-a", "ticket-b", context={"region": "nordics"}))
    rule = {"playbook": id, "id": "refund-00001"}
    reads = {
        name: {**arguments, "playbook": id} for name, (needs, arguments) in OPERATIONS.items() if needs == "viewer"
    }
    reads = {name: reads[name] for name in reads if name.startswith(("playbooks", "versions", "recalling", "lift"))}
    reads |= {"curating.why": rule, "pages.read_page": {"playbook": id, "page": "refund"}}
    reads["pages.read_page at a version"] = reads["pages.read_page"] | {"version": 1}

    def read_by(client):
        found = []
        for name, arguments in reads.items():
            try:
                found.append(client._call(BY_NAME[name.split()[0]], **arguments))
            except NotAllowedError:
                continue
        return str(found)

    foreigner = server.connect(tenant_id="other")
    ours, theirs = read_by(server.connect()), read_by(foreigner)
    assert [(word in ours, word in theirs) for word in ("ticket-a", "nordics")] == [(True, False)] * 2
    assert "the order is locked" in theirs
    snapshot = foreigner._call(managing.SNAPSHOT, playbook=id)
    assert snapshot["digest"] == digest_of(snapshot["strategies"])


def test_the_operator_says_which_tenants_may_create_a_global_playbook(server):
    with pytest.raises(NotAllowedError, match="PLAYBUS_GLOBAL_TENANTS"):
        server.connect(tenant_id="other").create_playbook("support", scope="global", visibility="shared")
    assert server.connect().get_playbook("support") is None
    server.parts.settings = server.parts.settings.model_copy(update={"global_tenants": "acme, other"})
    server.connect(tenant_id="other").create_playbook("support", scope="global", visibility="shared")
    with pytest.raises(NotAllowedError):
        server.connect().create_playbook("billing", scope="global")


def test_share_shows_what_each_subject_can_really_do(cli):
    cli("create", "p")
    cli("share", "p", "group:nobody")
    rows = [
        " ".join(line.split()) for line in cli("share", "p", "user:bob", env={"COLUMNS": "160"}).stdout.splitlines()
    ]
    assert rows[-3:] == [
        "tenant:default by default editor",
        "group:nobody viewer editor, through tenant:default; the group has no members",
        "user:bob viewer editor, through tenant:default",
    ]
    cli("share", "p", "tenant:default", "--as", "viewer")
    cli("group", "leads", "--add", "user:bob")
    assert "owner, through group:leads" in cli("share", "p", "group:leads", "--as", "owner").stdout


def test_revoking_never_widens_access(connect, parts):
    playbooks.create_playbook(parts, name="p", scope="tenant", visibility="shared")
    sharing.grant(parts, "p", **EVERYONE, relation="viewer")
    with pytest.raises(ConflictError, match="would be editor, not viewer"):
        connect().revoke("p", ("tenant", "default"))
    assert connect(user_id="bob").get_playbook("p")["relation"] == "viewer"
    sharing.grant(parts, "p", **EVERYONE, relation="owner")
    assert connect().revoke("p", ("tenant", "default"))
