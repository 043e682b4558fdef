"""A machine logs in with a code that a person confirms in a browser, after RFC 8628."""

from starlette.concurrency import run_in_threadpool

from xybern.protocol.wire import DeviceAnswer, DeviceCode, DevicePoll, DeviceRequest
from xybern.server.api.endpoints import ApiCall, Endpoint
from xybern.server.state import ServerState, address_of
from xybern.workspace.directory import api_keys, device_logins

PAGE = "/device"


async def start(call: ApiCall) -> DeviceCode:
    asked, address = call.read(DeviceRequest), address_of(call.request)
    call.server_state.logins.spend(address)
    secret, code = await run_in_threadpool(device_logins.begin, call.server_state.store, asked, address)
    return DeviceCode(secret, code, call.server_state.url(call.request) + PAGE, 1, device_logins.LASTS)


async def poll(call: ApiCall) -> DeviceAnswer:
    digest = api_keys.digest(call.read(DevicePoll).device_code)
    return await run_in_threadpool(_collect, call.server_state, digest, address_of(call.request))


def _collect(server_state: ServerState, digest: str, address: str) -> DeviceAnswer:
    status, workspace = device_logins.status(server_state.store, digest)
    if status == "expired":
        server_state.key_guesses.spend(address)
    if status != "approved":
        return DeviceAnswer(status)
    with server_state.tenant(workspace).workspace.writing() as tx:
        return device_logins.collect(tx, digest)


ENDPOINTS = (
    Endpoint("POST", "/auth/device/start", "anyone", start, "Begin a login", DeviceRequest, DeviceCode),
    Endpoint("POST", "/auth/device/poll", "anyone", poll, "Collect a login's keys", DevicePoll, DeviceAnswer),
)
