"""Learns the order in which a run's tools and calls had their JSON keys, which Ollama does not keep."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from soup_tui.engine.core.records import Record
from soup_tui.engine.serving.ollama.request import ChatRequest

# In the order of OpenAI's examples.
_KEYWORDS = (
    *("type", "function", "name", "anyOf", "items", "description"),
    *("parameters", "enum", "properties", "required", "$defs"),
)


@dataclass(frozen=True, kw_only=True)
class KeyOrder:
    """`keywords` are those of a tool's definition, and `arguments` are by the name of a shared tool.

    Any other properties or arguments are alphabetical, after the required ones if `is_required_first`.
    """

    keywords: list[str]
    arguments: dict[str, list[str]]
    is_required_first: bool

    @classmethod
    def of(cls, requests: Sequence[ChatRequest], shared_tools: Sequence[Record]) -> "KeyOrder":
        tools = [*shared_tools, *(tool for request in requests for tool in request.tools)]
        messages = (message for request in requests for message in request.messages)
        calls = [call["function"] for message in messages for call in message.get("tool_calls", ())]
        arguments = {}
        for tool in shared_tools:
            name = str(_part(tool, "function").get("name"))
            called = (call["arguments"] for call in calls if call["name"] == name)
            arguments[name] = _usual_order(list(_properties(tool)), called)
        names = [list(_properties(tool)) for tool in tools]
        return cls(
            keywords=_usual_order(_KEYWORDS, (part for tool in tools for part in _keyword_objects(tool))),
            arguments=arguments,
            is_required_first=not names or any(each != sorted(each) for each in names),
        )

    def arranged(self, **members: object) -> Record:
        """An object of a tool's definition, with its keywords in this order."""
        return {keyword: members[keyword] for keyword in self.keywords if keyword in members}


def _usual_order(keys: Sequence[str], objects: Iterable[Record]) -> list[str]:
    """The keys as most of these objects have them. Where those do not tell, they stay as they are."""
    precedes = Counter(pair for each in objects for pair in combinations(filter(keys.__contains__, each), 2))
    learned = [pair for pair, times in precedes.most_common() if times > precedes[pair[::-1]]]
    predecessors: dict[str, set[str]] = {key: set() for key in keys}
    for first, second in dict.fromkeys([*learned, *combinations(keys, 2)]):
        predecessors[second].add(first)
        try:
            TopologicalSorter(predecessors).prepare()
        except CycleError:
            predecessors[second].remove(first)
    return list(TopologicalSorter(predecessors).static_order())


def _part(record: Record, *path: str) -> Record:
    for key in path:
        part = record.get(key)
        record = part if isinstance(part, dict) else {}
    return record


def _properties(tool: Record) -> Record:
    return _part(tool, "function", "parameters", "properties")


def _keyword_objects(tool: Record) -> Iterator[Record]:
    yield from (tool, _part(tool, "function"), _part(tool, "function", "parameters"))
    properties = _properties(tool)
    yield from (_part(properties, name) for name in properties)
