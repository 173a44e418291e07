"""The calls to huggingface_hub that make a push. `hub.py` runs them in a child process."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Literal, NamedTuple

from soup_tui.engine.core.card_file import README
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.publishing.hub_errors import LOG_IN, explained_errors
from soup_tui.engine.publishing.push_plan import Contents, Plan, plan_push
from soup_tui.engine.runtime.addresses import check_encrypted, host_of

RepoType = Literal["model", "dataset"]

# A later push knows our commits by this title, and reads from their descriptions which files are ours.
_COMMIT_TITLE = "Upload with soup-tui"
_FILE_BULLET = "- "
_SECONDS_FOR_QUESTIONS = 30
_SECONDS_FOR_UPLOADS = 600
_SECONDS_BETWEEN_UPDATES = 0.25


class Pushed(NamedTuple):
    """A finished upload. `summary` tells the user what was uploaded, removed and left alone."""

    url: str
    summary: str


class _Repository:
    """A repository that the user's token may push to. `info` is None until it exists."""

    def __init__(self, name: str, repo_type: RepoType) -> None:
        from huggingface_hub import HfApi, get_token
        from huggingface_hub.errors import RepositoryNotFoundError
        from huggingface_hub.utils import validate_repo_id

        validate_repo_id(name)
        token = get_token()
        if not token:
            raise InputError(f"Pushing to the Hub needs a token. {LOG_IN}")
        self.api = HfApi(token=token)
        self.type = repo_type
        self._owners = self._token_owners(is_required="/" not in name)
        self.id = name if "/" in name else f"{self._owners[0]}/{name}"
        try:
            self.info = self.api.repo_info(self.id, repo_type=repo_type)
        except RepositoryNotFoundError:
            self.info = None

    def _token_owners(self, *, is_required: bool) -> list[str]:
        """Return the token's user and then their organisations, or nothing if the Hub does not say."""
        from huggingface_hub.errors import HfHubHTTPError

        try:
            account = self.api.whoami()
        except HfHubHTTPError as error:
            # This question has a strict rate limit of its own, which need not stop a push.
            if is_required or error.response.status_code == HTTPStatus.UNAUTHORIZED:
                raise
            return []
        if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise InputError(f"Your Hub token may only read. {LOG_IN}")
        return [account["name"], *(organization["name"] for organization in account.get("orgs", ()))]

    @property
    def has_unexpected_owner(self) -> bool:
        return bool(self._owners) and self.id.partition("/")[0].lower() not in map(str.lower, self._owners)

    def check_writable(self) -> None:
        from huggingface_hub.errors import HfHubHTTPError

        try:
            if self.info:
                self.api.auth_check(self.id, repo_type=self.type, write=True)
        except HfHubHTTPError as error:
            # A mirror or an older Hub may not answer this question, and then the upload will tell.
            if error.response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise

    def check_visibility(self, private: bool) -> None:
        if private and self.info and not self.info.private:
            raise InputError(
                f"{self.id} exists and is public, so nothing was pushed. Use {option_name('public', True)} "
                "to push to it anyway, or name another repository."
            )

    def create(self, private: bool) -> None:
        self.api.create_repo(self.id, repo_type=self.type, private=private, exist_ok=True)
        self.info = self.api.repo_info(self.id, repo_type=self.type)

    @property
    def files(self) -> list[str]:
        return [file.rfilename for file in (self.info and self.info.siblings) or ()]

    def files_pushed_by_us(self) -> set[str]:
        from huggingface_hub.errors import HfHubHTTPError

        commits = []
        with suppress(HfHubHTTPError):  # Without the list no file counts as ours, and so none is removed.
            commits = self.api.list_repo_commits(self.id, repo_type=self.type)
        ours = (commit for commit in commits if commit.title == _COMMIT_TITLE)
        return {line.removeprefix(_FILE_BULLET) for commit in ours for line in commit.message.splitlines()}

    def readme(self) -> str:
        if README not in self.files:
            return ""
        with tempfile.TemporaryDirectory() as folder:
            path = self.api.hf_hub_download(self.id, README, repo_type=self.type, cache_dir=folder)
            return Path(path).read_bytes().decode(errors="surrogateescape")

    def contents(self) -> Contents:
        return Contents(self.id, self.type == "dataset", self.files, self.files_pushed_by_us(), self.readme())


@contextmanager
def _opened(name: str, repo_type: RepoType, private: bool) -> Iterator[_Repository]:
    from huggingface_hub import constants, get_session

    check_encrypted(constants.ENDPOINT, "HF_ENDPOINT")
    get_session().timeout = _SECONDS_FOR_QUESTIONS
    with explained_errors(name, host_of(constants.ENDPOINT)):
        repository = _Repository(name, repo_type)
        repository.check_writable()
        repository.check_visibility(private)
        get_session().timeout = _SECONDS_FOR_UPLOADS
        yield repository


def check(name: str, repo_type: RepoType, private: bool) -> str:
    with _opened(name, repo_type, private) as repository:
        if not repository.info and repository.has_unexpected_owner:
            # This is most likely a typo, but only trying tells whether the Hub allows it.
            repository.create(private)
        return repository.id


def push(
    name: str,
    repo_type: RepoType,
    files: dict[str, Path],
    private: bool,
    replace_card: bool,
    replace_all: bool,
    progress: Progress,
) -> Pushed:
    with _opened(name, repo_type, private) as repository:
        if not repository.info:
            repository.create(private)
            # Creating does nothing to a repository that someone has made in the meantime.
            repository.check_visibility(private)
        plan = plan_push(repository.contents(), files, replace_card=replace_card, replace_all=replace_all)
        _commit(repository, plan.added, plan.removed, progress)
        return _report(repository, plan, wants_public=not private)


def _commit(
    repository: _Repository, files: Mapping[str, Path | bytes], stale: Sequence[str], progress: Progress
) -> None:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    api = repository.api
    total_bytes = sum(map(_size, files.values()))
    sent_bytes = 0
    additions = []
    for name, content in files.items():
        addition = CommitOperationAdd(name, content)
        send = partial(api.preupload_lfs_files, repository.id, [addition], repo_type=repository.type)
        _run_reporting(send, partial(progress.update, "uploading", sent_bytes, total_bytes))
        sent_bytes += _size(content)
        additions.append(addition)
    if ignored := [addition.path_in_repo for addition in additions if addition._should_ignore]:
        raise InputError(
            f"The .gitignore of {repository.id} excludes {show_names(ignored)}. Edit it on the Hub."
        )
    api.create_commit(
        repository.id,
        [*additions, *map(CommitOperationDelete, stale)],
        repo_type=repository.type,
        commit_message=_COMMIT_TITLE,
        commit_description="\n".join(_FILE_BULLET + name for name in files),
        parent_commit=repository.info and repository.info.sha,
    )


def _size(content: Path | bytes) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _run_reporting(work: Callable[[], object], report: Callable[[], None]) -> None:
    """Keep reporting while `work` runs, because the parent can cancel only at a report."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(work)
        while not future.done():
            report()
            wait([future], _SECONDS_BETWEEN_UPDATES)
        future.result()


def _report(repository: _Repository, plan: Plan, *, wants_public: bool) -> Pushed:
    prefix = "datasets/" if repository.type == "dataset" else ""
    url = f"{repository.api.endpoint}/{prefix}{repository.id}"
    visibility = "private" if repository.info and repository.info.private else "public"
    sentences = [f"Pushed {count(len(plan.added), 'file')} to {url}, which is {visibility}."]
    if wants_public and visibility == "private":
        sentences.append(
            f"{option_name('public', True)} does not change a repository that exists: "
            "make it public in its settings on the Hub."
        )
    return Pushed(url, " ".join([*sentences, *plan.notes]))
