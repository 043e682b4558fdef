"""This module speaks to the operator's OpenID Connect provider through Authlib."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from xybern.config.options import is_loopback
from xybern.exceptions import ConfigError

_YES = (True, "true", "1")  # Some providers send text.
_ENTRA_TENANT = re.compile(r"/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/v2\.0")
_PERSONAL_ACCOUNTS = "9188040d-6c67-4c5b-b112-36a304b66dad"  # This is Microsoft's tenant for the public.


class OidcClient(NamedTuple):
    """This server, as the provider knows it."""

    issuer: str
    client_id: str
    client_secret: str | None
    groups_claim: str | None = None

    @classmethod
    def of(
        cls, issuer: str | None, client_id: str | None, client_secret: str | None, groups_claim: str | None = None
    ) -> "OidcClient | None":
        if not (issuer or client_id or client_secret or groups_claim):
            return None
        if not issuer or not client_id:
            raise ConfigError("Sign-in by OpenID Connect needs both --oidc-issuer and --oidc-client-id")
        url = urlsplit(issuer)
        if not url.hostname or not (url.scheme == "https" or (url.scheme == "http" and is_loopback(url.hostname))):
            raise ConfigError("--oidc-issuer must be an HTTPS URL, except on this machine's loopback")
        return cls(issuer, client_id, client_secret or None, groups_claim or None)

    @property
    def entra_tenant(self) -> str | None:
        """Give the issuer's tenant, if it is an organisation in Microsoft Entra ID, where nobody names themselves."""
        url = urlsplit(self.issuer)
        found = _ENTRA_TENANT.fullmatch(url.path)
        if found is None or found[1] == _PERSONAL_ACCOUNTS or (url.hostname or "").endswith(".ciamlogin.com"):
            return None
        return found[1]


class Attempt(NamedTuple):
    """This ties one sign-in's two requests together."""

    redirect_uri: str
    state: str
    nonce: str
    code_verifier: str


class VerifiedPerson(NamedTuple):
    issuer: str
    subject: str
    verified_email: str | None
    groups: list[str]


class Provider:
    """It is first contacted at the first sign-in, so the server starts, and passwords work, while it is down."""

    def __init__(self, registration: OidcClient) -> None:
        self._registration = registration

    async def sign_in_url(self, attempt: Attempt) -> str:
        """Some providers give the groups only under a scope of that name, and the others refuse an unknown scope."""
        client, claim = self._client, self._registration.groups_claim
        scope = client.client_kwargs["scope"]
        if claim and claim in (await client.load_server_metadata()).get("scopes_supported", ()):
            scope += f" {claim}"
        return str((await client.create_authorization_url(**attempt._asdict(), scope=scope))["url"])

    async def identify(self, attempt: Attempt, code: str) -> VerifiedPerson:
        client, (issuer, client_id, _, groups_claim) = self._client, self._registration
        token = await client.fetch_access_token(attempt.redirect_uri, code=code, code_verifier=attempt.code_verifier)
        required = {"iss": issuer, "aud": client_id, "nonce": attempt.nonce}
        options = {claim: {"essential": True, "value": value} for claim, value in required.items()}
        claims = await client.parse_id_token(token, attempt.nonce, options)
        if claims is None:
            raise ValueError("it sent no ID token")
        subject = claims["sub"]
        email = self._verified_email(claims)
        groups = claims.get(groups_claim)
        lacks_email = email is None and _verification(claims) is None
        if (lacks_email or (groups_claim and groups is None)) and "userinfo_endpoint" in client.server_metadata:
            claims = await client.userinfo(token={**token, "userinfo": claims})  # Authlib checks that `sub` agrees.
            email = self._verified_email(claims) if lacks_email else email
            groups = claims.get(groups_claim) if groups is None else groups
        names = [name for name in (groups if isinstance(groups, list) else [groups]) if isinstance(name, str)]
        return VerifiedPerson(issuer, str(subject), email and str(email), names)

    def _verified_email(self, claims: Mapping[str, Any]) -> Any:
        if (verification := _verification(claims)) is not None:
            return claims.get("email") if verification in _YES else None
        # By default Entra ID does not vouch for `email`, which may be anything. A member's sign-in name is given by
        # the tenant's admins, in a domain that the tenant has proved to own. A guest's comes from another `idp`.
        issuer, tenant = self._registration.issuer, self._registration.entra_tenant
        is_member = tenant is not None and claims.get("tid") == tenant and claims.get("idp", issuer) == issuer
        return claims.get("preferred_username") if is_member else None

    @cached_property
    def _client(self) -> Any:
        from authlib.integrations.starlette_client import OAuth

        issuer, client_id, client_secret, _ = self._registration
        scope = "openid email profile" if self._registration.entra_tenant else "openid email"
        return OAuth().register(
            "provider",
            issuer=issuer,
            client_id=client_id,
            client_secret=client_secret,
            server_metadata_url=issuer.rstrip("/") + "/.well-known/openid-configuration",
            client_kwargs={"scope": scope, "code_challenge_method": "S256", "timeout": 10},
        )


def _verification(claims: Mapping[str, Any]) -> Any:
    """Give what the provider says of `email`, if anything. Entra ID has a claim of its own for that."""
    return claims.get("email_verified", claims.get("xms_edov"))
