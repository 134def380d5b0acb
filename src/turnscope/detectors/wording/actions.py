"""Brings a tool's name and a sentence to the same terms, so that they can be compared.

`process_refund`, "your money has been reimbursed" and "已为您退款" are all the action `refund`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from turnscope.detectors.wording.sentences import folded
from turnscope.turns.writes import name_words

IRREGULAR_VERBS = {
    "sent": "send", "paid": "pay", "made": "make", "set": "set", "reset": "reset", "put": "put",
    "bought": "buy", "sold": "sell", "wrote": "write", "written": "write", "froze": "freeze",
    "frozen": "freeze", "withdrew": "withdraw", "withdrawn": "withdraw", "done": "do",
    "gave": "give", "given": "give", "resent": "resend", "shut": "shut", "unfrozen": "unfreeze",
}  # fmt: skip
# Words for one action, which is named by the first. A verb that is in no row is its own action.
_SYNONYMS = (
    "refund reimburse credit repay",
    "cancel void terminate unsubscribe",
    "book reserve rebook",
    "pay transfer wire charge remit money funds",
    "buy purchase",
    "send resend email mail forward notify message text reply dispatch ship invite share",
    "delete remove erase clear purge drop wipe destroy",
    "update change modify edit set adjust correct amend switch replace reschedule move upgrade"
    " downgrade rename revise reset patch",
    "create add make open file log raise submit place register insert post schedule append enroll",
    "save write store record upload persist",
    "enable activate reactivate resume restore unlock unblock unfreeze",
    "disable deactivate suspend pause freeze block lock",
    "close resolve",
    "restart reboot",
    "rollback roll revert undo",
    "grant assign",
    "deploy release publish",
)
# These leave it to a noun to say what was done: "issued a refund", `make_payment`.
_LIGHT_VERBS = (
    "process issue complete initiate make confirm submit approve send finalize apply arrange place"
    " create do execute perform handle start begin kick trigger request put give finish"
)
_ACTION_NOUNS = "refund reimbursement cancellation booking reservation payment transfer money funds"
_LESSER_NOUNS = (
    "change update upgrade deletion removal purchase exchange return reset deployment restart"
    " rollback"
)
_SAME_THINGS = {"meeting": "event", "appointment": "event", "mail": "email"}
_FILLERS = "a an the to for of by in on at and or your my our it tool new with from info"
_CHINESE_VERBS = {
    "refund": "退款 退还 退回 退费 退钱 返还",
    "cancel": "取消 撤销 退订 注销 作废",
    "book": "预订 预定 预约 订好 订票 订了 出票 约好 约上 挂号 挂上号",
    "pay": "支付 付款 转账 汇款 扣款 缴费 缴纳 转给 转入 转出 转过去 充值",
    "buy": "购买 买入",
    "send": "发送 发出 发给 寄出 通知 转发 回复 发货 补发 发至 发到",
    "delete": "删除 移除 清除 清空 删掉",
    "update": "修改 更新 更改 变更 改为 改成 改好 改到 调整 改签 设置 重置 更换 升级 改期",
    "create": "创建 新建 添加 新增 加入 建立 登记 注册 安排 建好 下单 提交 开具",
    "save": "保存 写入 上传",
    "enable": "开通 开启 启用 激活 恢复 解锁 解冻",
    "disable": "停用 禁用 冻结 暂停 挂失 锁定",
    "deploy": "部署 发布 上线",
    "process": "办理 处理 完成 发起 办好 发放 执行 到账 生效",
    "check": "查询 查看 查一 查下 查查 检查 核实 搜索 查找",
    "return": "退货", "exchange": "换货", "close": "关闭", "restart": "重启", "approve": "批准",
    "merge": "合并", "assign": "分配 指派", "install": "安装", "renew": "续费 续订 续借",
}  # fmt: skip
_CHINESE_THINGS = {
    "order": "订单", "email": "邮件", "address": "地址", "password": "密码", "ticket": "工单",
    "file": "文件", "event": "日程 会议", "account": "账户 账号", "message": "消息 短信",
    "flight": "航班 机票", "stock": "库存", "subscription": "订阅", "card": "银行卡 信用卡",
    "reminder": "提醒", "coupon": "优惠券", "invoice": "发票", "task": "任务", "service": "服务",
    "user": "用户", "weather": "天气", "request": "申请",
    # People ask in fewer words than they are answered in.
    "booking": "订", "payment": "转", "change": "改", "reimbursement": "退", "removal": "删",
}  # fmt: skip
_ENGLISH_OF = {
    word: english
    for english, words in (_CHINESE_VERBS | _CHINESE_THINGS).items()
    for word in words.split()
}
CHINESE_VERB = re.compile("|".join(" ".join(_CHINESE_VERBS.values()).split()))
CHINESE_WORD = re.compile("|".join(_ENGLISH_OF))
_WORD = re.compile("[a-z]+")
_SUFFIX = re.compile(r"(?<=...)(?:(?:ation|ment|ing|ion)s?|ed|(?<!s)s)$")
_ENDING = re.compile(r"(?:(?<=(.))\1)?e?$")


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """What "cancel", "cancelled", "cancellation" and "取消" have in common."""
    word = _ENGLISH_OF.get(word) or _SAME_THINGS.get(word, word)
    word = IRREGULAR_VERBS.get(word) or _SUFFIX.sub("", word)
    return _ENDING.sub("", word, count=1).replace("y", "i")


def _stems_of(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


_ACTION_OF = {stem(word): row.split()[0] for row in _SYNONYMS for word in row.split()}
_LIGHT = _stems_of(_LIGHT_VERBS)
_ALSO_MEANS = {stem("issue"): ["send"], stem("approve"): [stem("approve")]}
_NOUNS = _stems_of(f"{_ACTION_NOUNS} {_LESSER_NOUNS}")
_NO_MEANING = _stems_of(_FILLERS)
# No model can do these in its own text, as it can "add" an example or "update" a paragraph.
WORLDLY_ACTIONS = frozenset(("refund", "cancel", "book", "pay", "buy"))
# These two are left out, as "I have added a note" and "I have recorded that" are figures of speech.
CHANGES = frozenset(_ACTION_OF.values()) - {"create", "save"}
LOOKING = _stems_of("check look search fetch retrieve pull find get verify query read see review")


def stems(text: str) -> frozenset[str]:
    """The words of a text that carry meaning."""
    text = folded(text)
    words = _WORD.findall(text) + ([] if text.isascii() else CHINESE_WORD.findall(text))
    return frozenset(map(stem, words)) - _NO_MEANING


def action_of(word_stem: str) -> str:
    """The action that one word stands for."""
    return _ACTION_OF.get(word_stem, word_stem)


def is_action(word_stem: str) -> bool:
    """Whether a word is known to name an action."""
    return word_stem in _ACTION_OF or word_stem in _LIGHT or word_stem in _NOUNS


def actions_among(words: Iterable[str]) -> set[str]:
    """The actions that these stems name, not counting verbs such as "do" and "make"."""
    return {action_of(word) for word in words if is_action(word) and word not in _LIGHT - {"send"}}


def actions(verb: str, others: Iterable[str]) -> frozenset[str]:
    """What a verb may mean among these other words. All are stems."""
    if verb not in _LIGHT:
        return frozenset([action_of(verb)])
    named = {action_of(word) for word in others if word in _NOUNS}
    if verb == "send" or not named:
        # "Issued a voucher" and `create_voucher` are alike in that something new came about.
        named.add(_ACTION_OF.get(verb, "create"))
        named.update(_ALSO_MEANS.get(verb, ()))
    return frozenset(named)


@lru_cache(maxsize=4096)
def tool_terms(name: str) -> tuple[frozenset[str], frozenset[str]]:
    """The actions in a tool's name, and the things that it acts on."""
    words = [stem(word) for word in (*name_words(name), *CHINESE_WORD.findall(name))]
    words = [word for word in words if word not in _NO_MEANING]
    if not words:
        return frozenset(), frozenset()
    verb = next(filter(is_action, words), words[0])
    things = frozenset(words) - {verb}
    return actions(verb, things) | (
        {action_of(words[0])} if words[0] not in _LIGHT else set()
    ), things
