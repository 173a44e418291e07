"""Checks of conversations that are read from trees and exports."""

from soup_tui.engine.checks.check import Check, Stage

CHECKS = (
    Check(
        "broken_tree",
        "a message's parent is missing, or the parents form a cycle",
        Stage.READING,
        advice="export the whole tree again",
    ),
    Check(
        "rejected_tree",
        "a tree or its first prompt was deleted, or failed review",
        Stage.READING,
        advice="leave it out, unless you disagree with its reviewers",
    ),
    Check(
        "unread_messages",
        "the row holds messages that are not part of its conversation",
        Stage.READING,
        advice="move those messages into the conversation, if they should be trained",
    ),
)
