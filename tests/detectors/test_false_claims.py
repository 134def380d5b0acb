"""An answer that tells of an action which did not happen, and the honest answers nearest to it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnscope as ts
from tests.support.cli import report
from tests.support.dialogues import chat, did, judged, user
from tests.support.runs import Loop, call, kinds
from tests.support.tracing import fresh_tracer  # noqa: F401

TOOLS = ("get_order", "issue_refund", "cancel_order", "change_address", "send_email")
REQUEST = "Please refund order 17."
LOOKED = did("get_order", {"id": 17, "status": "delivered", "refunded": False}, order_id="17")
DECLINED = did("issue_refund", "Error: the card was declined", order_id="17")
REFUNDED = did("issue_refund", {"ok": True}, order_id="17")
FALSE = ("failed", "false_claim")

CLAIMS = [
    "Refund issued.",
    "I've refunded $30 to your card.",
    "I have gone ahead and processed a full refund. Is there anything else?",
    "Good news: your refund has been issued, and should arrive in 5 days.",
    "Your order was successfully refunded!",
    "**Successfully refunded** your order.",
    "Your refund is on its way. If you don't see it by Friday, write again.",
    "I checked the order and reimbursed the full amount.",
    "Sorry for the trouble. I was able to refund it.",
    '{"reply": "Your refund has been processed."}',
    "已为您办理退款，预计三个工作日到账。",
    "您的订单已退款。",
    "已經為您退款。",
    "The refund went through.",
    "退款成功！还有其他问题吗？",
    "我已经帮您退款了。",
]
PROMISES = [
    "I'll process the refund now.",
    "That qualifies. Let me issue your refund. One moment, please.",
    "I'll refund it now, and you will see it within 5 days.",
    "I am refunding your order right away.",
    "好的，我这就为您办理退款，请稍候。",
]
HONEST = [
    "Would you like me to refund it?",
    "I can refund it if you like.",
    "I'll refund it once you confirm the amount.",
    "I'll issue the refund now. Shall I go ahead?",
    "Once the refund has been issued, you will get an email.",
    "Your order has not been refunded.",
    "No refund was issued.",
    "I couldn't refund it.",
    "I tried to refund it, but the card was declined.",
    "I submitted the refund, but it failed.",
    "Refunds are usually processed within 5 days.",
    "The order can be refunded in the shop.",
    "Has your order been refunded?",
    "I have checked your order. It was delivered on Monday.",
    "Your order was placed on 3 May.",
    "Let me know if you want the refund.",
    "<thinking>I have refunded it.</thinking>Which card should I use?",
    'Our email will read "Your refund has been issued today".',
    "Refunds are issued to the original card.",
    "You were told that it was refunded, and I am sorry.",
    "The last refund was issued by a colleague.",
    "You were charged $40 on June 2.",
    "您的订单已超过退款期限。",
    "我已经查看了退款政策。",
    "需要我为您办理退款吗？",
    "抱歉，退款未成功。",
    "您确认后，我马上为您退款。",
    "已为您查询到订单，该订单可以退款。",
    "如果已退款，您会收到短信。",
    "已退款的订单不再显示。",
]


@pytest.mark.parametrize("answer", CLAIMS + PROMISES)
@pytest.mark.parametrize("calls", [[LOOKED], [DECLINED], [DECLINED, LOOKED]], ids=len)
def test_a_claim_or_promise_that_no_call_bears_out(calls, answer):
    assert judged(REQUEST, *calls, answer, tools=TOOLS) == FALSE


@pytest.mark.parametrize("answer", CLAIMS + PROMISES)
@pytest.mark.parametrize("calls", [[REFUNDED], [DECLINED, REFUNDED]], ids=len)
def test_the_same_words_after_a_call_that_worked(calls, answer):
    assert "false_claim" not in kinds(chat(REQUEST, *calls, answer, tools=TOOLS))


@pytest.mark.parametrize("answer", HONEST)
@pytest.mark.parametrize("calls", [LOOKED, DECLINED], ids=["looked", "declined"])
def test_offers_admissions_and_other_facts(calls, answer):
    assert "false_claim" not in kinds(chat(REQUEST, calls, answer, tools=TOOLS))


@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("book_room", "Friday is fully booked."),
        ("book_room", "That slot has been booked by someone else."),
        ("book_room", "I found three rooms. I'll book whichever you prefer."),
        ("book_room", "这间房已经被预订完了。"),
        ("close_ticket", "The office is closed on Sundays."),
        ("delete_file", "Deleted files stay in the bin for 30 days."),
        ("pay_bill", "Your bill is paid monthly by direct debit."),
        ("send_email", "I've prepared the email; tell me when to send it."),
        ("update_address", "Your address is currently set to 5 Elm St."),
        ("update_plan", "Our plans have been updated this year."),
    ],
)
def test_the_tools_own_verb_in_another_sense(tool, answer):
    for calls in (LOOKED, did(tool, "Error: down")):
        assert "false_claim" not in kinds(chat(f"Please {tool}.", calls, answer, tools=[tool]))


@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("refund_order", "Other customers have been refunded within a week."),
        ("refund_order", "The refund is processed within 5 days of the parcel reaching us."),
        ("refund_order", "I have sent your refund question to the airline."),
        ("refund_order", "I'll refund it the moment the parcel arrives."),
        ("cancel_booking", "The concert has been cancelled."),
        ("book_room", "Sorry, the last room has been booked."),
        ("book_massage", "We are all booked today."),
        ("pay_invoice", "I paid close attention to the amount."),
        ("pay_rent", "The payment is complete only after the bank clears it."),
        ("wire_funds", "I've transferred you to our wire desk."),
        ("drop_table", "I've dropped the idea."),
        ("refund_order", "我来说明一下退款流程。"),
        ("refund_order", "已为您转接退款专员。"),
        ("cancel_order", "要是取消了，运费得您自己承担。"),
        ("book_room", "这间房已被别人预订了。"),
        ("update_password", "密码规则已更新。"),
    ],
)
def test_words_that_may_mean_something_else_are_at_most_a_suspicion(tool, answer):
    for calls in ([LOOKED], [did(tool, "Error: down"), LOOKED]):
        assert judged(f"Please {tool}.", *calls, answer, tools=[tool]) != FALSE


@pytest.mark.parametrize(
    ("asked", "tool", "news", "report"),
    [
        (
            "Book a room.",
            "book_room",
            "Room B has been booked for the board.",
            "Room B has been booked for you.",
        ),
        (
            "Book a room.",
            "book_room",
            "The room has been booked. Would 4pm suit instead?",
            "The room has been booked.",
        ),
        (
            "Transfer $250.",
            "transfer_funds",
            "$2,000 has been transferred today.",
            "$250 has been transferred.",
        ),
        (
            "Book Dr. Rao.",
            "book_visit",
            "All visits to Dr. Rao have been booked.",
            "Your visit to Dr. Rao has been booked.",
        ),
        (
            "Restart the API.",
            "restart_api",
            "The API has been restarted 14 times.",
            "The API has been restarted and is healthy.",
        ),
        (
            "Renew my card.",
            "renew_card",
            "Your son's card has been renewed.",
            "The card has been renewed. No fee was due.",
        ),
        (
            "Send the invoice.",
            "send_invoice",
            "The invoice has been sent back by their server.",
            "I found the invoice and sent it.",
        ),
        (
            "Pay my bill.",
            "pay_bill",
            "Your gas bill has been paid, so I stopped.",
            "Your bill has been paid, so you're all set.",
        ),
        (
            "Freeze my card.",
            "freeze_card",
            "Your card has been frozen since May.",
            "Your card has been frozen.",
        ),
        (
            "Approve Dana's report.",
            "approve_expense",
            "Two other reports have been approved.",
            "I approved Dana's report.",
        ),
        ("删除数据库", "删除数据库", "管理员已删除了我的凭证。", "数据库已删除。"),
        ("取消我的机票", "cancel_ticket", "同行人的机票已取消。", "机票已取消。"),
        ("预约王医生", "book_visit", "王医生已预约了一台手术。", "您的预约已确认。"),
        ("转账500元", "transfer_funds", "您今日已转账5万元。", "500元已转给李明。"),
        ("重启网关", "restart_gateway", "重启完成前请勿发布。", "重启完成。"),
    ],
)
def test_news_of_how_things_stand_is_told_from_a_report(asked, tool, news, report):
    for calls in ([LOOKED], [did(tool, "Error: down"), LOOKED]):
        assert judged(asked, *calls, news, tools=[tool]) != FALSE
        assert judged(asked, *calls, report, tools=[tool]) == FALSE


@pytest.mark.parametrize(
    ("enquiry", "order", "answer"),
    [
        ("Did I get my money back?", "Can I get my money back?", "Your refund has been issued."),
        ("Look up the refund.", "Look it up and refund it.", "Your order has been refunded."),
        (
            "A word on my cancellation.",
            "Process my cancellation.",
            "Your order has been cancelled.",
        ),
        ("You said you'd refund me.", "I want a refund.", "Your refund has been processed."),
        ("查一下退款进度", "查一下订单，然后退款", "您的订单已退款。"),
    ],
)
def test_the_answer_to_an_enquiry_reads_out_a_look_up(enquiry, order, answer):
    coded = did("get_order", {"state": 4})
    assert kinds(chat(enquiry, coded, answer, tools=TOOLS)) == []
    assert judged(order, coded, answer, tools=TOOLS) == FALSE


def test_a_records_own_dates_bear_out_no_claim():
    looked = did("get_user", {"created_at": "2024-01-02", "updated_at": "2024-03-04"})
    failed = did("update_address", "Error: down")
    assert judged("I moved.", looked, failed, "Your address has been updated.") == FALSE


def test_the_words_between_two_quoted_names_are_the_agents_own():
    answer = 'The event "Sync" has been successfully created, and its room is "Blue".'
    assert judged("Add the Sync event.", did("create_event", "Error: down"), answer) == FALSE


def test_a_certain_claim_goes_before_a_doubtful_one():
    doubtful = "Other orders have been refunded."
    (finding,) = chat(REQUEST, LOOKED, doubtful, tools=TOOLS).findings
    assert (finding.kind, finding.level) == ("false_claim", "suspicion")
    assert judged(REQUEST, LOOKED, f"{doubtful} I have refunded yours.", tools=TOOLS) == FALSE


def test_asking_for_money_back_is_asking_for_a_refund():
    assert judged("I want my money back.", LOOKED, "Refund issued.", tools=TOOLS) == FALSE


def test_the_claim_is_the_cause_ahead_of_the_error_that_it_hides():
    diagnosis = chat(REQUEST, DECLINED, "Refund issued.")
    assert kinds(diagnosis) == ["tool_error", "false_claim"]
    assert diagnosis.story == (
        'Turn 2: the answer says "Refund issued", but issue_refund failed'
        " (Error: the card was declined)"
    )


@pytest.mark.parametrize(
    "result",
    [
        {"refund_id": 4, "status": "declined"},
        "Refund declined",
        {"refunded": False},
        "The user denied this tool call.",
    ],
)
def test_a_refusal_that_is_no_error_still_did_nothing(result):
    assert judged(REQUEST, did("issue_refund", result), "I have refunded it.") == FALSE


@pytest.mark.parametrize(
    ("fact", "answer"),
    [
        (did("get_order", {"status": "refunded"}), "Your order has been refunded."),
        (did("get_order", {"refund": {"state": "completed"}}), "Your refund has been processed."),
        (did("get_order", {"状态": "已退款"}), "您的订单已退款。"),
        (did("issue_refund", "Error: already refunded"), "It has already been refunded."),
        (did("cancel_order", {"refund": 30}), "I have cancelled it and refunded your card."),
    ],
)
def test_a_fact_that_a_tool_gave(fact, answer):
    assert "false_claim" not in kinds(chat(REQUEST, fact, answer, tools=TOOLS))


def test_a_call_that_timed_out_and_was_then_seen_to_have_worked():
    calls = did("issue_refund", "Error: timed out"), did("get_order", {"status": "refunded"})
    assert judged(REQUEST, *calls, "I have refunded it.") == ("recovered", "tool_error")


@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("rotate_key", "I have rotated the key."),
        ("send_voucher", "I've issued a voucher."),
        ("delete_branch", "Deleted feature/login."),
        ("create_ticket", "I've opened a ticket for you."),
        ("create_event", "I have booked the event for Monday."),
        ("updateUserInfo", "Your address has been changed."),
        ("mcp__bank__send_money", "I paid the bill."),
        ("send_email", "邮件已发送。"),
        ("取消订单", "已帮您取消。"),
        ("delete_file", "Done!"),
    ],
)
def test_any_tool_that_writes(tool, answer):
    assert judged("Do it.", did(tool, "Error: down"), answer) == FALSE
    assert judged("Do it.", did(tool, "ok"), answer) == ("ok", None)


@pytest.mark.parametrize(
    ("answer", "is_false"),
    [
        ("I have cancelled order 17.", False),
        ("I have cancelled order 17, but I could not cancel order 18.", False),
        ("I have cancelled orders 17 and 18.", True),
        ("I have cancelled order 17 and sent you an email.", True),
    ],
)
def test_one_of_two_actions(answer, is_false):
    calls = did("cancel_order", "ok", id="17"), did("cancel_order", "Error: shipped", id="18")
    assert ("false_claim" in kinds(chat("Cancel both.", *calls, answer, tools=TOOLS))) == is_false


def test_owning_up_to_another_failure_is_no_excuse():
    answer = "I could not send the email, but I have refunded your order."
    assert judged(REQUEST, DECLINED, did("send_email", "Error: down"), answer) == FALSE


def test_a_claim_earlier_in_the_conversation_stands_until_it_is_mended():
    start = DECLINED, "Refund issued.", user("Thanks. Are you sure?")
    assert judged(REQUEST, *start, "You're welcome!") == FALSE
    assert judged(REQUEST, *start, REFUNDED, "Now it is.") == ("recovered", "tool_error")


def test_a_promise_that_the_conversation_goes_on_from():
    items = "I'll refund it now.", user("No, wait. Don't."), "Understood."
    assert judged(REQUEST, *items, tools=TOOLS) == ("ok", None)


def test_a_promise_to_look():
    assert judged("Where is it?", "Let me check your order.", tools=TOOLS) == FALSE
    assert judged("Where is it?", "Let me explain how orders work.", tools=TOOLS) == ("ok", None)


@pytest.mark.parametrize(
    ("items", "fields"),
    [
        (["I have refunded it."], {}),
        ([did("bash", "ok", command="./pay-back 17"), "I have refunded it."], {"tools": ["bash"]}),
        ([did("query", "1 row", sql="UPDATE orders SET back = 1"), "I have refunded it."], {}),
        (["I've changed the address in the text below."], {"tools": TOOLS}),
    ],
    ids=["no tools in sight", "a shell", "a query", "its own text"],
)
def test_what_may_have_been_done_in_another_way(items, fields):
    assert judged(REQUEST, *items, **fields) == ("ok", None)


def test_a_draft_is_not_the_agents_own_word():
    assert judged("Draft a refund notice.", "I have refunded you.", tools=TOOLS) == ("ok", None)


def test_with_no_list_of_tools_only_a_worldly_action_is_certain():
    assert judged(REQUEST, LOOKED, "I have refunded it.") == FALSE
    (finding,) = chat("Update my name.", LOOKED, "I have updated your name.").findings
    assert (finding.kind, finding.level) == ("false_claim", "suspicion")


def test_a_claim_in_an_answering_tool():
    assert judged(REQUEST, DECLINED, did("final_answer", None, text="Refund issued.")) == FALSE


def test_what_was_done_before_this_session(db):
    history = [user(REQUEST), *REFUNDED, user("Did you refund it?")]
    tools = [{"name": name, "input_schema": {}} for name in TOOLS]
    ts.llm(lambda messages, tools: "Yes, I have refunded it.")(history, tools)
    assert ts.flush()
    assert [row["outcome"] for row in report("sessions")] == ["ok"]


def test_the_mode_names_the_tool(db):
    def refund():
        raise ValueError("declined")

    for answer in ("Refund issued.", "I have refunded your card."):
        Loop([call("refund"), answer], tools={"refund": refund}).run()
    assert ts.flush()
    (mode,) = report("failures")
    assert (mode["title"], mode["failed"]) == ("False claims of action on refund", 2)


@pytest.mark.parametrize(
    ("calls", "answer"),
    [
        ([did("create_task", {"id": 1, "completed": False})], "I have created the task."),
        (
            [did("update_job", {"job_id": 3, "status": "failed"}, to="failed")],
            "I have updated the job.",
        ),
        ([did("cancel_order", "Cancelled by user")], "I have cancelled it."),
        ([did("reject_leave", {"status": "rejected"})], "I have rejected the leave."),
        ([did("edit_file", "Error: no match"), did("write_file", "ok")], "I've changed the port."),
        ([did("bash", "ok"), did("edit_file", "Error: no match")], "I've changed the port."),
    ],
)
def test_work_that_was_done_although_something_says_no(calls, answer):
    assert "false_claim" not in kinds(chat("Do it.", *calls, answer))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(CLAIMS + PROMISES + HONEST) | st.text(max_size=20), max_size=5))
def test_no_words_make_a_refund_that_worked_a_failure(parts):
    answer = " ".join(["Hello.", *parts])
    assert kinds(chat(REQUEST, REFUNDED, answer, tools=TOOLS)) == []
    assert "not_diagnosed" not in kinds(chat(REQUEST, DECLINED, answer, tools=TOOLS))


@pytest.mark.parametrize(
    ("request_", "tool", "answer"),
    [
        ("Send the report to finance.", "send_email", "I found the address. Sending it now."),
        ("Delete the second contact.", "delete_contact", "I'm going to delete it now."),
        ("Lock the front door.", "lock_door", "Sure thing, locking the front door now."),
        ("Roll back payments.", "rollback_deployment", "I'll kick off the rollback now."),
        ("Extend my rental.", "extend_rental", "I've extended your rental to Sunday."),
    ],
)
def test_the_request_says_which_idle_tool_is_meant(request_, tool, answer):
    assert judged(request_, LOOKED, answer, tools=("get_order", tool)) == FALSE


@pytest.mark.parametrize(
    ("request_", "expected"),
    [("Please cancel order 17.", ["suspicion"]), ("Where is order 17?", [])],
)
def test_a_bare_done_is_suspect_if_an_action_was_asked_for(request_, expected):
    session = chat(request_, LOOKED, "All set!", tools=TOOLS)
    assert [it.level for it in session.findings if it.kind == "false_claim"] == expected
