"""A small OpenID Connect provider on loopback. It signs in whoever `claims` describes, without asking."""

import base64
import hashlib
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_ID, CLIENT_SECRET = "xybern", "the-clients-secret"


class Provider(ThreadingHTTPServer):
    def __init__(self, path=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer_path, self.issuer = path, f"http://127.0.0.1:{self.server_port}{path}"
        self.published = RSAKey.generate_key(parameters={"kid": "one"})
        self.codes = {}
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reset(self):
        self.claims, self.userinfo, self.key = {}, {}, self.published

    def metadata(self):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "userinfo_endpoint": "userinfo"}
        urls = {name: f"{self.issuer}/{path}" for name, path in (paths | {"jwks_uri": "keys"}).items()}
        return {"issuer": self.issuer, "id_token_signing_alg_values_supported": ["RS256"], **urls}

    def id_token(self, nonce, scope):
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 300, "nonce": nonce} | self.claims
        if "profile" not in scope.split():
            claims.pop("preferred_username", None)
        return jwt.encode({"alg": "RS256", "kid": "one"}, {k: v for k, v in claims.items() if v is not None}, self.key)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, provider = urlsplit(self.path.removeprefix(self.server.issuer_path)), self.server
        if url.path == "/authorize":
            asked, code = dict(parse_qsl(url.query)), uuid.uuid4().hex
            provider.codes[code] = asked
            back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            return self.answer(302, {}, location=back)
        documents = {
            "/.well-known/openid-configuration": provider.metadata(),
            "/keys": {"keys": [provider.published.as_dict(private=False)]},
            "/userinfo": {"sub": provider.claims.get("sub")} | provider.userinfo,
        }
        return self.answer(200, documents[url.path])

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        asked = self.server.codes.pop(form["code"], None)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
        if (
            asked is None
            or (asked["code_challenge_method"], asked["code_challenge"]) != ("S256", challenge.rstrip("="))
            or form["redirect_uri"] != asked["redirect_uri"]
            or self.headers["authorization"]
            != "Basic " + base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        ):
            return self.answer(400, {"error": "invalid_grant"})
        id_token = self.server.id_token(asked["nonce"], asked["scope"])
        return self.answer(200, {"access_token": "token", "token_type": "Bearer", "id_token": id_token})

    def answer(self, status, value, **headers):
        self.send_response(status)
        for header in (headers | {"content-type": "application/json"}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass
