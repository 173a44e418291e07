"""Whether a reply stops in the middle of a sentence or of its code."""

import re
import unicodedata

from soup_tui.engine.checks.text_regions import is_code_line

_FINAL_PUNCTUATION = frozenset(".!?…。！？।॥؟۔።။។ฯ\"'`>$")
# Unicode's categories of closing brackets, closing quotes, and symbols such as emoji.
_FINAL_CATEGORIES = ("Pe", "Pf", "So")
# An English sentence cannot end on one of these. A preposition that can be stranded is not among them.
_DANGLING_WORD = re.compile(
    r"(?<![\w'’-])(?:the|an?|and|or|but|nor|because|if|than|whether|although|unless|whereas|whose|which"
    r"|your|their|its|my|our|such as|as well as|(?<!think )(?<!sort )(?<!kind )(?<!made )(?<!aware )of)\Z"
)
# After a complete sentence, weaker signs will do: a word that seldom ends one, or a bare opening.
_UNFINISHED_SENTENCE = re.compile(
    r"(?<![\w'’-])(?:to|in|for|with|by|from|at|as|into|that|when|where|while|are|were|has|have|been|will|would"
    r"|can|could|should|may|also|very|such|these|each|every|they|we|he|she|I)\Z"
    r"|\A(?:The|An?|In|For|With|By|If|When|While|Then|However|Although|Additionally|These|Some|Their|Its)"
    r"(?:,? [\w'’-]+){0,2}\Z"
)
# Here "a" names a choice or a variable.
_LETTER_A = re.compile(
    r"\b(?:(?:option|choice|answer|letter|variable|value of)(?: is)?|\w(?:,| and| or)?) a\Z"
)
_SENTENCE_END = re.compile(
    r"(?<=[^\W\d_]{2})(?<!\b[DMSJ]r)(?<!\bMrs)(?<!\b[MS][st])(?<!\bvs)[.!?][\"”’)]? +(?=[A-Z])|[。！？]"
)
# What follows the last sentence of a complete reply without any punctuation of its own.
_SIGN_OFF = re.compile(
    r"[#@]\w|https?:|www\.|: |：|\b(?:yours|sincerely|regards|respectfully|best|cheers|thanks?|love|hope|luck"
    r"|enjoy|warmly|wishes|signed)\b|, (?-i:[A-Z])[^,]*\Z"
    # A name, by itself or as the author of a quotation.
    r"|(?:\A|[-–—~] ?)(?-i:(?:[A-Z][\w.]{0,20} ){1,3}[A-Z]\w+)\Z",
    re.IGNORECASE,
)
_ANNOUNCEMENT = re.compile(
    r"\bhere(?:['’]s| is| are)\b|\b(?:as follows|includes?|including|for example|such as):\Z", re.IGNORECASE
)
_ENDING_TO_EXAMINE = 2000
_MIN_WORDS_IN_LINE = 5
_UNFINISHED_CODE = re.compile(r"(?:[,:=+\\(\[{|&./-]|\b(?:and|or|not|in|if|for|def|import))\Z")
_STRING_OR_COMMENT = re.compile(r"""'[^'\n]{0,200}'|"[^"\n]{0,200}"|(?:#|//) .*""")


def lacks_final_punctuation(reply: str) -> bool:
    """praisonai-train's test, which also holds of most labels, lists, titles and code."""
    last = reply[-1:]
    if not last or last in _FINAL_PUNCTUATION or unicodedata.category(last) in _FINAL_CATEGORIES:
        return False
    return not "\u0e00" <= last <= "\u0eff"  # Thai and Lao end a sentence without punctuation.


def stops_mid_sentence(reply: str) -> bool:
    """Whether the last line is prose, and its last sentence is plainly unfinished.

    A missing full stop is not enough, since people often leave off the last one.
    """
    if not reply or not (reply[-1].isalpha() or reply[-1] in ",，、:"):
        return False
    line = reply[-_ENDING_TO_EXAMINE:].rpartition("\n")[2]
    *sentences, last_sentence = _SENTENCE_END.split(line)
    if is_code_line(last_sentence) or line.startswith(("\t", "  ")):
        return False
    if reply.endswith(":"):
        return bool(_ANNOUNCEMENT.search(last_sentence))
    if _DANGLING_WORD.search(line):
        # A line without a capital is more often code or a list of keywords than a sentence.
        is_sentence = len(line.split()) >= _MIN_WORDS_IN_LINE and not line.islower()
        return is_sentence and not _LETTER_A.search(line)
    if not sentences or _SIGN_OFF.search(last_sentence):
        return False
    return not reply[-1].isalpha() or bool(_UNFINISHED_SENTENCE.search(last_sentence))


def stops_mid_code(code: str) -> bool:
    """Whether code is empty, leaves a bracket or a page open, or ends where a statement cannot."""
    bare = _STRING_OR_COMMENT.sub("''", code).strip()
    if any(bare.count(opening) > bare.count(closing) for opening, closing in ("()", "[]", "{}")):
        return True
    is_open_page = "<html" in code and "</html>" not in code
    has_open_string = bare.rpartition("\n")[2].count('"') == 1
    return not bare or is_open_page or has_open_string or bool(_UNFINISHED_CODE.search(bare[-20:]))
