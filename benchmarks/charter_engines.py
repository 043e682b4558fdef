"""One workload in each engine's own language, each written the quickest way that the engine offers."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml


class Limit(NamedTuple):
    """Block when `amount` is over `most`, or `destination` is on `domain`."""

    agent: str
    tool: str
    most: int
    domain: str


Refuses = Callable[[str, str, dict[str, Any]], bool]
Load = Callable[[], Refuses]  # timed: from files to an engine that is ready
Engine = Callable[[list[Limit], Path], Load]  # not timed: imports the engine and writes its files


def _saved(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def xybern(limits: list[Limit], folder: Path, test: str = 'like: "*@{}"', tool: str = "{}") -> Load:
    from xybern.charter import Charter

    rules = "".join(
        f"  - agent: {limit.agent}\n    action: {tool.format(limit.tool)}\n    then: block\n    when:\n      any:\n"
        f"        - args.amount: {{gt: {limit.most}}}\n        - args.destination: {{{test.format(limit.domain)}}}\n"
        for limit in limits
    )
    path = _saved(folder / "charter.yaml", f"charter: 1\ndefault: allow\nrules:\n{rules}")

    def load() -> Refuses:
        decide = Charter.load(path).decide
        return lambda agent, tool, arguments: decide(agent, tool, arguments).verdict == "block"

    return load


def aegis(limits: list[Limit], folder: Path) -> Load:
    from aegis import Action, Approval, Policy

    rules = [
        {"match": {"type": limit.tool, "agent": limit.agent}, "conditions": condition, "approval": "block"}
        for limit in limits
        for condition in ({"param_gt": {"amount": limit.most}}, {"param_contains": {"destination": f"@{limit.domain}"}})
    ]
    path = _saved(folder / "aegis.yaml", yaml.dump({"version": "1", "defaults": {"approval": "auto"}, "rules": rules}))

    def load() -> Refuses:
        evaluate = Policy.from_yaml(path).evaluate
        return lambda agent, tool, args: evaluate(Action(tool, "", args, agent_id=agent)).approval is Approval.BLOCK

    return load


def cedar(limits: list[Limit], folder: Path) -> Load:
    from cedarpy import Entities, PolicySet, is_authorized

    text = "permit(principal, action, resource);\n" + "".join(
        f'forbid(principal == Agent::"{limit.agent}", action == Action::"{limit.tool}", resource)'
        f' when {{ context.amount > {limit.most} || context.destination like "*@{limit.domain}" }};\n'
        for limit in limits
    )
    path = _saved(folder / "policy.cedar", text)

    def load() -> Refuses:
        policies, entities = PolicySet.from_str(path.read_text()), Entities.from_json_str("[]")

        def refuses(agent: str, tool: str, arguments: dict[str, Any]) -> bool:
            names = {"principal": f'Agent::"{agent}"', "action": f'Action::"{tool}"', "resource": 'Tool::"any"'}
            return not is_authorized({**names, "context": arguments}, policies, entities).allowed

        return refuses

    return load


def casbin(limits: list[Limit], folder: Path) -> Load:
    from casbin import FastEnforcer

    model = _saved(
        folder / "model.conf",
        "[request_definition]\nr = agent, tool, amount, destination\n"
        "[policy_definition]\np = agent, tool, most, domain\n"
        "[policy_effect]\ne = some(where (p.eft == allow))\n"
        "[matchers]\nm = r.agent == p.agent && r.tool == p.tool"
        " && exceeds(r.amount, p.most, r.destination, p.domain)\n",
    )
    lines = "".join(f"p, {limit.agent}, {limit.tool}, {limit.most}, @{limit.domain}\n" for limit in limits)
    policy = _saved(folder / "policy.csv", lines)

    def load() -> Refuses:
        enforcer = FastEnforcer(str(model), str(policy), cache_key_order=[0, 1])
        enforcer.add_function("exceeds", lambda amount, most, to, domain: amount > int(most) or to.endswith(domain))
        return lambda agent, tool, args: bool(enforcer.enforce(agent, tool, args["amount"], args["destination"]))

    return load


_MANIFEST = """
agent_control_specification_version: 0.4.0-alpha.1
policies:
  limits: {type: rego, query: data.limits.verdict}
intervention_points:
  pre_tool_call: {policy_target: $.tool_call.args, policy: {id: limits}}
"""
_REGO = """
package limits
import rego.v1
default verdict := {"decision": "allow"}
limit := data.table[input.snapshot.agent.id][input.snapshot.tool_call.name]
exceeds if input.snapshot.tool_call.args.amount > limit.most
exceeds if endswith(input.snapshot.tool_call.args.destination, limit.domain)
verdict := {"decision": "deny", "reason": "limit"} if exceeds
"""


def control_spec(limits: list[Limit], folder: Path) -> Load:
    from agent_control_spec import ActivatedPolicy

    table: dict[str, dict[str, Any]] = {}
    for limit in limits:
        table.setdefault(limit.agent, {})[limit.tool] = {"most": limit.most, "domain": f"@{limit.domain}"}
    path = _saved(folder / "table.json", json.dumps({"table": table}))

    def load() -> Refuses:
        bundle = {"modules": {"limits.rego": _REGO}, "data": [{"document": json.loads(path.read_text())}]}
        evaluate = ActivatedPolicy.from_memory(_MANIFEST, {"limits": bundle}).evaluate

        def refuses(agent: str, tool: str, arguments: dict[str, Any]) -> bool:
            context = {"agent": {"id": agent}, "tool_call": {"name": tool, "args": arguments}}
            return bool(evaluate("pre_tool_call", context).decision.value == "deny")

        return refuses

    return load


OURS: dict[str, Engine] = {
    "xybern": xybern,
    "xybern, with `host`": lambda limits, folder: xybern(limits, folder, test="host: {}"),
    "xybern, all globs": lambda limits, folder: xybern(limits, folder, tool='"*{}"'),
}
PEERS: dict[str, Engine] = {
    "agent-aegis": aegis,
    "cedarpy": cedar,
    "pycasbin": casbin,
    "agent-control-spec": control_spec,
}
