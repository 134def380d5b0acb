"""How tools word their errors, in plain text.

An error announces itself in its opening words. Text that mentions errors further on is data.
"""

import re
from collections.abc import Callable
from functools import cache, partial

HEAD_CHARS = 400
# Past this size, a text that opens like an ordinary sentence is a document and not a complaint.
_SENTENCE_CHARS = 600


def lazy_pattern(source: str) -> Callable[[], re.Pattern[str]]:
    """Compile on first use: these take many milliseconds, and most commands read no text."""
    return cache(partial(re.compile, source, re.IGNORECASE | re.VERBOSE))


def folded_pattern(source: str) -> Callable[[], re.Pattern[str]]:
    """The same for text that is in lower case already. Ignoring case takes twice as long."""
    return cache(partial(re.compile, source, re.VERBOSE))


# What loops put before a result that they send as an ordinary message.
_PREFACE = lazy_pattern(r"""
    (?: observation | (?:tool|function)(?:[ ]\S+){0,2}?[ ](?:result|output|response|returned)
      | (?:result|output|response)(?:[ ](?:of|from|for)(?:[ ][^\s:]+){1,3})?
      | (?:工具|函数)[^:：\n]{0,40}?(?:结果|返回|输出) | 观察(?:结果)? | (?:执行)?结果
    ) \s*[:：]\s*
  | <(?:tool_|function_)?(?:response|result|output|observation)s?(?:[ ][^>\n]{0,80})?>\s*
  | \#+[ ]result\s*\n
""")

_DECORATION = re.compile(r"(?:\x1b\[[\d;]*m|[\s*_`\"'!⚠️❗❌✗✘✖🚫⛔🛑🔴\ufeff])+")
_CROSSES = frozenset("❌✗✘✖🚫⛔🛑")

_EXCEPTION = r"(?-i:(?:[a-z_][\w]*\.)*[A-Z]\w*(?:Error|Exception|Timeout|NotFound|DoesNotExist))"
_HTTP_REASON = r"""(?:bad[ ](?:request|gateway)|unauthori[sz]ed|forbidden|not[ ]found|conflict
    |method[ ]not[ ]allowed|(?:request|gateway)[ ]time-?out|unprocessable|too[ ]many[ ]requests
    |internal[ ]server|service[ ](?:temporarily[ ])?unavailable|(?:client|server)[ ]error)"""

# A few words that say what went wrong: "Weather API", but not "Trial and" or a list's "1.".
_SUBJECT = r"(?:(?!(?:and|or|of|the[ ]\w+[ ]of|about|an?|is)[ ]|\d+\.|-)[\w./'`-]+[ ]){0,4}?"

# Openings that label the text as an error, however long it goes on.
_LABELLED = folded_pattern(rf"""
    {_SUBJECT}
    (?: (?:error|exception|failure) \**
        (?: [ ]?[:：!] | [ ][-–—][ ] | [ ]?[(\[][\w .-]{{1,40}}[)\]]:?(?:\s|$) | [ ][a-z]*-?\d+:
          | [ ]code:?[ ]-?\d+[ ]?[-:] | \.?\s*\Z )
      | (?:error|exception)[ ](?:while|when|during|occurr?ed|encountered)\b
      | error[ ](?:in|on|at|from|with|for|\w+ing)\b [^\n]{{0,200}}? (?::\s|:\Z)
      | failed(?:[ ]with[ ][^\n:]{{1,40}})?[:：] )
  | (?:(?:http|api|mcp|rpc)[ ])?error[ ]-?\d{{3,}}\b
  | [\[<(【] (?:[a-z\d]+[ _]){{0,3}}? (?:error|exception|failed|fatal|错误|失败|异常) (?:[\]>)】]|:)
  | (?:failed|unable)[ ]to[ ][^\n]{{1,200}}?:\s
  | (?:i|we)[ ](?:encountered|got|ran[ ]into)[ ]an[ ]error[ ](?:while|when)
  | (?:the[ ])?call[ ]to[ ](?:the[ ])?(?:tool[ ])?\S+[ ]failed
  | command[ ][^\n]+?returned[ ]non-zero
  | traceback[ ]\(most[ ]recent | exception[ ]in[ ]thread | \[(?:errno|winerror)[ ]-?\d+\]
  | (?:sorry,[ ]|oops[,!][ ])? (?:there[ ]was[ ]|encountered[ ])? an?[ ](?:\w+[ ]){{0,2}}
        (?:error|exception)[ ](?:(?:has[ ])?occurr?ed|was[ ](?:raised|thrown|encountered))
  | there[ ]was[ ]an[ ](?:error|issue|problem)[ ](?:\w+ing|while|with)
  | \d+[ ]validation[ ]errors?\b
  | (?:fatal|panic|failed|err)[:：!] | -err[ ] | npm[ ]err
  | (?:http(?:/[\d.]+)?|status(?:[ ]code)?):?[ ][45]\d\d\b | [45]\d\d[:\s-]+{_HTTP_REASON}
  | (?:client|server)[ ]error[ ]'?[45]\d\d\b | \[ssl:[ ]
  | <(?:!doctype[ ]|html)[\s\S]{{0,200}}?<title>\s*[45]\d\d[:\s-]+{_HTTP_REASON}
  | (?:tool|function)(?:[ ]\S+){{0,3}}?[ ](?:failed|raised|threw|errored|timed[ ]out)\b
  | (?:command|process|script)[ ](?:failed|exited|finished)[ ]with[ ][a-z -]{{0,20}}[1-9]
  | (?:unknown|no[ ]such)[ ](?:tool|function)\b | 未知的?(?:工具|函数)
  | (?:tool|function)(?:[ ]\S+)?[ ](?:not[ ]found|does[ ]not[ ]exist)
  | exit[ ](?:code|status):?[ ]-?[1-9]
  | (?:fehler|erreur|errore?|erro|fout|błąd|hata|ошибка|エラー|오류|에러|lỗi)[ ]?[:：]
""")
_CHINESE_LABEL = folded_pattern(r"""
    [^\s:：，。,=]{0,24}?(?:[ ][^\s=]{1,40}[ ][^\s:：，。,]{0,8}?)?
    (?:错误|錯誤|失败|失敗|异常|異常|出错|出錯|报错)(?:了|信息|原因)?[ ]?[:：(（]
""")
# Labels that are known by their letter case: a compiler's, an exception's class, an errno.
_CASED_LABEL = lazy_pattern(rf"""
    (?-i: [a-z][\w./-]*(?::\d+)*:[ ](?:fatal[ ])?error: | \([a-z]\w*\.errors?\.[A-Z]\w+\)
        | E[A-Z]{{4,12}}:[ ][a-z] )
  | \(?{_EXCEPTION} (?: [:()] | [ ]\[\w+\]: | [ ]-[ ] | \s*\Z )
""")

# Openings that a document could share, so that they count only in a short text.
_COMPLAINT = folded_pattern(r"""
    (?:sorry,?[ ])?(?:(?:i|we)[ ](?:was[ ]|am[ ]|were[ ])?)?
        (?:failed[ ]to|unable[ ]to|could[ ]?n[o']t|can[ ]?not|can't)[ ]
  | error[ ](?:in|on|at|from|with|for|\w+ing)\b
  | (?:invalid|unsupported|unrecogni[sz]ed|malformed|illegal|insufficient)\b
  | (?:incorrect|wrong|bad)[ ](?:api|password|username|credentials|token|param|arg|format)
  | (?:unknown|missing)[ ](?:required|tool|function|action|command|method|arg|param|field|api)
  | (?:unauthori[sz]ed|forbidden|bad[ ]request|not[ ]authori[sz]ed|not[ ]enough|timeout)
        (?:[:.!]\s*(?!\s*\d)|\Z|[ ](?:to|after|while|of|error|exceeded))
  | no[ ]such[ ] | too[ ]many[ ]requests | something[ ]went[ ]wrong | rate[ -]limited
  | no[ ](?:tool|function)[ ](?:named|called|found|with)
  | you[ ](?:do[ ]not|don't)[ ]have[ ](?:permission|access)
  | (?:(?:ba|z|da)?sh|/bin/\w+|cat|ls|cd|rm|cp|mv|mkdir|grep|curl|python3?):[ ].*
        (?:not[ ]found|no[ ]such|denied|cannot|can't|could[ ]not|failed)
  | no[ ](?:\w+[ ]){1,3}(?:provided|configured)\b | please[ ]provide[ ]an?[ ](?:valid|api|url|query)
  | (?:(?!(?:that|which|or[ ]already|results?[ ]for)\b)
        (?:'[^'\n]*'|"[^"\n]*"|[^\s:,('"][^\s:,]*(?<![.!?]))[ ]){0,7}?
    (?: not[ ]found | does[ ]?n[o']t[ ]exist | timed[ ]out | already[ ]exists
      | (?:permission|access)[ ](?:is[ ]|was[ ])?denied | connection[ ](?:refused|reset)
      | (?:limit|quota|deadline|retries)[ ](?:was[ ]|has[ ]been[ ])?exceeded
      | (?:service|server|api|tool|database|backend)[ ](?:is[ ])?(?:\w+ly[ ])?
            (?:unavailable|not[ ]available|unreachable)
      | (?:session|token|key|credentials|login)[ ](?:has[ ]|have[ ]|is[ ])?(?:been[ ])?
            (?:expired|revoked)
      | (?:index(?:er)?|page|row|column|offset|value|day|month)(?:[ ]\S+)?[ ](?:is[ ])?
            out[ -]of[ -](?:range|bounds)
      | (?:rate[ ]limit|quota)[ ](?:was[ ]|has[ ]been[ ])?(?:reached|exhausted)
      | exceeds[ ](?:the[ ])?(?:max|limit|allowed) | (?:authentication|login)[ ](?:is[ ])?required
      | (?:could[ ]not|cannot)[ ]be[ ]
            (?:found|parsed|reached|opened|read|loaded|completed|processed)
      | is[ ](?:invalid|not[ ]a[ ]valid|not[ ]valid|a[ ]required[ ]property)
      | (?:parameter|argument|field|variable|key|token|package|path|url|id|name|query)s?
            (?:[ ]\S+)?[ ](?:is|are)[ ](?:required|missing)
      | not[ ](?:supported|configured|installed|initiali[sz]ed|authenticated|logged[ ]in)
      | (?:key|token|credentials|variable)[ ](?:are[ ]|is[ ])?not[ ](?:set|provided)
      | cannot[ ]be[ ](?:empty|null|none|negative) | (?:was|were)[ ]?n[o']t[ ]able[ ]to
      | must[ ]be[ ](?:provided|specified|one[ ]of|between|positive|greater|non-|in[ ]the[ ]format
            |an?[ ](?:valid|positive|non-|string|number|integer|list))
      | (?:api|request|connection)[ ]timeout(?=[.:!]|\Z) | failed(?=[.!]|\Z|[ ](?:due|because))
      | (?:request|call|execution|operation|query|search|lookup|fetch|command|connection|download
          |upload|authentication|authorization|login|validation|conversion|parsing)[ ]failed
    ) \b
  | no[ ](?:\w+[ ]){1,2}is[ ](?:currently[ ])?(?:loaded|open|selected|connected)\b
  | no[ ](?:active|open)[ ](?:session|connection|browser|page|document)s?\b
  | (?:oops|whoops)\b
  | you[ ](?:have[ ])?(?:exceeded|reached)[ ](?:your|the)[ ](?:\w+[ ]){0,2}(?:quota|limit)
  | at[ ]least[ ]one[ ](?:\w+[ ]){1,4}(?:is[ ]required|must)
  | only[ ](?:\S+[ ]){1,5}(?:is|are)[ ]supported | (?:request[ ]entity|payload)[ ]too[ ]large
  | (?:(?:this|the)[ ])?(?:action|operation|method|request)[ ](?:is[ ]|was[ ])?
        (?:not[ ](?:allowed|permitted)|aborted|rejected|blocked)
  | [^\n=]{0,120}?\b(?:received|returned|got|responded[ ]with)[ ]
        (?:http|status)[ ](?:code[ ])?[45]\d\d\b
  # Whatever the trouble is, a line that ends by asking for another try reports one.
  | [^\n=]{1,160}?[.,;!][ ](?:please[ ](?:try[ ]again|retry)|try[ ]again[ ]later)[^\n]{0,40}\Z
""")
# What `str(error)` gives for the exceptions of runtimes, drivers and clients, with no class name.
_BARE_EXCEPTION = lazy_pattern(r"""
    # First, the operation may be named: "page.goto: ", "Pool(host='a'): " or "open /srv/a: ".
    (?:\w+(?:(?:\.\w+)+|\([^)\n]*\)|(?:[ ]\w+)?[ ][\w-]*[./][^\s]*):[ ])?
    (?: [\w.<>]+\(\)[ ](?:missing[ ]\d|got[ ](?:an[ ]unexpected|multiple)|takes[ ]\d|argument[ ])
      | [\w.-]+'[ ](?:object|not[ ]supported|codec)[ ]
      | (?:module|name)[ ]'[\w.]+'[ ](?:has|is)[ ]no
      | [\w$.()]+[ ]is[ ]not[ ](?:a[ ](?:function|constructor)|defined|iterable)\s*\Z
      | expected[ ][^\n]{1,60}?(?:,|[ ]but)[ ](?:got|received) | executable[ ]does[ ]?n[o']t
      | object[ ]of[ ]type[ ] | no[ ]module[ ]named | can[ ]only[ ](?:concatenate|join|use)[ ]
      | (?:too[ ]many|not[ ]enough)[ ]values | \w+[ ]indices[ ]must[ ]be | unhashable[ ]type
      | maximum[ ](?:recursion|call[ ]stack)
      | (?:(?:\w+[ ])?(?:division|modulo)[ ]by[ ]zero | out[ ]of[ ]memory | broken[ ]pipe
          | segmentation[ ]fault) (?:[.:!]|\s*\Z|[ ]\(core)
      | unexpected[ ](?:token|end[ ]of|eof|character|keyword|status|response|error)\b
      | [^\n:=]{1,60}:[ ]line[ ]\d+[ ]column[ ]\d+[ ]\(char | time[ ]data[ ]'
      | (?:near[ ]\S+[ ])?syntax[ ]error(?:[ ](?:at|in|near)\b|\s*\Z)
      | [^\n:=]{1,80}[ ](?:violates[ ][\w -]{1,12}[ ]constraint|constraint[ ]failed)
      | database[ ]is[ ]locked | deadlock[ ]detected | duplicate[ ](?:entry|key)[ ]['v]
      | (?-i:(?:[a-z]\S*[ ]){0,2}
            E(?:CONN|NOT|NO[EDSM]|TIMEDOUT|ACCES|PERM|PIPE|HOST|NET|ADDR|AI_|EXIST)[A-Z]*\b
          | (?:net::)?ERR_[A-Z_]+\b)
      | max[ ]retries[ ]exceeded | timeout[ ]\d+[ ]?m?s[ ]exceeded | socket[ ]hang[ ]up
      | (?:connection|server|socket)[ ](?:aborted|disconnected|closed[ ](?:by|unexp|before))
      | (?:connect:[ ])?connection[ ](?:refused|reset) | no[ ](?:such[ ]|space[ ]left)
      | permission[ ]denied | (?:network|host)[ ]is[ ]unreachable | i/o[ ]timeout
    )
  | (?-i:[a-z]+_\w+)'?[ ]must[ ]
""")
_CHINESE_COMPLAINT = folded_pattern(r"""
    (?:抱歉|对不起)?[，,]?
    (?: 无法 | 無法 | 未能 | 无效 | 非法 | 不支持 | 缺少(?:必|参数) | 未(?:配置|设置|登录|安装|提供)
      | 请(?:提供|输入)(?:有效|正确) | 请先(?:登录|配置|设置)(?![^\n]*即可)
      | [^\n=]{1,60}?[，,。]请(?:稍[后候]再?(?:重?试)|重试|重新(?:登录|输入))[。！!]?\Z
      | (?:您|你)?(?:没有权限|无权(?:限|访问|操作))
      | 未知的?(?:工具|函数|错误|操作|命令)
      | (?:未找到|找不到|没有找到|未查询到)(?!.{0,30}(?:相关|结果|匹配|任何|符合))
      | 没有(?:这个|该|此|名为.{1,40})(?:工具|函数)
      | [^:：，。,=\n]{0,40}?
        (?: 失败 | 失敗 | 出错了? | 错误 | (?:发生|出现|系统|网络|服务|连接|调用|执行|请求|接口)异常
          | 超时
          | 不存在 | 未找到 | 未注册 | 无效 | 不合法 | 不能为空 | 权限不足 | 余额不足
          | [无没]有?权限 | 不可用 | 被拒绝 | 过于频繁 | 失敗しました | エラーが発生しました
          | 参数缺失 | 被重置 | 已?达到?上限 | 需要\w{0,4}权限
          | 不正确 | 有误 | 已存在 | (?:系统|服务器?|网络)繁忙
          | 超[出过]\w{0,4}(?:限制|上限|范围)
          | (?:登录|会话|令牌|密钥|凭证|授权|token|key|cookie).{0,6}(?:过期|失效)
          | (?:配额|额度)(?:不足|已用[完尽])
        ) (?:[:：，。,.!！]|\s*\Z|[ ]*[(（])
    )
""")

# The same words in a measure, a count of none, a denial, or the verdict of a test that ran.
_ALL_WELL = folded_pattern(r"""
    (?:[^\s:]+[ ]){0,4}?
    (?: (?:no|0|zero|without|last|previous|common|standard|std|squared?|absolute|relative|mean
          |percent(?:age)?|margin[ ]of|rounding|training|test|heart|kidney|renal|liver|organ)
        [ ](?:errors?|exception|failure)\b
      | (?:error|exception|failure|failed|err)[ ]?:[ ]*
        (?: (?:none|null|nil|false|n/a|0)[ ]*(?:[\n,.;]|\Z)
          | [±]?\d*\.\d+(?:e-?\d+)?%?\s*(?:[\n,;]|\Z)
          | \d\d?[ ]*[,\n] )
    )
  | (?:\S+[ ]){0,3}?error[ ](?:handling|reporting|logging|tracking|monitoring|correcting)
        (?:[ ](?:in|with|for|and|is|that|best|guide|codes?)\b|[ ]?[:\n]|\Z)
  | (?:invalid|unsupported|malformed)[ ]\w+s(?:[ ]\w+ed|[ ]found)?:[ ]\d+\s*(?:\n|\Z)
  | \w+[ ]reset[ ]successfully\.?\s*\Z
  | (?:\w+[ ]){1,2}(?:required|expired|denied|exceeded)(?:[ ]count)?:[ ](?:no|false|0)\s*(?:\n|\Z)
  | (?:[^\s:]+[ ]){0,4}?(?:test|check|probe|ping|assertion)s?[ ]failed
  | (?:[^\s:]+[ ]){0,4}?(?:if|when|whether|none|no|never|0)[ ](?:\S+[ ]){0,4}?
        (?:failed|timed[ ]out|not[ ]found|already[ ]exists)
  | [^=\n]{0,20}?(?:[无没未][有发现检测到出生任何明显见]{0,6}(?:错误|异常|失败|超时)
      | (?:错误|异常|失败)[:：]\s*(?:无|没有|0|\d+[ ]?[条个次项])(?:[\s，。,条个次项]|\Z)
      | 常见(?:错误|异常) | 成功.{0,20}失败)
""")
_LOG_LINE = re.compile(r"^\W?(?:[\d:.,TZ /-]{8,30}\W{0,3})?(?:INFO|DEBUG|WARN(?:ING)?)\b", re.M)
_TRACEBACK = "Traceback (most recent call last):"
_TRACEBACK_CHARS = 4_000
_ENDS_RAISED = re.compile(rf"\n  .*\n{_EXCEPTION}\b.*\s*\Z")
_TRACEBACK_END = re.compile(r"^[A-Za-z_][\w.]*(?::.*)?$", re.MULTILINE)

_UNKNOWN_TOOL = folded_pattern(r"""
    \b(?:unknown|unrecogni[sz]ed|unsupported|undefined|invalid|unregistered|no[ ]such)[ ]
        (?:tool|function(?![ ]call))(?:[ ]name)?\b(?![ ](?:call|input|arg|param|output|result|use))
  | \b(?:tool|function)(?:[ ]named|[ ]with[ ]name)?:?(?:[ ][^\s:(]+)?[ ](?:is[ ]|was[ ])?
        (?:not[ ](?:found|registered|defined|recogni[sz]ed)|does[ ]?n[o']t[ ]exist)
  | \bis[ ]not[ ]an?[ ](?:valid|known|registered|available)[ ]tool | \bno[ ]tool[ ](?:named|called)
  | \bunavailable[ ]tool | nosuchtool | (?:unknown|notfound)tool | toolnotfound
  | (?:未知|不存在|不支持|未注册|未定义|无效)的?(?:工具|函数)(?!参数|调用)
  | (?:未找到|找不到|没有找到|没有)(?:这个|该|此|名为.{1,60}?的)?[ ]?(?:工具|函数)
  | (?:工具|函数)[ :：]*[\w'"`“”「」.-]{0,60}?(?<![\u4e00-\u9fff]{3})[ ]?(?:不存在|未找到|未注册)
""")
_BAD_ARGUMENTS = folded_pattern(r"""
    \(\)[ ](?:missing[ ]\d+[ ]required|got[ ]an[ ]unexpected[ ]keyword|got[ ]multiple[ ]values)
  | \binput[ ]validation[ ](?:error|failed) | inputvalidationerror | is[ ]a[ ]required[ ]property
  | validation[ ]errors?[ ]for[ ](?:input|call\[|\w+(?:arguments|args|input|params)\b)
  | \binvalid[ ](?:json[ ])?
        (?:tool[ ](?:call[ ])?(?:input|arguments)|(?:arguments|input)[ ]for[ ]tool)
  | \b(?:parse|parsing|decode|decoding|invalid[ ]json[ ]in)[ ](?:the[ ])?(?:\w+[ ])?arguments
  | \barguments[ ](?:are|is|were)[ ]not[ ]valid[ ]json
  | \bmissing[ ]required[ ](?:argument|parameter)
  | 参数(?:解析|校验|验证)(?:失败|错误) | 缺少必[需要填]的?参数
""")
_TIMEOUT = lazy_pattern(r"""
    (?:[^:：\n]{0,60}[:：][ ]?)?
    (?: (?-i:[\w.]*(?:Timeout(?:Error|Exception|Expired)|[a-z]Timeout))\b
      | (?:the[ ])?(?:tool|function)(?:[ ]\S+){0,2}?[ ]timed[ ]out | 工具.{0,40}?超时 )
  | (?:the[ ])?(?:(?:request|call|operation|execution|command)[ ])?timed[ ]out
  | (?:请求|调用|执行|操作)超时
""")
_UNAWAITED = lazy_pattern(r"""
    (?:^|[:=：]\s*)["']?
    (?: <(?:coroutine|async_generator)(?:[ ]object[ ][\w.<>]+[ ]at[ ]0x[0-9a-f]+)?>
      | <(?:Task|Future)[ ]pending\b.*> | \[object[ ]Promise\] | Promise[ ]\{[ ]<pending>[ ]\} )
    ["'}\]\s]*\Z
""")


def error_text(text: str, *, labelled_only: bool = False) -> str | None:
    """Return the error that `text` reports, or None if it reports none."""
    decoration = _DECORATION.match(text, 0, 40)
    start = decoration.end() if decoration else 0
    head = text[start : start + HEAD_CHARS]
    lower = head.lower()
    may_be_chinese = not head.isascii()
    if (
        _LABELLED().match(lower)
        or _CASED_LABEL().match(head)
        or (may_be_chinese and _CHINESE_LABEL().match(lower))
    ):
        if _ALL_WELL().match(lower) or _LOG_LINE.search(head):
            return None
        return last_exception(text) if head.startswith(_TRACEBACK) else text.strip()
    if _TRACEBACK in text[-_TRACEBACK_CHARS:] and _ENDS_RAISED.search(text[-HEAD_CHARS:]):
        # A program that printed something, and then crashed.
        return None if labelled_only else last_exception(text)
    if labelled_only or len(text) > _SENTENCE_CHARS:
        return None
    complains = (
        _COMPLAINT().match(lower)
        or _BARE_EXCEPTION().match(head)
        or (may_be_chinese and _CHINESE_COMPLAINT().match(lower))
        or (start and "\n" not in head.rstrip() and not _CROSSES.isdisjoint(text[:start]))
    )
    return text.strip() if complains and not _ALL_WELL().match(lower) else None


def without_preface(text: str) -> str | None:
    """Return what follows a label such as "Observation:", or None if there is no such label."""
    preface = _PREFACE().match(text, 0, HEAD_CHARS)
    return text[preface.end() :] if preface else None


def kind_of(error: str) -> str:
    """Tell from an error's words whether the model, the clock or the tool was at fault."""
    head = error[:HEAD_CHARS]
    if _UNKNOWN_TOOL().search(head.lower()):
        return "unknown_tool"
    if _BAD_ARGUMENTS().search(head.lower()):
        return "bad_arguments"
    return "timeout" if _TIMEOUT().match(head) else "tool_error"


def is_unawaited(text: str) -> bool:
    """Whether a text is only the printed form of work that was never run."""
    return (
        len(text) < 300 and ("<" in text or "Promise" in text) and bool(_UNAWAITED().search(text))
    )


def last_exception(traceback: str) -> str:
    """The type and message that a traceback ends on."""
    line = _TRACEBACK_END.search(traceback, max(0, traceback.rfind(_TRACEBACK)))
    return traceback[line.start() if line else 0 :].strip()
