"""The Hugging Face Hub's upload API on loopback, in the shapes that huggingface_hub sends and expects.

Use the `hub` fixture, which points HF_ENDPOINT at it, and look at `hub.repos["model", "cook/soup"].files`.
"""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

USER = "cook"
TOKEN = "dummy-write-token"
READ_TOKEN = "dummy-read-token"
_LFS_SUFFIXES = (".safetensors", ".gguf", ".parquet", ".bin")
_REPO = r"(?P<name>[^/]+/[^/]+)"


@dataclass
class Repo:
    private: bool = True
    files: dict[str, bytes] = field(default_factory=lambda: {".gitattributes": b""})
    # The header of each commit, oldest first.
    commits: list[dict] = field(default_factory=list)

    @property
    def sha(self):
        return hashlib.sha1(repr((self.files, self.commits)).encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.command, path))
        status, content, headers = (*self._answer(path), {})[:3]
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_HEAD = do_POST = do_PUT = do_GET  # noqa: N815

    def _answer(self, path):
        hub = self.server
        token = self.headers.get("authorization", "").removeprefix("Bearer ")
        for pattern, status in hub.failures.items():
            if re.search(pattern, path):
                return status, {"error": "The mock was told to fail"}
        if path.startswith("/lfs/"):
            hub.blobs[path.removeprefix("/lfs/")] = self.body
            return 200, b""
        if token not in (TOKEN, READ_TOKEN):
            return 401, {"error": "Invalid credentials in Authorization header"}
        if path == "/api/whoami-v2":
            role = "write" if token == TOKEN else "read"
            return 200, {"name": USER, "orgs": [], "auth": {"accessToken": {"role": role}}}
        if path == "/api/validate-yaml":
            return 200, {"errors": [], "warnings": []}
        if path == "/api/repos/create":
            return self._create(json.loads(self.body))
        if path.endswith(".git/info/lfs/objects/batch"):
            objects = json.loads(self.body)["objects"]
            for each in objects:
                each["actions"] = {"upload": {"href": f"{hub.url}/lfs/{each['oid']}"}}
            return 200, {"transfer": "basic", "objects": objects}
        route = re.fullmatch(rf"/api/(?P<type>model|dataset)s/{_REPO}(?P<rest>.*)", path)
        route = route or re.fullmatch(rf"/(?:(?P<type>dataset)s/)?{_REPO}(?P<rest>/resolve/.*)", path)
        repo = route and hub.repos.get((route["type"] or "model", route["name"]))
        if not repo:
            return 404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"}
        return self._in_repo(repo, route["name"], route["rest"])

    def _create(self, request):
        name = f"{request['organization']}/{request['name']}"
        if request["organization"] != USER:
            return 403, {"error": "You don't have the rights to create a repository under this namespace"}
        key = request.get("type", "model"), name
        if key in self.server.repos:
            return 409, {"error": "You already created this repo", "url": f"{self.server.url}/{name}"}
        self.server.repos[key] = Repo(private=request.get("visibility") == "private")
        return 200, {"url": f"{self.server.url}/{name}"}

    def _in_repo(self, repo, name, rest):
        if not rest:
            siblings = [{"rfilename": path} for path in repo.files]
            return 200, {"id": name, "private": repo.private, "sha": repo.sha, "siblings": siblings}
        if rest.startswith("/resolve/"):
            content = repo.files[rest.split("/", 3)[3]]
            return 200, content, {"X-Repo-Commit": repo.sha, "ETag": hashlib.sha1(content).hexdigest()}
        if rest == "/commits/main":
            common = {"id": repo.sha, "authors": [], "date": "2026-01-01T00:00:00.000Z"}
            return 200, [
                common | {"title": each["summary"], "message": each["description"]} for each in repo.commits
            ]
        if not name.startswith(f"{USER}/"):
            return 403, {"error": "You have no write access to this repository"}
        if rest == "/auth-check/write":
            return 200, {}
        if rest == "/preupload/main":
            files = json.loads(self.body)["files"]
            for file in files:
                file["uploadMode"] = "lfs" if file["path"].endswith(_LFS_SUFFIXES) else "regular"
                file["shouldIgnore"] = file["path"].encode() in repo.files.get(".gitignore", b"").split()
            return 200, {"files": files}
        return self._commit(repo, name)

    def _commit(self, repo, name):
        header, *lines = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit", repo.sha) != repo.sha:
            return 412, {"error": "A commit has happened since"}
        for line in lines:
            value = line["value"]
            if line["key"] == "file":
                repo.files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                repo.files[value["path"]] = self.server.blobs[value["oid"]]
            else:
                del repo.files[value["path"]]
        repo.commits.append(header["value"])
        return 200, {"commitUrl": f"{self.server.url}/{name}/commit/{repo.sha}", "commitOid": repo.sha}

    def log_message(self, *_):
        pass


class HubMock(ThreadingHTTPServer):
    """`failures` maps a pattern of paths to the status with which to answer them."""

    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.failures, self.requests = {}, {}, {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def environment(self):
        return {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": TOKEN,
            "HF_TOKEN_PATH": "no-stored-token",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }

    def close(self):
        self.shutdown()
        self.server_close()
