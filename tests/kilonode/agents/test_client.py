import ssl
import threading
from contextlib import contextmanager
from socket import create_server

import pytest

from kilonode.agents.client import Api, CallFailed, Stale, opened


@contextmanager
def answering(answer):
    with create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(answer)

        threading.Thread(target=serve).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture(autouse=True)
def no_certificate(monkeypatch):
    monkeypatch.setattr(Api, "_tls", lambda _: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


@pytest.mark.parametrize("chunked", [True, False])
def test_a_watch_that_is_cut_inside_a_character_fails_as_any_call_does(chunked):
    data = '{"a": "é"}\n{"a": "é'.encode()[:-1]
    rest = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(data), data) if chunked else b"\r\n" + data
    with answering(b"HTTP/1.1 200 OK\r\n" + rest) as url:
        events = Api(url, "", "", "").watch("/", 5)
        assert next(events) == {"a": "é"}
        with pytest.raises(CallFailed):
            next(events)


def test_only_kubernetes_conflicts_are_routine_and_no_error_quotes_a_query():
    conflict = b"HTTP/1.1 409 Conflict\r\n\r\nScopeLocked"
    with answering(conflict) as url, pytest.raises(Stale):
        Api(url, "", "", "").call("GET", "/")
    with answering(conflict) as url, pytest.raises(CallFailed) as error, opened("GET", f"{url}/?sig=hunter2", {}):
        pass
    assert (type(error.value), str(error.value)) == (CallFailed, f"GET {url}/: 409 ScopeLocked")
    with pytest.raises(CallFailed) as error, opened("GET", f"{url}/?sig=hunter2", {}):
        pass
    assert "hunter2" not in str(error.value)
