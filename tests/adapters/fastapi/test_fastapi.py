"""FastAPI has no tools of its own, so it has no driver."""

import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, WebSocket, WebSocketDisconnect
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.testclient import TestClient

import xybern
from tests.support import rules

NO_EXPORT = rules("rules: [{action: export_logs, then: block, reason: Logs stay home}]")


@pytest.fixture
def ran():
    return []


@pytest.fixture
def act(ran):
    def act(name="export_logs"):
        xybern.protected(name)(lambda: ran.append(name))()

    return act


@pytest.fixture
def app(act):
    app = FastAPI()

    @app.get("/do/{name}")
    def do(name: str, background: BackgroundTasks):
        act(name)
        background.add_task(act, "tidy")

    return app


def test_a_request_is_a_session_and_a_chain_and_no_action(govern, app):
    govern()
    outer = FastAPI()
    outer.mount("/v1", app)
    with TestClient(outer) as client:
        assert [client.get("/v1/do/block_ip").status_code for _ in range(2)] == [200, 200]
    log = govern.log()
    assert [(d.action, d.step) for d in log] == [("block_ip", 1), ("tidy", 2)] * 2
    assert len({(d.session, d.chain) for d in log}) == len({d.session for d in log}) == 2


@pytest.mark.parametrize("where", ["route", "async route", "dependency", "middleware", "group"])
def test_an_escaped_refusal_is_a_403_with_its_reason(govern, act, ran, where):
    govern(NO_EXPORT)
    app = FastAPI()

    async def asynchronously():
        act()

    def wrapped():
        try:
            act()
        except Exception as error:
            raise ExceptionGroup("a framework's own", [error]) from None

    routes = {"route": lambda: act(), "async route": asynchronously, "group": wrapped}
    app.get("/", dependencies=[Depends(lambda: act())] * (where == "dependency"))(routes.get(where, lambda: None))

    @app.middleware("http")
    async def middleware(request, call_next):
        if where == "middleware":
            act()
        return await call_next(request)

    response = TestClient(app).get("/")
    assert (response.status_code, response.json(), ran) == (
        403,
        {"detail": "export_logs was refused: Logs stay home"},
        [],
    )


def test_the_403_passes_the_apps_middleware_and_its_dependencies_see_the_refusal(govern, act):
    govern(NO_EXPORT)
    app, seen = FastAPI(), []
    app.add_middleware(CORSMiddleware, allow_origins=["*"])
    app.add_exception_handler(Exception, lambda request, error: JSONResponse({}, 500))

    def transaction():
        try:
            yield
        except xybern.PolicyBlocked:
            seen.append("rolled back")
            raise

    app.get("/", dependencies=[Depends(transaction)])(lambda: act())
    response = TestClient(app).get("/", headers={"Origin": "https://app.example"})
    assert (response.status_code, response.headers["access-control-allow-origin"], seen) == (403, "*", ["rolled back"])


def test_the_apps_own_handler_comes_first(govern, app):
    govern(NO_EXPORT)
    app.add_exception_handler(xybern.PolicyBlocked, lambda request, error: JSONResponse({}, 451))
    assert TestClient(app).get("/do/export_logs").status_code == 451


def test_a_held_call_names_its_escalation_and_runs_when_asked_again(govern, app, ran):
    govern(rules("rules: [{action: block_ip, then: escalate}]"))
    held = TestClient(app).get("/do/block_ip")
    assert (held.status_code, held.json()["escalation_id"], ran) == (403, govern.held()[0].id, [])
    govern.answer()
    assert (TestClient(app).get("/do/block_ip").status_code, ran[0]) == (200, "block_ip")


@pytest.mark.faulty
def test_it_is_a_503_when_nothing_could_decide(govern, app, ran, monkeypatch):
    def fail(*_):
        raise OSError("/private/path is full")

    govern()
    monkeypatch.setattr("xybern.journal.journal.Journal.append", fail)
    response = TestClient(app).get("/do/block_ip")
    assert (response.status_code, "/private" in response.text, ran) == (503, False, [])


def test_ending_one_requests_session_leaves_the_next(govern, app):
    govern(rules("rules: [{action: export_logs, then: terminate}]"))
    assert [TestClient(app).get(f"/do/{name}").status_code for name in ("export_logs", "block_ip")] == [403, 200]


def test_a_refusal_after_the_response_has_begun_is_raised(govern, app, act, ran):
    govern(NO_EXPORT)

    def parts():
        yield "begun"
        act()

    app.get("/stream")(lambda: StreamingResponse(parts()))
    with pytest.raises(Exception) as raised:
        TestClient(app).get("/stream")
    assert (xybern.PolicyBlocked.behind(raised.value) is not None, ran) == (True, [])


def test_a_websocket_is_closed_with_the_reason(govern, app, act):
    govern(NO_EXPORT)

    @app.websocket("/live")
    async def live(socket: WebSocket):
        await socket.accept()
        act()

    with pytest.raises(WebSocketDisconnect) as closed, TestClient(app).websocket_connect("/live") as socket:
        socket.receive_text()
    assert (closed.value.code, "Logs stay home" in closed.value.reason) == (1008, True)


def test_a_request_that_starts_in_anothers_context_is_not_that_users(govern, app):
    govern()

    @app.get("/first")
    def first():
        with xybern.session(user="ana"):
            TestClient(app).get("/do/block_ip")

    TestClient(app).get("/first")
    with xybern.session(user="ben"):
        TestClient(app).get("/do/block_ip")
    assert [decision.user for decision in govern.log(action="block_ip")] == [None, "ben"]


def test_observing_changes_no_response(govern, app, ran):
    govern(NO_EXPORT, mode="observe")
    app.get("/broken")(lambda: 1 / 0)
    client = TestClient(app, raise_server_exceptions=False)
    assert [client.get(path).status_code for path in ("/do/export_logs", "/broken", "/none")] == [200, 500, 404]
    assert ran == ["export_logs", "tidy"]
