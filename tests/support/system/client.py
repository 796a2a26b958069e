"""The agents' client, aimed at a test's API server."""

from kilonode.agents.client import Api, CallFailed, Stale


class Client(Api):
    """With a token for a login, and writes that can be refused."""

    def __init__(self, server, token=None):
        vars(self).update(real=server, token=token, refused=[])

    def call(self, method, path, body=None, timeout=0):
        if method != "GET" and any(part in path for part in self.refused):
            raise CallFailed("etcdserver: mvcc: database space exceeded", 500)
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        answer = self.real.call(method, path, body, self.token, kind)
        if answer.status >= 300:
            raise (Stale if answer.status in (404, 409) else CallFailed)(answer.text, answer.status)
        return answer.json
