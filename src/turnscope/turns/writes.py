"""Which tools change something, and which only look.

The user's `@tool(writes=...)` goes first, then the tool's MCP annotations, then its name.
"""

import re
from functools import lru_cache

from turnscope.records import Step, Turn


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READ_VERBS = _words(
    """
    analyse analyze browse calc calculate calculator can cat check classify compare compute convert
    count crawl describe detect diff does download estimate explain extract fetch filter find get
    glob grep has inspect is list load locate look lookup ls parse peek ping preview query read
    reason recall recommend retrieve scan scrape search select show suggest summarise summarize
    think translate validate verify view
    """
)
_WRITE_VERBS = _words(
    """
    accept activate add adjust append apply approve assign attach ban buy cancel clear connect
    create deactivate decline decrease delete deploy destroy disable disconnect drop edit enable
    enroll erase extend forward freeze grant increase insert install invite kill make modify move
    notify patch pause pay persist publish purge put reactivate reassign reboot rebook redeem
    register reject remove rename renew reopen replace reschedule reserve reset restart restore
    resume revert revoke rollback rotate save send set submit subscribe suspend terminate toggle
    unassign unblock unfreeze uninstall unlock unsubscribe update upgrade downgrade upload upsert
    void waive withdraw write
    """
)
# These are also nouns, as in `order_status`, so they count only where no other word decides.
_WRITE_NOUNS = _words(
    """
    archive block book change charge checkout close comment commit confirm copy credit debit deposit
    email exchange file flag issue label lock mark merge order place post process purchase push
    record refund reply resolve return scale schedule sell share ship start stop store switch tag
    text transfer turn
    """
)
_READ_NOUNS = _words(
    """
    availability balance content contents detail details eligibility exists history info information
    policy price quote reader stats status summary
    """
)
_CHINESE_VERBS = re.compile(
    "(?P<read>查询|查找|查看|搜索|获取|读取|检索|列出|检查|计算)"
    "|创建|新建|添加|修改|更新|删除|取消|发送|提交|退款|支付|转账|预订|下单|写入|保存|设置"
)
# The server's name in `mcp__shop__get_order` or `shop.get_order` says nothing about the tool.
_NAMESPACE = re.compile(r".*(?:__|[./:])(?=.)")
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These pass the conversation on or end it, and change nothing else.
_HANDING_OVER = re.compile(
    r"transfer (back )?to (?!.*(account|saving|wallet))|transfer (call|agent|human)"
    r"|(submit|return|send) (final |answer|result|response|solution|output)|reply to user"
)


def name_words(name: str) -> list[str]:
    """The lower-case words of a tool's name, without its namespace."""
    return [part.lower() for part in _NAME_PART.findall(_NAMESPACE.sub("", name[:200]))]


@lru_cache(maxsize=4096)
def writes_by_name(name: str) -> bool | None:
    """True for `cancel_order`, False for `get_order`, and None for `bash`, which does not say."""
    if chinese := _CHINESE_VERBS.search(name):
        return chinese["read"] is None
    words = name_words(name)
    if _HANDING_OVER.match(" ".join(words)):
        return False
    if words[:2] in (["check", "in"], ["check", "out"]):
        return True
    for word in words:
        if word in _WRITE_VERBS:
            return True
        if word in _READ_VERBS:
            return False
    if words and words[-1] in _READ_NOUNS and words[0] not in ("change", "switch", "transfer"):
        return False
    if words and (words[0] in _WRITE_NOUNS or words[-1] in ("refund", "post", "transfer")):
        return True
    return None


def writes(step: Step, turn: Turn) -> bool | None:
    """Whether a call is to a tool that changes something. None if nothing says."""
    if step.span and step.span.writes is not None:
        return step.span.writes
    offered = turn.model.tools if turn.model else None
    for tool in offered or ():
        if tool.writes is not None and tool.name == step.name:
            return tool.writes
    return writes_by_name(step.name)
