"""These read a tool's call and reshape its result."""

from xybern.adapters._core import addresses, parameters, validators
from xybern.adapters._core.contexts import Resource
from xybern.adapters._core.functions import called_directly, lacking, once_for_each, rejection, tell_by_raising
from xybern.adapters._core.interrupts import describe_hold
from xybern.adapters._core.parameters import Parameter, ToolParameters
from xybern.adapters._core.results import kinds_of, map_fields, map_parts
from xybern.gate.calls import Parameters, Pause
from xybern.gate.instrument.signatures import FunctionSignature
from xybern.gate.validation import Validation, fields_of
from xybern.model.folders import Unsure
from xybern.model.names import action_key, random_id
from xybern.model.record import sha256
from xybern.util.bounded_cache import BoundedCache
from xybern.util.homes import expand_home
from xybern.util.text import warn
from xybern.values.form import clean_text, plain
from xybern.values.results import Filter, map_texts
