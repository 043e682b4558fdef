"""Logging a machine in with a code that a person confirms in a browser, after RFC 8628."""

from starlette.concurrency import run_in_threadpool

from xybern.protocol.wire import DeviceAnswer, DeviceCode, DevicePoll, DeviceRequest
from xybern.server.api.endpoints import Call, Endpoint
from xybern.server.state import Hub, address_of
from xybern.workspace.directory import api_keys, device_logins

PAGE = "/device"


async def start(call: Call) -> DeviceCode:
    asked, address = call.read(DeviceRequest), address_of(call.request)
    call.hub.logins.spend(address)
    secret, code = await run_in_threadpool(device_logins.begin, call.hub.store, asked, address)
    return DeviceCode(secret, code, call.hub.url(call.request) + PAGE, 1, device_logins.LASTS)


async def poll(call: Call) -> DeviceAnswer:
    digest = api_keys.digest(call.read(DevicePoll).device_code)
    return await run_in_threadpool(_collect, call.hub, digest, address_of(call.request))


def _collect(hub: Hub, digest: str, address: str) -> DeviceAnswer:
    status, workspace = device_logins.status(hub.store, digest)
    if status == "expired":
        hub.key_guesses.spend(address)
    if status != "approved":
        return DeviceAnswer(status)
    with hub.tenant(workspace).workspace.writing() as tx:
        return device_logins.collect(tx, digest)


ENDPOINTS = (
    Endpoint("POST", "/auth/device/start", "anyone", start, "Begin a login", DeviceRequest, DeviceCode),
    Endpoint("POST", "/auth/device/poll", "anyone", poll, "Collect a login's keys", DevicePoll, DeviceAnswer),
)
