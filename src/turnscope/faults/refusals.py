"""Knows a result which says that a person would not let the tool run. That is no error."""

import re

from turnscope.faults.error_text import folded_pattern
from turnscope.records import Fault

# "The user does not have permission" and "access denied for user" are errors, and do not match.
_DENIAL = folded_pattern(r"""
    (?<!for[ ])\b(?:user|human|operator|reviewer)[ ](?:has[ ]|explicitly[ ])?
        (?: (?:denied|rejected|declined|refused|cancell?ed|aborted|skipped|interrupted|disapproved)
              (?![ ]access|[ ](?:the[ ]|their[ ])?(?:order|subscription|invit|account|booking))
          | (?:did[ ]?n[o']t|does[ ]?n[o']t[ ]want[ ]to|chose[ ]not[ ]to)[ ]
              (?:approve|allow|confirm|proceed|run|take[ ]this) )
      | (?:^\W*(?:error\W+)?|\b(?:tool|call|execution|action|command|operation|request|permission
            |approval|edit)\b[^.\n]{0,60}?)
          (?:denied|rejected|declined|cancell?ed|aborted|interrupted|not[ ]approved)[ ]by[ ]
          (?:the[ ]|an?[ ])?(?:user|human|operator|reviewer)
      | \btool[ ](?:call|execution|use)[ ]was[ ](?:denied|rejected|not[ ]approved)\W*$
      | ^\W*(?:error\W+)?(?:approval[ ](?:was[ ])?
          |permission[ ]to[ ]use[ ].{1,80}[ ]has[ ]been[ ])denied
      | 用户已?(?:拒绝|不同意|未批准|不允许) | 被用户(?:拒绝|取消|中止)
      | 用户已?(?:取消|中止|中断)了?(?:本次|此次|该|此|这次)?(?:操作|执行|调用|工具)
""")
# A far quicker test, which every denial passes.
_WHO_DENIES = re.compile(r"user\b|human|operator|reviewer|tool|approval|to use|用户")
_DENIAL_TYPE = re.compile(
    r"(?:User|Approval|Human)(?:Denied|Rejected|Declined)|(?:Denied|Rejected)ByUser"
)


def is_denial(text: str) -> bool:
    """Whether a result or an error opens by saying that the user turned the call down."""
    head = text[:160].lower().replace("user_", "user ").replace("_by_", " by ")
    return _WHO_DENIES.search(head) is not None and _DENIAL().search(head) is not None


def is_denied(fault: Fault) -> bool:
    """Whether what was raised or flagged as an error is such a refusal."""
    return bool(_DENIAL_TYPE.search(fault.type or "")) or is_denial(fault.message)
