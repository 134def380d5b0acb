"""A conversation's sessions as one chat."""

from collections.abc import Sequence
from functools import reduce

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, func, select

from turnscope.errors import NotFoundError
from turnscope.records import Finding, Message, Totals
from turnscope.records.totals import plus
from turnscope.store.read.conditions import in_list
from turnscope.store.read.filters import USER_ATTRIBUTES, Filters
from turnscope.store.read.models import SESSION, SessionAttribute, ToolUse, table
from turnscope.store.read.reader import Reader
from turnscope.store.read.sessions import NOTE, SessionInfo, find_session, ordered_keys, read_infos
from turnscope.store.summary import rule
from turnscope.store.write.feedback import FeedbackIndex
from turnscope.store.write.span_rows import load_exchanges
from turnscope.store.write.summary_rows import decode_verdict
from turnscope.turns.exchange import exchange, first_turn
from turnscope.turns.inference import TurnInference
from turnscope.turns.threads import history_end

_LATEST_SESSIONS = 5_000


class Request(Struct, gc=False):
    """One session of a conversation."""

    info: SessionInfo
    messages: list[Message]  # those that no earlier request had
    findings: list[Finding]
    tools: list[tuple[str, int, int]]  # name, calls and errors


class Conversation(Struct):
    """The sessions that share a conversation id, in order of start."""

    id: str
    requests: list[Request]

    @property
    def totals(self) -> Totals:
        """Those of all its sessions."""
        columns = zip(*(astuple(request.info.totals) for request in self.requests), strict=True)
        return Totals(*(reduce(plus, column) for column in columns))


class ConversationInfo(Struct):
    """One line of a list of conversations. The figures are of its sessions that match."""

    id: str
    sessions: int
    failed: int
    cost_usd: float | None
    unpriced_turns: int
    last_ns: int
    first_request: str | None


def read_conversation(reader: Reader, name: str) -> Conversation:
    """The conversation with this id, or that of the session with this name."""
    keys = _keys(reader, reader.as_stored(name))
    if not keys:
        try:
            info = find_session(reader, name)
        except NotFoundError:
            raise NotFoundError(f"there is no conversation {name!r} in {reader.path}") from None
        if info.conversation_id is None:
            raise NotFoundError(f"session {info.id} has no conversation id")
        keys = _keys(reader, info.conversation_id)
    infos = read_infos(reader, keys)
    if not infos:
        raise NotFoundError(f"conversation {name!r} has just been deleted")
    findings, tools = _findings(reader, infos), _tools(reader, keys)
    requests = [Request(it, [], findings.get(it.key, []), tools.get(it.key, [])) for it in infos]
    _fill_messages(reader, requests)
    return Conversation(infos[0].conversation_id or name, requests)


def last_in_conversation(reader: Reader, name: str) -> SessionInfo | None:
    """The latest session of the conversation with this id, if there is one."""
    return next(iter(read_infos(reader, _keys(reader, reader.as_stored(name))[-1:])), None)


def list_conversations(
    reader: Reader, filters: Filters, limit: int | None
) -> list[ConversationInfo]:
    """The conversations of the matching sessions, those that went on latest first."""
    session, other = SESSION.c, SESSION.alias().c
    first_request = (
        select(NOTE.c.request)
        .where(other.conversation_id == session.conversation_id, NOTE.c.session_key == other.key)
        .order_by(other.seen_ns, other.key)
        .limit(1)
    )
    where = [session.conversation_id.is_not(None), *reader.conditions(filters)]
    if limit and limit < _LATEST_SESSIONS:
        # The latest sessions mostly name enough conversations, and then no other is added up.
        latest = ordered_keys(reader, filters, "time", descending=True).limit(_LATEST_SESSIONS)
        latest = latest.with_only_columns(session.conversation_id)
        ids = list(dict.fromkeys(it for (it,) in reader.rows(latest) if it is not None))
        if len(ids) >= limit:
            where.append(in_list(session.conversation_id, ids[:limit]))
    query = (
        select(
            session.conversation_id,
            func.count(),
            func.count(func.nullif(session.outcome != "failed", True)),
            func.sum(session.cost_usd),
            func.sum(session.unpriced_turns),
            func.max(session.seen_ns),
            first_request.scalar_subquery(),
        )
        .where(*where)
        .group_by(session.conversation_id)
        .order_by(func.max(session.seen_ns).desc())
    )
    return [ConversationInfo(*row) for row in reader.rows(query.limit(limit))]


def user_of(reader: Reader, info: SessionInfo) -> str | None:
    """Whose session it is, if an attribute says."""
    held = table(SessionAttribute).c
    query = select(held.value).where(held.session_key == info.key, held.name.in_(USER_ATTRIBUTES))
    return next((str(value) for (value,) in reader.rows(query)), None)


def _keys(reader: Reader, conversation_id: str | None) -> list[int]:
    is_member: ColumnElement[bool] = SESSION.c.conversation_id == (conversation_id or "")
    query = select(SESSION.c.key).where(is_member).order_by(SESSION.c.seen_ns, SESSION.c.key)
    return [key for (key,) in reader.rows(query)]


def _findings(reader: Reader, infos: Sequence[SessionInfo]) -> dict[int, list[Finding]]:
    """The findings of those that have any, with the cause first."""
    troubled = {info.key: info for info in infos if info.findings}
    query = select(NOTE.c.session_key, NOTE.c.verdict)
    with reader.store.database.reading() as db:
        feedback = FeedbackIndex(
            db, (n for it in troubled.values() for n in (it.id, it.external_id))
        )
    found = {}
    for key, verdict in reader.rows(query.where(in_list(NOTE.c.session_key, list(troubled)))):
        info = troubled[key]
        ruling = rule(decode_verdict(verdict), feedback.latest(info.id, info.external_id))
        causes = [ruling.cause] if ruling.cause else []
        found[key] = causes + [it for it in ruling.findings if it != ruling.cause]
    return found


def _tools(reader: Reader, keys: Sequence[int]) -> dict[int, list[tuple[str, int, int]]]:
    use = table(ToolUse).c
    query = select(use.session_key, use.tool, func.sum(use.calls), func.sum(use.errors))
    query = query.where(in_list(use.session_key, keys)).group_by(use.session_key, use.tool)
    tools: dict[int, list[tuple[str, int, int]]] = {}
    for key, name, calls, errors in reader.rows(query):
        tools.setdefault(key, []).append((name, calls, errors))
    return tools


def _fill_messages(reader: Reader, requests: list[Request]) -> None:
    with reader.store.database.reading() as db:
        stored = load_exchanges(db, (request.info.key for request in requests))
    chat: list[Message] = []
    prompts: set[str | None] = set()
    thinned: list[Request] = []  # since the last one that has its spans
    for request in requests:
        info = request.info
        if info.detail == "none":
            request.messages = [Message("user", info.request)] if info.request else []
            thinned.append(request)
            continue
        messages = stored.get(info.key)
        if messages is None or thinned or not chat:
            inference = TurnInference(reader.store.load(info.id))
            messages = exchange(inference)
            turn = first_turn(inference)
            sent = turn.new_messages if turn else ()
            history = [it for it in sent[: history_end(sent)] if it.role != "system"]
            unclaimed = _restore(thinned, history)
            if not chat:
                requests[0].messages[:0] = unclaimed
            chat += [message for it in thinned for message in it.messages]
            thinned = []
        prompt = [it for it in messages[:1] if it.role == "system"]
        said = messages[len(prompt) :]
        said = said[_repeated(chat, said) :]
        request.messages += said
        if info.prompt_hash not in prompts:
            # The first prompt opens the chat, even where only a later request still has it.
            (request if prompts else requests[0]).messages[:0] = prompt
            prompts.add(info.prompt_hash)
        chat += said


def _restore(thinned: list[Request], history: list[Message]) -> list[Message]:
    """Give thinned requests their messages back from a later one's history. Returns the rest."""
    end = len(history)
    for request in reversed(thinned):
        asked = request.info.request
        places = (at for at in range(end - 1, -1, -1) if history[at].role == "user")
        start = next((at for at in places if asked and history[at].content.startswith(asked)), None)
        if start is not None:
            request.messages, end = history[start:end], start
    return history[:end]


def _repeated(chat: list[Message], said: list[Message]) -> int:
    """How many of a request's first messages are the chat's last.

    A transcript may hold all that came before it, and a request that got no answer is sent again
    with the next. The user's last message is always new, even if it says the same again.
    """
    last_asked = max((at for at, it in enumerate(said) if it.role == "user"), default=0)
    for count in range(min(last_asked, len(chat)), 0, -1):
        if chat[-count] == said[0] and chat[-count:] == said[:count]:
            return count
    return 0
