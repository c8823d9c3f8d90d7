"""The names that people usually give their columns."""

import re
from functools import lru_cache

from streamclf.results import fold_label


@lru_cache(4096)
def fold_name(name: str) -> str:
    """`Ticket_Text`, `ticket text` and `ticketText` are one name."""
    return re.sub(r"[\s_.-]+", "", fold_label(name))


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


TITLE = _names("title subject headline summary shortdescription 标题 主题")
BODY = _names(
    "text tokens body content message description sentence review comment tweet post question query utterance "
    "document abstract sms ticketdescription tickettext messagetext reviewtext commenttext 文本 内容 正文 评论 描述"
)
LABEL = _names(
    "label labels category class intent topic tag tags target sentiment type queue department tickettype "
    "标签 类别 分类 类型"
)
VECTOR = _names("vector embedding")
ID = _names("id")
TOTAL = _names("total totals grandtotal sum 合计 总计")
ROW_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # As pandas heads one.
ROLES = (TITLE, BODY, LABEL, VECTOR, ID)
