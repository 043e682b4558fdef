"""Governing a program at its calls to a model, in the process or in the gateway.

hooks           Meeting the request in each HTTP client
exchange        `ModelExchange`: all that the gate has to say about one request and its reply
relay           Passing a reply on, stopping at each tool call, and having the model go on after a refusal
conversations   Which conversation a request's messages belong to
callers         Which calls are left to a framework's adapter
httpx_bodies    Relaying a response of httpx, for its hook and for the gateway
carrier         Getting a refusal past an SDK's retries
"""

NAME = "models"  # The `frameworks` option and the list of agents know this layer by this name.
