"""Which words of a sentence are worth searching for, and which matches are worth showing.

Chinese has no spaces, so it is cut into overlapping pairs of characters: that finds two-character
words, which FTS5's trigrams miss, and needs no dictionary. FTS5 stems the English.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

MAX_TERMS = 200
LONG_QUERY = 40
"""With more terms than this, as in a pasted log, one shared word is chance."""

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_ENGLISH_FILLER = """
    a about add after again all also always am an and any are as at be because been before being both but by
    can change check code continue could did do does doing don done each else file files fix for from get
    give had has have he hello help her here hi him his how i if in into is isn it its just know let like ll
    look make may me more most much must my need never new no not now of off ok okay on once one only or
    other our out over please py re run same see she should show so some such take tell than thank thanks
    that the their them then there these they thing this those to too try up us use used uses using ve very
    want was way we were what when where which while who why will with work would write yes you your
"""
_CHINESE_FILLER = re.compile(
    "为什么|怎么样|什么|怎么|怎样|如何|哪里|哪个|哪些|一个|一下|一些|一律|这个|那个|这些|那些|这里|这样|可以|能否|是否"
    "|需要|应该|必须|不要|不能|没有|已经|然后|现在|还是|或者|以及|并且|但是|如果|因为|所以|时候|帮忙|麻烦|谢谢|你好"
    "|继续|看看|使用|进行|修改|添加|问题|代码|文件|项目|[的了吗呢吧啊呀我你您他她它们这那是把帮]"
)


def indexed(fact: str) -> str:
    """The text that FTS5 is given for a fact. Every Chinese character starts one term."""
    terms = []
    for run, word in _RUN.findall(_folded(fact)):
        terms += [word] if word else [run[start : start + 2] for start in range(len(run))]
    return " ".join(terms)


def search_terms(query: str) -> list[str]:
    """The query's telling words, as FTS5 phrases."""
    filler = set(_ENGLISH_FILLER.split())
    runs = _RUN.findall(_CHINESE_FILLER.sub(" ", _folded(query)))
    if len(runs) == 1 and len(runs[0][0]) == len(query.strip()) == 1:
        return [f'"{runs[0][0]}"*']  # a lone character is a word only when it is all that was asked
    terms = []
    for run, word in runs:
        if len(word) > 1 and word not in filler:
            terms.append(word)
        terms += [run[start : start + 2] for start in range(len(run) - 1)]
    return [f'"{term}"' for term in dict.fromkeys(terms)][:MAX_TERMS]


def relevant(shared: Mapping[int, set[str]], query_terms: int) -> list[int]:
    """Order facts by the terms that each shares with the query, and drop those that only tag along.

    A term counts for less the more facts have it. A fact tags along when it scores under half
    the best and shares no term that better facts have not covered.
    """
    enough = 2 if query_terms > LONG_QUERY else 1
    spread = Counter(term for terms in shared.values() for term in terms)
    scores = {
        fact: math.fsum(spread[term] ** -0.5 for term in terms)
        for fact, terms in shared.items()
        if len(terms) >= enough
    }
    kept: list[int] = []
    covered: set[str] = set()
    for fact in sorted(scores, key=lambda fact: -scores[fact]):
        if not shared[fact] <= covered or scores[fact] >= scores[kept[0]] / 2:
            kept.append(fact)
            covered |= shared[fact]
    return kept


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
