from celery import Celery

WAYS = ["sync"]
HANDOFFS = []
HAS = {"raising"}


def app_of(*functions, **settings):
    app = Celery("soc", broker="memory://", backend="cache+memory://", set_as_current=False)
    app.conf.update(broker_transport_options={"polling_interval": 0.01}, **settings)
    for function in functions:
        app.task(name=function.__name__, shared=False)(function)
    return app


def build(agent, way, handoff=None):
    app = app_of(*agent.tools, task_always_eager=True)
    return lambda prompt: [app.tasks[name].delay(**arguments).get() for name, arguments in agent.calls]
