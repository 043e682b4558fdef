"""A web framework's authenticated user is the user of the request's calls, with no code of ours in the program."""

import subprocess
import sys

import pytest
from starlette.applications import Starlette
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient

import xybern
from tests.support import rules

CHARTER = rules("rules: [{unless: {user: ana}, then: block}]")

DJANGO = """
import asyncio, sys
import django, xybern, xybern.auto
from django.conf import settings

settings.configure(
    SECRET_KEY="k", ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1] + "/db"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
)
django.setup()
from django.contrib.auth.models import User
from django.core.asgi import get_asgi_application
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.test import Client
from django.urls import path
import httpx

xybern.auto.connect(charter=sys.argv[1] + "/charter.yaml", mode="enforce")
call_command("migrate", verbosity=0)

def act():
    try:
        return xybern.protected("pay")(lambda: "ran")()
    except xybern.PolicyBlocked:
        return "refused"

urlpatterns = [
    path("", lambda request: HttpResponse(act())),
    path("stream", lambda request: StreamingHttpResponse(act() for _ in "1")),
]

async def asynchronously(cookies):
    transport = httpx.ASGITransport(get_asgi_application())
    async with httpx.AsyncClient(transport=transport, cookies=cookies) as client:
        return await client.get("http://shop.example/")

for name in ("ana", "bo", None):
    login = Client()
    if name:
        login.force_login(User.objects.create(username=name))
    cookies = {key: cookie.value for key, cookie in login.cookies.items()}
    client = httpx.Client(transport=httpx.WSGITransport(get_wsgi_application()), cookies=cookies)
    answers = [client.get("http://shop.example/" + page) for page in ("", "stream")]
    answers.append(asyncio.run(asynchronously(cookies)))
    assert not any("vary" in answer.headers for answer in answers)
    print(*(answer.text for answer in answers))
"""


def test_django(tmp_path):
    pytest.importorskip("django")
    (tmp_path / "charter.yaml").write_text(CHARTER)
    (tmp_path / "app.py").write_text(DJANGO)
    printed = subprocess.run([sys.executable, tmp_path / "app.py", tmp_path], capture_output=True, text=True)
    assert printed.stdout.split() == ["ran"] * 3 + ["refused"] * 6, printed.stderr


def test_starlette(govern):
    class ByHeader(AuthenticationBackend):
        async def authenticate(self, connection):
            name = connection.headers.get("authorization")
            return (AuthCredentials(), SimpleUser(name)) if name else None

    def pay(request):
        try:
            return PlainTextResponse(xybern.protected("pay")(lambda: "ran")())
        except xybern.PolicyBlocked:
            return PlainTextResponse("refused")

    govern(CHARTER)
    app = Starlette(routes=[Route("/", pay)], middleware=[Middleware(AuthenticationMiddleware, backend=ByHeader())])
    with TestClient(app) as client:
        answers = [client.get("/", headers={"authorization": name}).text for name in ("ana", "", "bo", "ana")]
    assert answers == ["ran", "refused", "refused", "ran"]


REST_VIEW = """
from rest_framework import authentication, decorators

class ByHeader(authentication.BaseAuthentication):
    def authenticate(self, request):
        name = request.headers.get("authorization")
        return (User(username=name), None) if name else None

@decorators.api_view()
@decorators.authentication_classes([ByHeader])
def view(request):
    with xybern.session(prompt="Pay"):
        return HttpResponse(act())

urlpatterns = [path("", view)]

async def asynchronously(**options):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(get_asgi_application()), **options) as client:
        return await client.get("http://shop.example/")

login = Client()
login.force_login(User.objects.create(username="ana"))
for cookies in ({}, {key: cookie.value for key, cookie in login.cookies.items()}):
    for name in ("ana", "bo", ""):
        options = {"cookies": cookies, "headers": {"authorization": name}}
        client = httpx.Client(transport=httpx.WSGITransport(get_wsgi_application()), **options)
        print(client.get("http://shop.example/").text, asyncio.run(asynchronously(**options)).text)
"""


def test_django_rest_framework_has_the_last_word(tmp_path):
    pytest.importorskip("rest_framework")
    (tmp_path / "charter.yaml").write_text(CHARTER)
    (tmp_path / "app.py").write_text(DJANGO.partition("urlpatterns")[0] + REST_VIEW)
    printed = subprocess.run([sys.executable, tmp_path / "app.py", tmp_path], capture_output=True, text=True)
    assert printed.stdout.split() == (["ran"] * 2 + ["refused"] * 4) * 2, printed.stderr


def test_flask_login(govern):
    flask, flask_login = pytest.importorskip("flask"), pytest.importorskip("flask_login")
    govern(CHARTER)
    app, loaded = flask.Flask(__name__), []
    app.secret_key = "k"

    class Person(flask_login.UserMixin):
        def __init__(self, id):
            self.id = id

    def pay():
        try:
            return xybern.protected("pay")(lambda: "ran")()
        except xybern.PolicyBlocked:
            return "refused"

    flask_login.LoginManager(app).user_loader(lambda id: loaded.append(id) or Person(id))
    app.add_url_rule("/in/<name>", "in", lambda name: flask_login.login_user(Person(name)) and pay())
    app.add_url_rule("/out", "out", lambda: flask_login.logout_user() and pay())
    app.add_url_rule("/pay", "pay", flask_login.login_required(pay))
    app.add_url_rule("/open", "open", pay)
    client = app.test_client()
    answers = [client.get(page).text for page in ("/in/ana", "/pay", "/out", "/in/bo", "/pay")]
    assert answers == ["ran", "ran", "refused", "refused", "refused"]
    loaded.clear()
    client.get("/open")
    assert not loaded
