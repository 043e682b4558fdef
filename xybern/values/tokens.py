"""These are the formats of well-known services' tokens, as their makers and public scanners describe them."""

from collections.abc import Iterator

from xybern.values.labels import compiled, is_words
from xybern.values.scanning import spans

_HEX, _ALNUM, _URL_SAFE, _BASE64 = "[0-9a-fA-F]", "[A-Za-z0-9]", r"[\w-]", r"[\w+/=-]"

# This maps a token's body to its prefixes. Lengths are lower bounds, since makers lengthen their tokens.
_PREFIXED = {
    rf"{_ALNUM}{{20,}}": (
        "gh[posur]_",  # GitHub
        "hf_|api_org_",  # Hugging Face
        "gsk_|xai-|pplx-|r8_|fw_|csk-",  # Groq, xAI, Perplexity, Replicate, Fireworks, Cerebras
        "tvly-(?:dev-|prod-)?",  # Tavily
        "npm_|CLOJARS_|rubygems_",
        "lin_(?:api|oauth)_|ntn_|rdme_|pn[ub]_",  # Linear, Notion, ReadMe, Prefect
        r"dp\.(?:pt|ct|sa|scim|audit|st(?:\.[\w-]+)?)\.",  # Doppler
        "do[opr]_v1_|shp(?:at|ca|pa|ss)_|shippo_(?:live|test)_",  # DigitalOcean, Shopify, Shippo
        "sntry[ua]_|sq[upa]_|sbp_|nfp_",  # Sentry, Sonar, Supabase, Netlify
        "vc[pik]_|rnd_|bkua_",  # Vercel, Render, Buildkite
        "p8e-|ico-|pul-|s-s4t2(?:ud|af)-|NRAK-|AGE-SECRET-KEY-",  # Adobe, Infracost, Pulumi, 42, New Relic, age
    ),
    rf"{_ALNUM}{{12,}}": ("[sr]k_(?:live|test|prod)_|sm_[aps]at_",),  # Stripe, SettleMint
    rf"{_URL_SAFE}{{16,}}": (
        "sk-|xb_",  # OpenAI, Anthropic and many like them; Xybern
        "github_pat_|pypi-|dckr_(?:pat|oat)_|CCIPAT_",  # GitHub, PyPI, Docker, CircleCI
        "lsv2_|pcsk_|nvapi-",  # LangSmith, Pinecone, NVIDIA
        r"xox[a-z]-|xoxe\.xox[bp]-|xapp-",  # Slack
        "GOCSPX-|glsa_|sgp_|figd_|sb_secret_|tskey-",  # Google, Grafana, Sourcegraph, Figma, Supabase, Tailscale
        "PMAK-|HRKU-|NR(?:II|JS)-|FLWSECK(?:_TEST)?-|xkeysib-",  # Postman, Heroku, New Relic, Flutterwave, Brevo
        "sq0(?:atp|csp)-|duffel_(?:live|test)_|dnkey-|fio-u-",  # Square, Duffel, Defined, Frame.io
        "fo1_|tk-us-|tfp_",  # Fly, Scalingo, Typeform
        r"pscale_(?:tkn|oauth|pw)_|hv[sbr]\.|sha256~|CFPAT-",  # PlanetScale, Vault, OpenShift, Contentful
    ),
    rf"{_URL_SAFE}{{20,}}(?:\.[0-9a-z]{{2}})?(?:\.[0-9a-z]{{9}})?": (
        "gl(?:pat|dt|rt|ft|ffct|imt|oas|ptt|cbt|soat|agent)-|GR1348941",  # GitLab
    ),
    rf"{_BASE64}{{24,}}": (
        "whsec_|glc_|sntrys_|fm(?:1[ar]|2)_|ops_eyJ|eyJrIjoi",  # webhooks, Grafana, Sentry, Fly, 1Password
        "ATATT3|ATCTT3|bedrock-api-key-|ZXlKaGJHY2lPaU",  # Atlassian, Bedrock, and a JWT that is in base64 again
    ),
    rf"{_BASE64}{{100,}}": (r"ABSK|EAA[MC]|sl\.(?:u\.)?",),  # Bedrock, Facebook, Dropbox
    r"[\w.-]{30,}\w": (r"ya29\.|1//0|dt0[cs]\d\d\.|AQVN|y[0-3]_A",),  # Google, Dynatrace, Yandex
    rf"{_URL_SAFE}{{20,}}\.{_URL_SAFE}{{20,}}": (r"SG\.|sk\.eyJ",),  # SendGrid, Mapbox
    rf"{_URL_SAFE}{{8,}}\.eyJ{_URL_SAFE}{{4,}}\.{_URL_SAFE}*": ("eyJ",),  # a JWT
    r"[A-Z0-9]{16}\b": ("A[KSB]IA|ACCA",),  # AWS
    rf"{_URL_SAFE}{{35}}": ("AIza",),  # Google
    rf"{_URL_SAFE}{{60}}\b": ("EAAA",),  # Square
    rf"{_ALNUM}{{20}}\b": ("LTAI",),  # Alibaba
    rf"{_ALNUM}{{54,}}": ("AKCp|cmVmd|EZ[AT]K",),  # Artifactory, EasyPost
    rf"{_HEX}{{32}}\b": ("dapi|SK|key-|fc-",),  # Databricks, Twilio, Mailgun, Firecrawl
    r"[A-Z0-9]{26,}": ("API-",),  # Octopus
    r"[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}": ("A3-",),  # 1Password
    rf"{_HEX}{{24}}-{_HEX}{{100,}}": (r"v1\.0-",),  # Cloudflare
    rf"{_HEX}{{8}}-[0-9a-f-]{{27}}": (
        r"pat-(?:na|eu)\d-|access-(?:sandbox|development|production)-",
    ),  # HubSpot, Plaid
    rf"{_URL_SAFE}{{22}}\.{_ALNUM}{{24}}\.{_ALNUM}{{20}}": (r"[ps]at\.",),  # Harness
}
# These formats have no prefix, so a part that each must hold is mapped to the whole.
_OTHERS = {
    r"\dQ~": r"[\w~.]{3}\dQ~[\w~.-]{30,33}[\w~-]",  # Entra ID
    r"\.atlasv1\.": rf"{_ALNUM}{{14}}\.atlasv1\.{_BASE64}{{60,}}",  # Terraform
    r"\d:AA": rf"\d{{8,10}}:AA{_URL_SAFE}{{30,}}",  # Telegram
    r"[0-9a-f]-us\d": r"[0-9a-f]{32}-us\d\d?",  # Mailchimp
    "_mmk": rf"{_ALNUM}{{6}}_{_ALNUM}{{29}}_mmk",  # MaxMind
    r"\.[0-9a-f]{24}": rf"pat{_ALNUM}{{14}}\.[0-9a-f]{{64}}",  # Airtable
    r"\w\.[GXY][\w-]{5}\.[\w-]{8}": rf"[MNO]{_URL_SAFE}{{23,25}}\.{_URL_SAFE}{{6}}\.{_URL_SAFE}{{27,}}",  # Discord
    r"\.acc[_-]": rf"(?:sc|ext|scauth|authress)_\w{{5,30}}\.\w{{4,6}}\.acc[_-][\w-]{{10,32}}\.{_BASE64}{{30,}}",
}

_BEFORE_HEX = "|".join(prefix for rest, prefixes in _PREFIXED.items() for prefix in prefixes if rest.startswith(_HEX))
_BEFORE_ANY = "|".join(each for rest, prefixes in _PREFIXED.items() for each in prefixes if not rest.startswith(_HEX))
# Base64 holds a short prefix such as SK by chance, but seldom before eight hexadecimal digits.
PREFIX_CLUE, OTHER_CLUE = rf"(?:{_BEFORE_HEX}){_HEX}{{8}}|(?:{_BEFORE_ANY})[\w+/=.-]{{8}}", "|".join(_OTHERS)
_TOKEN = "|".join(f"(?:{'|'.join(prefixes)}){rest}" for rest, prefixes in _PREFIXED.items())
# An escape ends in a letter, but is not a word.
_ESCAPE = r"(?:%[0-9A-Fa-f]{2}|\\[nrt]|\\u[0-9a-f]{4}|\[[\d;]*m|bot)\Z"


def find_prefixed(text: str, data: bytes) -> Iterator[tuple[int, int]]:
    for start, end in spans(_TOKEN, data):
        if _is_token(text, start, end):
            yield start, end
        else:  # A name such as task-list may lead into one.
            for first, last in spans(_TOKEN, data[start + 1 : end + 2000]):
                if start + 1 + first >= end:
                    break
                if _is_token(text, start + 1 + first, start + 1 + last):
                    yield start + 1 + first, start + 1 + last


def find_others(text: str, data: bytes) -> Iterator[tuple[int, int]]:
    """These could begin anywhere, so they are sought only near their clues."""
    for start, end in spans(OTHER_CLUE, data):
        near = compiled("(?a)" + "|".join(_OTHERS.values())).finditer(text, max(0, start - 48), end + 200)
        yield from (found.span() for found in near if found.start() <= start and _is_token(text, *found.span()))


def _is_token(text: str, start: int, end: int) -> bool:
    return not _is_name(text[start:end]) and _stands_apart(text, start, end)


def _is_name(candidate: str) -> bool:
    """A name such as sk-learn-style-estimators is no token, and neither is a row of x's."""
    if len(set(candidate[-12:])) == 1 and candidate[-1] in "xX0":
        return True
    parts = compiled("[_.-]").split(candidate[:300])
    return len(parts) > 2 and all(len(part) < 5 or is_words(part) for part in parts)


def _stands_apart(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 12) : start], text[end : end + 30]
    if compiled(r"\.(?:com|net|org|io|dev|app|ai|co|xyz|example)(?![\w.])").match(after) or (
        before.endswith("://") and after.startswith(".")
    ):
        return False  # It is part of a host's name, which a mask never hides.
    if compiled(r"[A-Za-z]{3,}_|gl[a-z]+-|xox").match(text, start, start + 12):
        return True  # No word or encoding holds such a prefix by chance.
    if before[-1:] in ("+", "/") and compiled(r"[+/][A-Za-z\d+/]{20}").match(after):
        return not text[start:end].isalnum()  # It lies within base64.
    return not compiled(r"[A-Za-z0-9]\Z").search(before) or compiled(_ESCAPE).search(before) is not None
