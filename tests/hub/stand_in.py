"""As much of the Hub's HTTP API as the real client needs to publish and to fetch, with faults on demand."""

import base64
import hashlib
import json
import os
import re
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from ruamel.yaml import YAML

TOKEN = "hf_stand_in_token_0123456789"
READ_TOKEN = "hf_stand_in_read_0123456789"
NAMESPACES = ("user",)  # where TOKEN may write


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=lambda: {".gitattributes": b""})
    commits: int = 0
    titles: list = field(default_factory=list)

    @property
    def sha(self):
        return hashlib.sha1(repr(sorted((name, hash(data)) for name, data in self.files.items())).encode()).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self, listener):
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.url = listener, f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.repos, self.blobs = {}, {}
        self.faults = {}  # a part of a path -> a status, or None to drop the connection


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def answer(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def handle_any(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        role = {f"Bearer {TOKEN}": "write", f"Bearer {READ_TOKEN}": "read"}.get(self.headers.get("Authorization"))
        known = role is not None
        for part, status in hub.faults.items():
            if part in path:
                return status and self.answer(status, {"error": "No write access"})
        if path.startswith("/blobs/"):
            hub.blobs[path[7:]] = body
            return self.answer(200)
        if (self.command not in ("GET", "HEAD") or path == "/api/whoami-v2") and not known:
            return self.answer(401, {"error": "Invalid credentials"})
        if path == "/api/whoami-v2":
            return self.answer(200, {"name": "user", "auth": {"accessToken": {"role": role}}})
        if path == "/api/validate-yaml":
            metadata = YAML(typ="safe").load(json.loads(body)["content"].split("---\n")[1])
            if metadata.get("license") == "made-up":
                return self.answer(400, {"errors": [{"message": '"license" must be one of ...'}], "warnings": []})
            return self.answer(200, {"errors": [], "warnings": []})
        if path == "/api/repos/create":
            asked = json.loads(body)
            if role != "write" or asked["organization"] not in NAMESPACES:
                return self.answer(403, {"error": "You don't have the rights to create a model under this namespace"})
            kind = "datasets/" if asked.get("type") == "dataset" else ""
            name = f"{kind}{asked['organization']}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, Repo(asked.get("visibility") == "private"))
            return self.answer(status, {"url": f"{hub.url}/{name}"})
        found = re.fullmatch(r"/(?:api/)?(?:models/)?((?:datasets/)?[\w-]+/[\w-]+)(?:\.git)?(?:/(\w+)/?(.*))?", path)
        repo = found and hub.repos.get(found[1])
        if not repo or (repo.private and not known):
            return self.answer(404, {"error": "Repository not found"}, X_Error_Code="RepoNotFound")
        if path.endswith("/auth-check/write"):
            may_write = role == "write" and found[1].split("/")[-2] in NAMESPACES
            return self.answer(200, {}) if may_write else self.answer(403, {"error": "No write access"})
        getattr(self, f"on_{found[2] or 'revision'}")(found[1], repo, found[3], body)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def on_revision(self, name, repo, rest, body):
        siblings = [{"rfilename": path} for path in repo.files]
        self.answer(200, {"id": name, "sha": repo.sha, "private": repo.private, "siblings": siblings})

    def on_commits(self, name, repo, rest, body):
        common = {"id": repo.sha, "authors": [], "date": "2025-01-01T00:00:00.000Z", "message": ""}
        self.answer(200, [common | {"title": title} for title in repo.titles])

    def on_tree(self, name, repo, rest, body):
        folder = rest.partition("/")[2]
        entries = [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in repo.files.items()
            if path.startswith(folder)
        ]
        self.answer(200, entries) if entries else self.answer(404, {}, X_Error_Code="EntryNotFound")

    def on_resolve(self, name, repo, rest, body):
        data = repo.files.get(rest.partition("/")[2])
        if data is None:
            return self.answer(404, {}, X_Error_Code="EntryNotFound", X_Repo_Commit=repo.sha)
        self.answer(200, data, ETag=f'"{hashlib.sha1(data).hexdigest()}"', X_Repo_Commit=repo.sha)

    def on_settings(self, name, repo, rest, body):
        repo.private = json.loads(body)["visibility"] == "private"
        self.answer(200, {})

    def on_preupload(self, name, repo, rest, body):
        files = [
            {"path": path, "uploadMode": "lfs" if path.endswith("tensors") else "regular", "shouldIgnore": False}
            for path in (file["path"] for file in json.loads(body)["files"])
        ]
        self.answer(200, {"files": files})

    def on_info(self, name, repo, rest, body):
        """LFS's batch request."""
        objects = [
            blob | {"actions": {"upload": {"href": f"{self.server.url}/blobs/{blob['oid']}"}}}
            for blob in json.loads(body)["objects"]
        ]
        self.answer(200, {"transfer": "basic", "objects": objects})

    def on_commit(self, name, repo, rest, body):
        for line in map(json.loads, body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header":
                repo.titles.append(value["summary"])
            elif key == "file":
                repo.files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                repo.files[value["path"]] = self.server.blobs[value["oid"]]
            elif key == "deletedFile":
                del repo.files[value["path"]]
        repo.commits += 1
        self.answer(200, {"commitUrl": f"{self.server.url}/{name}/commit/{repo.sha}", "commitOid": repo.sha})


# It must answer before anything else is imported, since on some CPUs bitsandbytes then asks the Hub for a kernel.
if "HUB_SOCKET" in os.environ:
    HUB = Hub(socket.socket(fileno=int(os.environ["HUB_SOCKET"])))
    threading.Thread(target=HUB.serve_forever, daemon=True).start()
