"""Runs one rule on one record."""

from soup_tui import engine
from soup_tui.engine.checks.registry import all_rules
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext


def sample_of(record):
    sample = Sample(engine.open([record]).row(1))
    assert sample.example is not None
    return sample


def marks(rule, record):
    return list(all_rules()[rule].find(sample_of(record), RuleContext()))


def explanation(rule, record):
    return all_rules()[rule].explain(sample_of(record), RuleContext())


def with_system(prompt, record):
    return record | {"messages": [{"role": "system", "content": prompt}, *record["messages"]]}
