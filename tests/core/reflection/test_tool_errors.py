"""What the rules make of tool errors and of the retries that follow them."""

import pytest

from tests.support import fails, lessons_of, ok, rules_from, run, says


@pytest.mark.parametrize(
    ("before", "after", "remedy"),
    [
        ({"id": "W1"}, {"id": "#W1"}, "write `id` with a leading `#`"),
        ({"id": "ord-17"}, {"id": "17"}, "write `id` without a leading `ord-`"),
        ({"id": "ab12"}, {"id": "AB12"}, "write `id` in upper case"),
        ({"day": "3/4/2030"}, {"day": "2030-04-03"}, "write `day` as YYYY-MM-DD"),
        ({"count": "5"}, {"count": 5}, "write `count` as a number, not a string"),
        ({"total": 12.5}, {"total": 1250}, "write `total` in hundredths"),
        ({"q": "a"}, {"q": "a", "currency": "EUR"}, "pass `currency`"),
        ({"q": "a", "sort": "up"}, {"q": "a"}, "leave out `sort`"),
        ({"qty": 2}, {"quantity": 2}, "pass `quantity`, not `qty`"),
        ({"q": "a", "limit": 500}, {"q": "a", "limit": 50}, "lower `limit`"),
        ({"filter": {"day": "3 May"}}, {"filter": {"day": "2030-05-03"}}, "write `day` in `filter` as YYYY-MM-DD"),
        ({"items": [1, 2, 3]}, {"items": [1]}, "send fewer entries in `items`"),
        ({"pay": "voucher_11"}, {"pay": "gift_card_22"}, "use `gift_card_*` as `pay` instead of `voucher_*`"),
    ],
)
def test_a_retry_that_worked_gives_the_remedy(before, after, remedy):
    (lesson,) = lessons_of(fails("place", "request refused", **before), ok("place", **after))
    assert "`place`" in lesson
    assert '"request refused"' in lesson
    assert remedy in lesson


def test_a_value_is_traced_to_the_tool_that_supplied_it():
    (lesson,) = lessons_of(
        fails("pay", "card not found", order_id="W1", card="card_1111"),
        ok("think"),
        ok("get_wallet", {"cards": ["card_2222"]}),
        ok("pay", order_id="W1", card="card_2222"),
    )
    assert lesson == (
        'When calling `pay`, take `card` from the output of `get_wallet`; otherwise it can fail with "card not found".'
    )


def test_a_value_that_the_user_corrected_says_to_ask():
    steps = fails("find_user", "no match", zip="10001"), says("user", "Sorry, 10002"), ok("find_user", zip="10002")
    assert lessons_of(*steps) == ['If `find_user` fails with "no match", ask the user to check `zip`.']


def test_a_call_that_made_the_same_call_work_is_a_prerequisite():
    steps = fails("ship", "not signed in", n=1), ok("think"), ok("get_time"), ok("login"), ok("ship", n=1)
    assert lessons_of(*steps) == [
        'When calling `ship`, first call `login`; otherwise it can fail with "not signed in".'
    ]


@pytest.mark.parametrize(
    ("tool", "error", "between", "is_remedy"),
    [
        ("read_file", "No such file or directory", ok("write_file", path="a"), False),
        ("view", "it does not exist", ok("touch", target="a"), False),
        ("get_customer", "customer not found", ok("create_customer", email="b"), False),
        ("append_line", "No such file or directory", ok("touch", target="a"), True),
        ("read_file", "No such file or directory", ok("download", path="a"), True),
        ("get_customer", "session not found", ok("create_session"), True),
    ],
)
def test_creating_what_a_lookup_did_not_find_is_no_remedy(tool, error, between, is_remedy):
    (lesson,) = lessons_of(fails(tool, error, path="a"), between, ok(tool, path="a"))
    assert (f"first call `{between['tool']}`" in lesson) == is_remedy


def test_what_merely_came_next_is_no_remedy():
    (lesson,) = lessons_of(fails("pay", "total is wrong", total=1), ok("think"), ok("reload"), ok("pay", total=2))
    assert "think" not in lesson
    assert "reload" not in lesson


def test_only_the_changes_that_the_error_names_are_the_remedy():
    steps = fails("list", "limit too high", limit=900, page=1), ok("list", limit=90, page=2)
    assert lessons_of(*steps) == ['If `list` fails with "limit too high", lower `limit`.']


def test_work_on_another_subject_is_no_retry():
    steps = fails("cancel_order", "already shipped", order_id="W1", why="x"), ok("cancel_order", order_id="W2", why="x")
    assert lessons_of(*steps) == ['Watch out: `cancel_order` can fail with "already shipped".']


def test_another_shell_command_is_no_retry():
    steps = fails("bash", "No module named h5py", command="python train.py"), ok("bash", command="ls -la")
    assert lessons_of(*steps) == ['Watch out: `bash` can fail with "No module named h5py".']


def test_three_failed_tries_give_a_warning_and_no_recipe():
    """Fault 17."""
    tries = [fails("export", "format refused", format=format) for format in ("xml", "csv", "csv")]
    assert rules_from(run(1, *tries), run(2, *tries)) == [
        'Watch out: `export` can fail with "format refused". Resending the same call fails again.'
    ]


@pytest.mark.parametrize(
    "error",
    [
        "Error: 503 Service Unavailable",
        "HTTP 502",
        "Request timed out after 30s",
        "ReadTimeoutError: pool",
        "connection refused",
        "429 Too Many Requests",
        '{"error": {"status": 503, "message": "try again"}}',
    ],
)
def test_an_outage_teaches_only_to_retry_later(error):
    """Fault 17: neither the change that happened to follow, nor the calls that the outage prevented, are lessons."""
    steps = fails("get_order", error, id="W1"), ok("get_order", id="#W1"), ok("escalate")
    (lesson,) = lessons_of(*steps, outcome={"status": "failure", "expected": [{"tool": "refund"}]})
    assert lesson.startswith("If `get_order` is unavailable")
    assert lesson.endswith("retry later. That is an outage, not a fault in the call.")


@pytest.mark.parametrize("error", ["price is 503, but paid 429", "timeout must be positive", "seat unavailable"])
def test_an_ordinary_error_is_not_taken_for_an_outage(error):
    assert lessons_of(fails("book", error))[0].startswith("Watch out")


@pytest.mark.parametrize("error", ["Error", "exit code 1", "Command failed with exit status 2"])
def test_an_error_that_names_no_cause_teaches_nothing(error):
    assert lessons_of(fails("bash", error)) == []


@pytest.mark.parametrize(
    ("template", "cases"),
    [
        ("order {} not found", ["#W123", "A7", "9f1c2e3d-0a1b-4c5d-8e9f-001122334455", "4711", "ord_88"]),
        ("no account for {}", ["mia@example.com", "Maria Lopez", "mia_li_3668", "+1 415 555 0100"]),
        ("customer {} is blocked", ["Ada", "Omar Haddad", "Zoë Müller"]),
        ("mailbox of {} is full", ["Alice", "Bob Stone"]),
        ("cannot pay to {}", ["Alice", "Bob"]),
        ("{}'s card expired", ["Alice", "Bob"]),
        ("balance of {} is too low", ["$12.50", "1,200.00 EUR", "7"]),
        ("no flight on {}", ["2030-05-01", "May 3, 2030", "03/04/2030"]),
        ("cannot open {}", ["/home/mia/a.txt", "C:\\Users\\omar\\b.txt", "https://example.com/u/7"]),
        ("items {} are gone", ["A11", "B22, C33, D44"]),
        ("订单{}不存在", ["W123", "W456"]),
    ],
)
def test_one_error_is_one_rule_and_holds_nothing_of_a_customer(template, cases):
    (rule,) = rules_from(*(run(n, fails("act", template.format(case))) for n, case in enumerate(cases)))
    for case in cases:
        assert case not in rule
    assert "mia" not in rule.lower()


def test_an_argument_that_the_error_repeats_is_masked():
    names = ("ada okafor", "li wei")
    rules = rules_from(*(run(name, fails("find", f"nobody called {name} here", name=name)) for name in names))
    assert rules == ['Watch out: `find` can fail with "nobody called <name> here".']


def test_different_errors_stay_apart():
    errors = ["No module named h5py", "No module named numpy", "HTTP 404", "HTTP 403", "missing 'a'", "missing 'b'"]
    assert len(rules_from(*(run(n, fails("act", error)) for n, error in enumerate(errors)))) == len(errors)


def test_the_cause_is_taken_from_a_traceback():
    error = "Traceback (most recent call last):\n  File \"/a/b.py\", line 3\n    raise Error\nKeyError: 'region'"
    assert lessons_of(fails("run", error)) == ["Watch out: `run` can fail with \"KeyError: 'region'\"."]


def test_a_limit_or_an_option_is_quoted_once_two_tasks_agree_on_it():
    steps = fails("list", "size must be at most 100", mode="all"), ok("list", mode="paged")
    assert rules_from(run(1, *steps)) == ['If `list` fails with "size must be at most <n>", change `mode`.']
    assert rules_from(run(1, *steps), run(2, *steps)) == [
        'If `list` fails with "size must be at most 100", set `mode` to `paged`.'
    ]


def test_a_personal_value_is_never_quoted_as_an_option():
    steps = fails("assign", "on leave", ticket_id="T1", owner="mia"), ok("assign", ticket_id="T1", owner="omar")
    assert rules_from(run(1, *steps), run(2, *steps)) == ['If `assign` fails with "on leave", change `owner`.']


def test_a_later_run_turns_a_warning_into_a_recipe_in_either_order():
    stuck, mended = (
        run(1, fails("get", "bad id", id="W1")),
        run(2, fails("get", "bad id", id="W2"), ok("get", id="#W2")),
    )
    assert rules_from(stuck, mended) == rules_from(mended, stuck) == rules_from(mended)
