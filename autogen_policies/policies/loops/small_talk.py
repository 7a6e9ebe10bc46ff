"""Words that carry no content: grammar, thanks, farewells and offers of help.

Courtesy never counts against a message. It only fails to count for it, so polite agents that work are safe.
The lists make a stall show sooner; in other languages it shows once sentences repeat.
"""

from __future__ import annotations

import re

_COURTESY = """
    thank thanks thankful grateful gratitude appreciate appreciated appreciation welcome pleasure glad happy
    delighted pleased cheers bye goodbye farewell care luck wish wishes wishing regards likewise enjoy kind anytime
    great wonderful help assist assistance question questions anything else hesitate sorry apologies apologize
    apologise agree agreed blank empty message nothing waiting ready nice lovely day soon
    gracias nada placer gusto adiós luego ayuda ayudar ayudarte igualmente agradezco cuídate pronto
    merci rien plaisir revoir bientôt journée prie aider
    danke dank bitte gern gerne tschüss wiedersehen ebenfalls gleichfalls helfen
    obrigado obrigada prazer tchau ajudar grazie prego piacere arrivederci ciao
    спасибо пожалуйста благодарю свидания пока помочь взаимно
"""
_FILLER = """
    a able about absolutely accomplished achieved add additional advice afternoon again ahead all along already
    alright also always am amazing an and another any anymore anyone appears are arise arises around as ask assisting
    at available away awesome back be been begin being best bet better bless both bother bravo brilliant brings but
    by call came can certainly chance chat chatting collaborating collaboration come comes complete completed
    concerns confusion congratulations continue conversation could couldn course d day days dear deeply definitely
    delight did didn do does doing don done effort efforts either encouragement endeavors enjoyed evening ever
    everybody everyone everything exactly excellent fantastic feedback feel feeling fine finished folks for forward
    free friend from further future get getting give go goes going good goodnight got guidance had has have haven
    having hear hello helped helpful helping here hey hi honor honour hope how i if immensely in inconvenience
    incredibly indeed information input inquiries is isn it its job just keep kindly kindness know kudos later let
    like ll look looking looks lot lots love m make many mate may me means meant mention might million mind mine
    mistake misunderstanding moment more morning most much mutual my need needed needs never new next night no not
    note noted now of offer offering oh ok okay on once one only opportunity or other our out outstanding over own
    patience perfect perhaps please positive posted problem proceed proceeding proud provide provided providing
    queries quite re reach really receive received remain remains reply request requests require required respond
    response rest return right s safe said same say see seem seems send sent sentiment service share shortly should
    side simply sincere sincerely so something sounds speak splendid stand standing started starting stay steps still
    success successful such superb support sure sweet t take talk talking task tasks team teamwork tell terrific text
    than that the them then there these they things think this thought thoughtful through time to today together too
    touch tremendous trouble true truly try type understand understood until up us use useful valuable value ve very
    want wanted warm warmly was wasn way we week weekend welcomed well were what whatever when whenever where which
    who whole wholeheartedly why will with won words work working worries would wrap yes yet you your yours yourself
    al algo buen buena de día el en es estoy hasta la lo más mil muchas muchísimas mucho necesitas no para por que si
    su te tenga tengas ti todo tu un una usted y
    à aide au aussi avec beaucoup bonne c encore est et je le moi pour t toi tout très vous votre
    alles auch auf bis bald das dir einen für geschehen gute hilfe ich ihnen nochmals schön schönen sehr tag und vielen
    até bom dia foi logo muito pela você buona di giornata mille presto
    большое вам всего до доброго дня за и не помощь рад рада тебе тоже хорошего что
"""
# Scripts without spaces are matched by phrase.
_UNSPACED_COURTESY = (
    "谢谢|感谢|多谢|不客气|不用谢|别客气|再见|拜拜|帮助|帮忙|帮到|高兴|荣幸|愉快|顺利|保重|欢迎"
    "|ありがとう|どういたしまして|こちらこそ|さようなら"
)
_UNSPACED_FILLER = "非常|再次|一切|随时|今天|ございま[すし]た?|どうも|本当に|[你您我的也很能祝太了啦呀啊们好]"

_COURTEOUS = frozenset(_COURTESY.split())
_EMPTY = _COURTEOUS | frozenset(_FILLER.split())
_ENGLISH = frozenset(["the", "and", "of", "with", "from", "that", "this", "are", "can", "will", "has", "have"])
_UNSPACED = re.compile(f"({_UNSPACED_COURTESY})|{_UNSPACED_FILLER}")
_UNSPACED_LETTER = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_BLANK = re.compile(
    r"\b(?:blank|empty|messages?|mensaje|mensagem|messaggio|nachricht(?:en)?|сообщени[ея])\b"
    "|消息|信息|空白|是空|没有?收到|输入|メッセージ|메시지"
)
_WORD = re.compile(r"\w+")

LONGEST_SMALL_TALK = 400


def words_of(text: str) -> list[str]:
    """The lower-case words of `text`, with the courtesies of unspaced scripts as words of the lists."""
    if not text.isascii():
        text = _UNSPACED.sub(lambda found: " thanks " if found[1] else " ", text)
    return _WORD.findall(text.lower())


def content_of(words: list[str]) -> list[str]:
    return [word for word in words if word not in _EMPTY]


def length_in_words(words: list[str]) -> float:
    """A letter of a script without spaces is worth over half a word."""
    return sum(max(1, 0.6 * len(_UNSPACED_LETTER.findall(word))) for word in words)


def speaks_of_a_blank(text: str) -> bool:
    return _BLANK.search(text.lower()) is not None


def is_courteous(words: list[str]) -> bool:
    return not _COURTEOUS.isdisjoint(words)


def is_english(words: list[str]) -> bool:
    return not _ENGLISH.isdisjoint(words)


def is_mostly_small_talk(text: str) -> bool:
    words = words_of(text[:LONGEST_SMALL_TALK])
    return 3 * len(content_of(words)) <= len(words)
