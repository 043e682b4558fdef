"""A request is a session, on real servers and frameworks. This folder runs only when it is named."""

import asyncio
import http.client
import http.server
import io
import socket
import threading
import wsgiref.simple_server
import wsgiref.util
from contextlib import closing, contextmanager

import django
import flask
import pytest
import uvicorn
import werkzeug.serving
from aiohttp import web
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.urls import path
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.testclient import TestClient

import xybern
from tests.support import eventually, rules

CHARTER = rules("rules: [{action: wipe, then: terminate}, {action: refund, then: escalate}]")


def act(name):
    try:
        return xybern.protected(name)(lambda: b"ran ")()
    except xybern.PolicyBlocked:
        return b"refused "


def body(first):
    yield first
    yield act("stream")


async def async_body(first):
    for part in body(first):
        yield part


# Each application acts in its view, and again while its response is streamed.
urlpatterns = [
    path("plain/<name>", lambda request, name: HttpResponse(act(name))),
    path("file", lambda request: FileResponse(io.BytesIO(b"text"))),
    path(
        "<name>",
        lambda request, name: StreamingHttpResponse((async_body if hasattr(request, "scope") else body)(act(name))),
    ),
]
settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="test", ALLOWED_HOSTS=["*"])
django.setup()


def flask_app():
    app = flask.Flask(__name__)
    app.get("/<name>")(lambda name: body(act(name)))
    return app


def starlette_app(**options):
    def view(request):
        return StreamingResponse(body(act(request.path_params["name"])), background=options.get("background"))

    return Starlette(routes=[Route("/{name}", view)], middleware=options.get("middleware"))


def bare_wsgi_app(environ, start_response):
    start_response("200 OK", [])
    return body(act(environ["PATH_INFO"][1:]))


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        text = b"".join(body(act(self.path[1:])))
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


@contextmanager
def running(serve, stop, port):
    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield port
    finally:
        stop()
        thread.join()


@contextmanager
def on_socketserver(server):
    with server, running(lambda: server.serve_forever(0.01), server.shutdown, server.server_address[1]) as port:
        yield port


def on_uvicorn(app):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    return running(
        lambda: server.run([listener]), lambda: setattr(server, "should_exit", True), listener.getsockname()[1]
    )


def on_aiohttp():
    listener, stopped = socket.create_server(("127.0.0.1", 0)), threading.Event()

    async def view(request):
        return web.Response(body=async_body(act(request.match_info["name"])))

    async def serve():
        app = web.Application()
        app.router.add_get("/{name}", view)
        await (runner := web.AppRunner(app)).setup()
        await web.SockSite(runner, listener).start()
        await asyncio.to_thread(stopped.wait)
        await runner.cleanup()

    return running(lambda: asyncio.run(serve()), stopped.set, listener.getsockname()[1])


SERVERS = {
    "Django on wsgiref": lambda: on_socketserver(
        wsgiref.simple_server.make_server("127.0.0.1", 0, get_wsgi_application())
    ),
    "Django on uvicorn": lambda: on_uvicorn(get_asgi_application()),
    "Flask": lambda: on_socketserver(werkzeug.serving.make_server("127.0.0.1", 0, flask_app(), threaded=True)),
    "Starlette": lambda: on_uvicorn(starlette_app()),
    "aiohttp": on_aiohttp,
    "http.server": lambda: on_socketserver(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)),
    "wsgiref": lambda: on_socketserver(wsgiref.simple_server.make_server("127.0.0.1", 0, bare_wsgi_app)),
}
each_server = pytest.mark.parametrize("server", SERVERS)


@contextmanager
def visiting(server):
    """Over one connection, for as long as the server keeps it open."""
    with server as port, closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

        def get(name, **headers):
            connection.request("GET", f"/{name}", headers=headers)
            return connection.getresponse().read().decode().split()

        yield get


@pytest.fixture(autouse=True)
def governed(govern):
    govern(CHARTER)


@each_server
def test_each_request_is_one_session_and_chain_to_the_end_of_its_body(govern, server):
    with visiting(SERVERS[server]()) as get:
        assert [get("wipe"), get("look"), get("look")] == [["refused"] * 2, ["ran"] * 2, ["ran"] * 2]
    log = govern.log()
    assert [decision.step for decision in log] == [1, 2] * 3
    assert len({(d.session, d.chain) for d in log}) == len({d.session for d in log}) == 3


@each_server
def test_a_server_that_a_session_started_serves_nobody_as_its_user(govern, server):
    with xybern.session(user="admin", id="setup"), visiting(SERVERS[server]()) as get:
        get("look")
    assert {(d.user, d.session[:3]) for d in govern.log()} == {(None, "req")}


@each_server
def test_an_approval_is_for_the_visitor_who_asked(govern, server):
    with visiting(SERVERS[server]()) as get:
        assert get("refund", Cookie="who=ana")[0] == "refused"
        govern.answer()
        assert [get("refund", Cookie=f"who={who}")[0] for who in ("ben", "ana")] == ["refused", "ran"]


def call(app, target):
    environ = {"PATH_INFO": target, "SERVER_SOFTWARE": "test", "wsgi.file_wrapper": wsgiref.util.FileWrapper}
    wsgiref.util.setup_testing_defaults(environ)
    return app(environ, lambda *_: None)


@pytest.mark.parametrize("app", [flask_app, get_wsgi_application])
def test_one_thread_can_interleave_the_bodies_of_two_requests(govern, app):
    with closing(call(app(), "/wipe")) as ended, closing(call(app(), "/look")) as other:
        assert list(zip(ended, other, strict=True)) == [(b"refused ", b"ran ")] * 2
        assert xybern.authorize("between").session.startswith("proc")


def test_files_and_whole_responses_reach_the_server_as_they_were():
    app = get_wsgi_application()
    assert [type(call(app, target)) for target in ("/file", "/plain/look")] == [wsgiref.util.FileWrapper, HttpResponse]


def test_what_flask_runs_on_closing_is_in_the_request(govern):
    app = flask.Flask(__name__)

    @app.get("/")
    def view():
        response = flask.Response(act("look"))
        response.call_on_close(lambda: act("tidy"))
        return response

    call(app, "/").close()
    looked, tidied = govern.log()
    assert looked.session == tidied.session


def test_naming_the_user_in_a_view_keeps_its_history_for_the_body(govern):
    app = flask.Flask(__name__)

    @app.get("/")
    def view():
        with xybern.session(user="ana"):
            first = act("wipe")
        with xybern.session(user="ben"):
            return body(first + act("look"))

    assert app.test_client().get("/").text == "refused ran refused "


def test_a_user_named_by_middleware_lasts_through_the_stream_and_background_tasks(govern):
    async def name_the_user(request, call_next):
        with xybern.session(user="ana"):
            return await call_next(request)

    middleware = [Middleware(BaseHTTPMiddleware, dispatch=name_the_user)]
    with visiting(on_uvicorn(starlette_app(middleware=middleware, background=BackgroundTask(act, "tidy")))) as get:
        get("look")
        eventually(lambda: govern.log(action="tidy"))
    assert [(d.action, d.user) for d in govern.log()] == [("look", "ana"), ("stream", "ana"), ("tidy", "ana")]


@pytest.mark.parametrize("client", [lambda: TestClient(starlette_app()), lambda: flask_app().test_client()])
def test_a_test_client_stays_in_the_session_round_it(govern, client):
    with xybern.session(user="ana") as session:
        assert client().get("/look").text == "ran ran "
    assert {(d.session, d.user) for d in govern.log()} == {(session.id, "ana")}
