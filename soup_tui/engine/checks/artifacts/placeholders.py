"""Finds template variables in a reply that were never filled in."""

import re
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.requests import request_of
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import is_code_line, own_words

# In single braces only a name that is plainly a variable counts, since sets and LaTeX use them too.
_VARIABLE = re.compile(
    r"(?<![\\^_$}{])\{\{ ?[A-Za-z][\w. -]{2,40}\}\}(?!\})"
    r"|(?<![A-Za-z0-9\\^_}{/\]])\$?\{(?:[a-z]{2,20}(?:_[a-z]{2,20}){1,4}"
    r"|name|author|user|username|company|topic|answer|response|output|question|input)\}",
    re.ASCII,
)
_INSTRUCTION_TO_FILL = re.compile(r"\[insert [^\[\]\n]{2,60}\](?!\()", re.IGNORECASE)
_ABOUT_TEMPLATES = re.compile(
    r"templat|placeholder|variable|interpolat|\bformat|\bsyntax|\bprompts?\b|\bbrace|bracket|\bcloze|\banki\b"
    r"|jinja|handlebars|mustache|liquid|django|angular|\bvue|ansible|latex|\bwiki|f-string|\bcode\b|\bscript\b"
    r"|ya?ml\b|\bconfig|\bhelm\b|\bhtml\b|\burls?\b|\bapi\b|endpoint"
    r"|mail.?merge|\be-?mails?\b|\bletter\b|newsletter|personali[sz]|\bcanned\b|mad.?lib|模板|占位符|变量|邮件",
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
        if not sample.prompt or not (_VARIABLE.search(reply) or _INSTRUCTION_TO_FILL.search(reply)):
            continue
        request = request_of(sample)
        if _ABOUT_TEMPLATES.search(request) or _ABOUT_TEMPLATES.search(reply):
            continue
        # A prompt that has placeholders of its own is a template to translate, edit or follow.
        patterns = [] if _VARIABLE.search(request) else [_VARIABLE]
        if not _ASKS_FOR_DRAFT.search(request) and "[" not in request:
            patterns.append(_INSTRUCTION_TO_FILL)
        for line in own_words(reply[:_MAX_CHARACTERS]).splitlines():
            found = [placeholder for pattern in patterns for placeholder in pattern.findall(line)]
            if found and not is_code_line(_VARIABLE.sub("", line)):
                for placeholder in found:
                    yield Fault(placeholder, f"The model would learn to write {placeholder} as it stands.")
