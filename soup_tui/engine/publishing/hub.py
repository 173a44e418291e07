"""Uploads a model or a dataset to the Hugging Face Hub, privately unless asked otherwise.

huggingface_hub runs in a child process, since it draws progress bars and cannot be cancelled.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.publishing import hub_client
from soup_tui.engine.publishing.hub_client import Pushed, RepoType
from soup_tui.engine.runtime.child_process import Child


@dataclass(frozen=True, kw_only=True)
class PushOptions:
    """The options of a command that can upload what it makes."""

    push: str | None = option(
        "Upload to this Hub repository, as OWNER/NAME. A new one is private.", None, purpose="upload"
    )
    public: bool = option(
        "Create the repository as public, or push to one that is public.", False, purpose="upload"
    )
    replace_card: bool = option(
        "Replace a README.md on the Hub that you wrote or edited.", False, purpose="upload"
    )
    replace_all: bool = option(
        "Also remove the repository's splits or weights that this push does not replace.",
        False,
        purpose="upload",
    )

    def require_push_for_its_options(self, *others: str) -> None:
        for name in ("public", "replace_card", "replace_all", *others):
            if getattr(self, name) and not self.push:
                raise InputError(
                    f"{option_name(name)} needs a repository. Name one with {option_name('push')}."
                )

    def push_files(
        self, repo: str, repo_type: RepoType, files: Mapping[str, Path], progress: Progress, done: str
    ) -> Pushed:
        """Upload as these options say. An error starts with `done`, so that the user knows what was saved."""
        try:
            return upload(
                repo,
                repo_type,
                files,
                private=not self.public,
                replace_card=self.replace_card,
                replace_all=self.replace_all,
                progress=progress,
            )
        except SoupError as error:
            raise type(error)(f"{done} The upload failed. {error}".strip()) from error


def check_can_push(repo: str, repo_type: RepoType, private: bool) -> str:
    """Raise now if an upload would be refused later. Return the repository's name, with its owner."""
    with Child() as child:
        return child.call(hub_client.check, repo, repo_type, private)


def upload(
    repo: str,
    repo_type: RepoType,
    files: Mapping[str, Path],
    *,
    private: bool,
    replace_card: bool = False,
    replace_all: bool = False,
    progress: Progress = SILENT,
) -> Pushed:
    """Upload files, given by their paths in the repository, in one commit.

    That commit also removes the earlier files that these replace. If other splits or another kind of weights
    would be lost too, it needs `replace_all`. A README's text is replaced only if it is an unedited card from
    `core.card_file.card_text`, or with `replace_card`.
    """
    with Child() as child:
        return child.call(
            hub_client.push,
            repo,
            repo_type,
            dict(files),
            private,
            replace_card,
            replace_all,
            progress=progress,
        )
