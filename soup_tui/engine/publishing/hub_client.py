"""The calls to huggingface_hub that make a push. `hub.py` runs them in a child process."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Literal, NamedTuple

from soup_tui.engine.core.card_file import README, is_unedited
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.publishing.earlier_files import EarlierFiles, sort_earlier_files
from soup_tui.engine.publishing.hub_errors import LOG_IN, explained_errors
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

    def has_users_readme(self) -> bool:
        if README not in self.files:
            return False
        with tempfile.TemporaryDirectory() as folder:
            path = self.api.hf_hub_download(self.id, README, repo_type=self.type, cache_dir=folder)
            card = Path(path).read_bytes().decode(errors="replace")
        return bool(card.strip()) and not is_unedited(card)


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
    progress: Progress,
) -> Pushed:
    with _opened(name, repo_type, private) as repository:
        if not repository.info:
            repository.create(private)
            # Creating does nothing to a repository that someone has made in the meantime.
            repository.check_visibility(private)
        keeps_readme = README in files and not replace_card and repository.has_users_readme()
        if keeps_readme:
            del files[README]
        earlier = sort_earlier_files(repository.files, repository.files_pushed_by_us(), files)
        if earlier.conflicting:
            raise InputError(
                f"{repository.id} has {show_names(earlier.conflicting)}, which soup-tui did not push, "
                "and which "
                "could be loaded instead of these weights. Delete that on the Hub, "
                "or name another repository."
            )
        _commit(repository, files, earlier.stale, progress)
        return _report(repository, len(files), earlier, keeps_readme=keeps_readme)


def _commit(
    repository: _Repository, files: Mapping[str, Path], stale: Sequence[str], progress: Progress
) -> None:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    api = repository.api
    total_bytes = sum(path.stat().st_size for path in files.values())
    sent_bytes = 0
    additions = []
    for name, path in files.items():
        addition = CommitOperationAdd(name, path)
        send = partial(api.preupload_lfs_files, repository.id, [addition], repo_type=repository.type)
        _run_reporting(send, partial(progress.update, "uploading", sent_bytes, total_bytes))
        sent_bytes += path.stat().st_size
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


def _run_reporting(work: Callable[[], object], report: Callable[[], None]) -> None:
    """Keep reporting while `work` runs, because the parent can cancel only at a report."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(work)
        while not future.done():
            report()
            wait([future], _SECONDS_BETWEEN_UPDATES)
        future.result()


def _report(repository: _Repository, files: int, earlier: EarlierFiles, *, keeps_readme: bool) -> Pushed:
    prefix = "datasets/" if repository.type == "dataset" else ""
    url = f"{repository.api.endpoint}/{prefix}{repository.id}"
    visibility = "private" if repository.info and repository.info.private else "public"
    sentences = [f"Pushed {count(files, 'file')} to {url}, which is {visibility}."]
    if earlier.stale:
        sentences.append(f"Removed {show_names(earlier.stale)}, from an earlier push.")
    if earlier.left:
        sentences.append(f"It still has {show_names(earlier.left)}, from an earlier push.")
    if keeps_readme:
        sentences.append(
            f"Kept the {README} that was written or edited there, which may be out of date; "
            f"{option_name('replace_card', True)} replaces it."
        )
    return Pushed(url, " ".join(sentences))
