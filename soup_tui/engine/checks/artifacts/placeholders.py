"""Finds template variables in a reply that were never filled in."""

import re
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.requests import request_of
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import is_code_line, own_words

_DOUBLE_BRACES = r"(?<![\\^_$}{])\{\{ ?[A-Za-z][\w. -]{2,40}\}\}(?!\})"
# In single braces only a name that is plainly a variable counts, since sets and LaTeX use them too.
_SINGLE_BRACES = (
    r"(?<![A-Za-z0-9\\^_}{/\]])\$?\{(?:[a-z]{2,20}(?:_[a-z]{2,20}){1,4}"
    r"|name|author|user|username|company|topic|answer|response|output|question|input)\}"
)
_INSTRUCTION_TO_FILL = r"\[(?i:insert) [^\[\]\n]{2,60}\](?!\()"
_ANY_PLACEHOLDER = re.compile(f"{_DOUBLE_BRACES}|{_SINGLE_BRACES}|{_INSTRUCTION_TO_FILL}")
_ABOUT_TEMPLATES = re.compile(
    r"templat|placeholder|variable|interpolat|\bformat|\bsyntax|\bprompts?\b|\bbrace|bracket|\bcloze|\banki\b"
    r"|jinja|handlebars|mustache|liquid|django|angular|\bvue|ansible|latex|\bwiki|f-string|\bcode\b|\bscript\b"
    r"|ya?ml\b|\bconfig|\bhelm\b|\bhtml\b|\burls?\b|\bapi\b|endpoint"
    r"|mail.?merge|\be-?mails?\b|\bletter\b|newsletter|personali[sz]|\bcanned\b|mad.?lib|模板|占位符|变量|邮件",
    re.IGNORECASE,
)
_EXPLAINS_PLACEHOLDERS = re.compile(
    r"templat|placeholder|variable|\bsyntax|\bbrace|bracket|\breplace|fill in|模板|占位符|变量|替换",
    re.IGNORECASE,
)
# A draft rightly leaves blanks for what its writer cannot know.
_ASKS_FOR_DRAFT = re.compile(
    r"\b(?:(?:re)?writ|draft|compos|creat|generat|design|prepar|mak|construct|develop|craft|outlin|suggest"
    r"|come up|example|sample|introduc|say\b|respon|repl[yi]|ask\b|phras|edit|how\b|ways\b|tips\b|help)",
    re.IGNORECASE,
)
_MAX_CHARACTERS = 50_000


def unfilled_placeholders(sample: Sample) -> Iterator[Fault]:
    for reply in sample.replies:
        if "{" not in reply and "nsert " not in reply and "[INSERT" not in reply:
            continue
        text = reply[:_MAX_CHARACTERS]
        if not sample.prompt or not _ANY_PLACEHOLDER.search(text):
            continue
        request = request_of(sample)
        # A prompt that has placeholders of its own is a template to translate, edit or follow.
        if _ANY_PLACEHOLDER.search(request) or _ABOUT_TEMPLATES.search(request):
            continue
        if _EXPLAINS_PLACEHOLDERS.search(text):
            continue
        for line in own_words(text).splitlines():
            found = _ANY_PLACEHOLDER.findall(line)
            if not found or is_code_line(_ANY_PLACEHOLDER.sub("", line)):
                continue
            for placeholder in found:
                if not _is_blank_in_draft(placeholder, sample.prompt):
                    yield Fault(placeholder, f"The model would learn to write {placeholder} as it stands.")


def _is_blank_in_draft(placeholder: str, prompt: str) -> bool:
    """Writers leave blanks in brackets or single braces on purpose. Double braces come from a program."""
    if placeholder.startswith("{{"):
        return False
    is_question = prompt.rstrip().endswith(("?", "？"))
    return bool(_ASKS_FOR_DRAFT.search(prompt)) or (placeholder.startswith("[") and not is_question)
