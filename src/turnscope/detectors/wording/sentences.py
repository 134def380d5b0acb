"""Splits an answer into what the agent itself says to the user."""

from functools import lru_cache

from turnscope.faults.error_text import folded_pattern, lazy_pattern

# An answer says how things stand at its start or its end. Between them is its material.
_END_CHARS = 1_500
_SENTENCE_CHARS = 400

_THOUGHT = lazy_pattern(r"<(think|thinking|reasoning|scratchpad)>[\s\S]*?(?:</\1>|\Z)")
# Code, quoted lines and long quotations are somebody else's words, or a draft.
# A short quotation is a name, and stays.
# Each choice opens with one fixed character, which lets `re` skip the text between them.
_NOT_SAID = folded_pattern(r"""
    ```[\s\S]*?(?:```|\Z) | \n[ ]*>.* | "(?:([^"\n]{0,19})|[^"\n]{20,})"
  | “[^“”\n]{10,}” | 「[^「」\n]{10,}」 | </?\w+> | \*[*`]* | `[*`]*
""")
# From its first word, past any bullet or number. A full stop ends it only before a space,
# and not in a title such as Dr.
_SENTENCE = folded_pattern(r"""
    (?: \d+[.)][^\S\n] | [^\w$\[] )*+
    ( (?: [^.!?。！？\n]++ | [.!?](?!\s) | (?<=\b[DM]r|\bMs)\. )*+ [.!?。！？]? )
""")
_CLAUSE_END = folded_pattern(r"""
    [;；，—–]\s* | [:：](?!\d)\s* | [ ]-[ ] | ,?[ ](?:but|however|so|although|because),?[ ] | 但是?
  | ,[ ](?=(?:i|we|your|the|it|that|you)\b) | ,?[ ]and[ ](?=(?:i|we|your|the|an?|it|you)\b[^,]*?
        (?:[ ](?:has|have|is|are|was|were|will)|'ve|'ll)\b)
""")
_SIMPLIFIED = str.maketrans(
    "為訂單經幫給確認請號發郵費預約轉賬帳刪創設開關沒無敗錯誤後辦處這馬將們嗎輸選擇對訴銷購買換會碼戶詢檢",
    "为订单经帮给确认请号发邮费预约转账账删创设开关没无败错误后办处这马将们吗输选择对诉销购买换会码户询检",
)


def folded(text: str) -> str:
    """In lower case, and with the traditional characters of the words that we know simplified."""
    return text.lower() if text.isascii() else text.lower().translate(_SIMPLIFIED)


def without_thoughts(text: str) -> str:
    """The text without the reasoning that some models write between tags."""
    return _THOUGHT().sub("", text) if "<" in text else text


@lru_cache(maxsize=4)  # several rules read the same answer
def sentences(text: str) -> tuple[str, ...]:
    """The agent's own sentences, without markup."""
    text = _NOT_SAID().sub(r"\1", "\n" + _ends(without_thoughts(text), 4 * _END_CHARS))
    text = _ends(text, _END_CHARS).replace("’", "'")
    parts = map(str.rstrip, _SENTENCE().findall(text))
    return tuple(part for part in parts if 0 < len(part) <= _SENTENCE_CHARS)


def _ends(text: str, chars: int) -> str:
    return text if len(text) <= 2 * chars else f"{text[:chars]}\n{text[-chars:]}"


def clauses(sentence: str) -> list[str]:
    """The parts of a folded sentence that each say one thing."""
    return [clause for clause in _CLAUSE_END().split(sentence) if clause]


def is_question(sentence: str) -> bool:
    """Whether a sentence ends as a question does."""
    return sentence.endswith(("?", "？", "吗", "吗。", "嗎", "嗎。"))
