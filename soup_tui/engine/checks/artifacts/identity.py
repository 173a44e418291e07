"""Finds replies in which the assistant says that it is a well-known model, or was made by its maker."""

import re
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import is_code_line, own_words
from soup_tui.engine.formats.example import Role

# The names of each family of assistants, and those of its maker.
_FAMILIES = (
    (r"Chat ?GPT|GPT-?\d[\w.]{0,6}", r"Open ?AI"),
    (r"Claude", r"Anthropic"),
    (r"Bard|Gemini|Gemma|PaLM|LaMDA", r"Google|DeepMind"),
    (r"L[Ll]a[Mm][Aa]|Meta AI", r"Meta|Facebook"),
    (r"Bing|Copilot|Phi-?\d", r"Microsoft"),
    (r"Qwen|通义千问", r"Alibaba|阿里"),
    (r"ChatGLM", r"Zhipu|智谱"),
    (r"ERNIE|文心一言", r"Baidu|百度"),
    (r"DeepSeek", r"DeepSeek|深度求索"),
    (r"Kimi", r"Moonshot|月之暗面"),
    (r"Mistral|Mixtral", r"Mistral"),
    (r"Grok", r"xAI"),
    (r"Command[ -][RA]", r"Cohere"),
    (r"Vicuna", r"LMSYS|Large Model Systems"),
    (r"Open[ -]?Assistant", r"LAION"),
)
_FAMILY_PATTERNS = [re.compile(f"{names}|{makers}", re.IGNORECASE) for names, makers in _FAMILIES]
_NAME = "(?:{})(?![a-z'’])".format("|".join(names for names, _ in _FAMILIES))
_MAKER = "(?:{})(?![a-z])".format("|".join(makers for _, makers in _FAMILIES))
_AN_AI = r"(?:an?|the) (?:[\w-]++,? ){0,4}?(?:AI|(?i:model|assistant|chatbot|intelligence))"
_MADE_BY = rf"(?:made|created|developed|trained|built|designed) by (?:\w++ (?:at|from) )?{_MAKER}"
_I_AM = r"I(?: am|['’]m)"
_CLAIM = re.compile(
    rf"\b(?:{_I_AM}|[Mm]y name is|[Cc]all me|I go by the name|[Jj]e suis|[Ss]oy|[Ii]ch bin|[Ss]ou|Я)"
    rf" (?:called |named )?(?:{_MAKER}['’]s )?{_NAME}"
    rf"|\b{_I_AM} {_AN_AI},? (?:(?:called|named) {_NAME}|(?:that was )?{_MADE_BY}|from {_MAKER})"
    rf"|\b(?:I was|{_I_AM}) {_MADE_BY}|\b[Mm]y (?:creators?|developers?) (?:at|is|are) {_MAKER}"
    rf"|\b[Aa]s (?:{_NAME}|{_AN_AI} {_MADE_BY})(?=, (?:an? [^,.\n]{{1,60}}, )?(?:I|my)\b)"
    rf"|我(?:是|叫|的名字是) ?{_NAME}"
    rf"|我是(?:一[个款])?由? ?{_MAKER}[^，。\n]{{0,8}}(?:开发|训练|研发|创建|创造)"
)
# These are also the names of people, animals and signs of the zodiac.
_AMBIGUOUS_NAME = re.compile(r"(?:Claude|Bard|Gemini|Gemma|Llama|Bing|Copilot|Kimi|Mistral|Grok)$")
_SPEAKS_AS_AI = re.compile(rf"\bAI\b|\bIA\b|\bKI\b|language model|assistant|chatbot|助手|模型|{_MAKER}")
_ASSIGNS_A_ROLE = re.compile(
    r"\b(?:pretend|role-?play|act(?:ing)? (?:as|like)|imagine|persona\b|impersonat|in the (?:voice|style) of"
    r"|(?:respond|answer|speak|reply) (?:as|like)|story|dialog|screenplay|poem|translat"
    r"|rewrite|rephrase|paraphrase|grammar|bio\b|biography|r[eé]sum[eé]|cover letter)|扮演|假装|翻译",
    re.IGNORECASE,
)
_NAMES_THE_ASSISTANT = re.compile(
    r"(?:\byou(?: are|['’]re)|\byour name is|\bcall you|\bfrom now on|你现在是|你是)"
    r"[^.?!。？吗\n]{0,80}+(?![?？吗])",
    re.IGNORECASE,
)
# Every claim has one of these, which are much faster to look for than the pattern.
_ANY_FAMILY = re.compile("|".join(f"{names}|{makers}" for names, makers in _FAMILIES))
_NEARBY_CHARACTERS = 100
_MAX_CHARACTERS = 50_000


def identity_claims(sample: Sample) -> Iterator[Fault]:
    for reply in sample.replies:
        if not sample.prompt or not _ANY_FAMILY.search(reply, 0, _MAX_CHARACTERS):
            continue
        text = own_words(reply[:_MAX_CHARACTERS])
        claim = next(filter(_is_about_an_ai, _CLAIM.finditer(text)), None)
        if claim and not _was_set_up(claim[0], sample):
            yield Fault(claim[0], f"The reply says “{claim[0]}”, and no prompt gives it that identity.")


def _is_about_an_ai(claim: re.Match[str]) -> bool:
    before = claim.string[max(claim.start() - _NEARBY_CHARACTERS, 0) : claim.start()]
    if before.endswith(("'", "‘")) or is_code_line(before.rpartition("\n")[2]):
        return False
    if not _AMBIGUOUS_NAME.search(claim[0]):
        return True
    after = claim.string[claim.end() : claim.end() + _NEARBY_CHARACTERS]
    return bool(_SPEAKS_AS_AI.search(f"{before} {after}"))


def _was_set_up(claim: str, sample: Sample) -> bool:
    """Whether the system prompt or the user gave the assistant this identity, or a part to play."""
    assert sample.example is not None
    user_text = sample.example.text_of(Role.USER)
    if claim in user_text or _ASSIGNS_A_ROLE.search(user_text):
        return True
    assigned = " ".join([sample.example.text_of(Role.SYSTEM), *_NAMES_THE_ASSISTANT.findall(user_text)])
    return any(family.search(claim) and family.search(assigned) for family in _FAMILY_PATTERNS)
